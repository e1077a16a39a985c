"""Whether a label image fits a scan: do its borders run along the scan's edges, or would they after a move?"""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.volume import of_nearest, some

FACES = 3000
LEAST_FACES = 150  # fewer can be moved onto some edge by chance
REACH_MM = 12
TRACES = 0.25  # borders that explain this share of the steps across them follow the anatomy
WORSE = 0.8  # of what they explain at best


@dataclass(frozen=True)
class LabelFit:
    in_air: float  # the share of the labelled voxels that lie outside the body
    off_mm: float | None = None  # the mean length of a rigid move after which they fit clearly better, if there is one
    confirmed: bool = False  # regions drawn inside even tissue are neither confirmed nor off


def label_fit(contrasts: Contrasts, labels: np.ndarray, seen: np.ndarray | None = None) -> LabelFit:
    """`labels` are integers on the scan's grid. Where only some voxels are `seen`, the rest is no air and no edge."""
    in_air = float(np.mean(~ndimage.binary_dilation(contrasts.body)[labels != 0])) if seen is None else 0.0
    sides, kinds = _borders(labels)
    if len(kinds) < LEAST_FACES:
        return LabelFit(in_air)
    grid = contrasts.early
    points = apply_affine(grid.affine, sides.reshape(-1, 3))
    centre = points.mean(0)
    radius = np.linalg.norm(points - centre, axis=1).mean()
    # The root tames fluid, whose edges would drown all others.
    image = grid.holding(np.sqrt(contrasts.t2w.data))
    if seen is not None:
        image = grid.holding(of_nearest(image.data, seen, grid.voxel_mm))
    counts = np.bincount(kinds)

    def moved(pose: np.ndarray) -> np.ndarray:
        turn = Rotation.from_rotvec(pose[:3] / radius).as_matrix()
        return np.asarray((points - centre) @ turn.T + centre + pose[3:])

    def explained(pose: np.ndarray) -> float:
        """The share of the steps in brightness across the borders that is the same all along each border."""
        values = ndimage.map_coordinates(image.data, image.indices(moved(pose)).T, order=1, mode="nearest")
        steps = np.subtract(*values.reshape(2, -1))
        left = steps - (np.bincount(kinds, steps) / counts)[kinds]
        unexplained = left @ left / max(len(steps) - len(counts), 1)
        return float(1 - (unexplained + 1e-30) / (steps @ steps / len(steps) + 1e-30))

    here = explained(np.zeros(6))
    trials = np.random.default_rng(0).normal(0, [1.5] * 3 + [3] * 3, (60, 6))
    trials[0] = 0  # where they lie
    pose = max(trials, key=explained)
    best = explained(pose)
    for step_mm in (3, 2, 2, 1, 1, 1, 0.5, 0.5):
        for nudge in step_mm * np.r_[np.eye(6), -np.eye(6)]:
            if np.linalg.norm(pose + nudge) < REACH_MM and (score := explained(pose + nudge)) > best:
                pose, best = pose + nudge, score
    off_mm = float(np.linalg.norm(moved(pose) - points, axis=1).mean())
    by_chance = 0.42 + 40 / len(kinds)  # what the search finds for regions in even tissue; see benchmarks/anatomy.py
    if best > by_chance and here < WORSE * best and off_mm > max(1.5, 0.4 * np.median(grid.voxel_mm)):
        return LabelFit(in_air, off_mm)
    return LabelFit(in_air, confirmed=here > max(TRACES, WORSE * best))


def _borders(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of neighbours with different labels: their indices (2, pairs, 3), and a number for each pair of labels."""
    lower = [np.argwhere(np.diff(labels, axis=axis)) for axis in range(3)]
    sides = np.concatenate([[first, first + step] for first, step in zip(lower, np.eye(3, dtype=int), strict=True)], 1)
    sides = sides[:, some(sides.shape[1], FACES)]
    values = labels[tuple(np.moveaxis(sides, 2, 0))]
    sides = np.where((values[0] > values[1])[:, None], sides[::-1], sides)
    return sides, np.unique(np.sort(values, 0), axis=1, return_inverse=True)[1].ravel()
