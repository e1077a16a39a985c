"""Rigid and affine registration that is checked, and tried again from other starts until it passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from nibabel.affines import apply_affine

from t2spectra.anatomy import itk
from t2spectra.anatomy.search import starts
from t2spectra.anatomy.volume import Volume, blur, local_mean, some

LEVELS = ((6.0, 2500, 4.0), (3.0, 6000, 1.0), (1.5, 20_000, 0.3))  # blur in mm, samples, first step in mm
DETAIL_MM = 6  # agreement counts only what is finer: any two heads are alike at larger scales


@dataclass(frozen=True, eq=False)
class Alignment:
    matrix: np.ndarray  # takes a point of the fixed image to the same tissue in the moving one
    agreement: float  # correlation of the fine detail of the two images; 0 is none, and 1 is perfect
    moved_mm: float  # how far, on average, from where the headers put the tissue
    starts: int


def register(
    fixed: Sequence[Volume], region: np.ndarray, moving: Volume, enough: float, rigid: bool = True
) -> Alignment:
    """The best alignment found; the search ends once the agreement is `enough`.

    `fixed` are images on one grid, of which the first drives the registration and all judge it, over `region`.
    """
    wider = fixed[0].holding(blur(region, 3, fixed[0].voxel_mm) > 0.1)  # the region's edge is its clearest feature
    box = wider.cropped(2)
    target = Volume(fixed[0].on(box).astype(np.float32), box.affine)
    levels = []
    for mm, samples, step_mm in LEVELS[: None if rigid else 2]:
        image = target.coarse(mm)
        images = image, box.on(image), _clipped(moving.coarse(mm))
        levels.append(partial(itk.optimise, *images, samples=samples, step_mm=step_mm))
    judge = _judge(fixed, region, moving)
    points = fixed[0].points(region)[some(region.sum(), 2000)]
    best = Alignment(np.eye(4), -1, 0, 0)
    for count, matrix in enumerate(starts(fixed, region, moving), 1):
        if not rigid:
            matrix = levels[0](matrix, rigid=True)
        for optimise in levels:
            matrix = optimise(matrix, rigid=rigid)
        if (agreement := judge(matrix)) > best.agreement:
            moved_mm = np.linalg.norm(apply_affine(matrix, points) - points, axis=1).mean()
            best = Alignment(matrix, agreement, float(moved_mm), count)
        if best.agreement >= enough:
            break
    return best


def _clipped(image: Volume) -> Volume:
    """A few very bright voxels, of fat or blood, would leave the brain only a few bins of the histogram."""
    return image.holding(np.minimum(image.data, np.percentile(image.data[image.data >= image.data.mean()], 99)))


def _judge(fixed: Sequence[Volume], region: np.ndarray, moving: Volume) -> Callable[[np.ndarray], float]:
    """How well the fixed images' detail predicts that of the moving one, whatever their contrasts."""
    images = [image.coarse(2.5) for image in fixed]
    grid, other = images[0], moving.coarse(2.5)
    where = fixed[0].holding(region).on(grid)
    where &= blur(where, 3, grid.voxel_mm) > 0.95  # outlines would agree between any two heads
    points = grid.points(where)

    def detail(image: np.ndarray) -> np.ndarray:
        mean = local_mean(image, where, DETAIL_MM, grid.voxel_mm)[where]
        return np.asarray((image[where] - mean) / (np.abs(mean) + 0.1 * np.abs(mean).mean() + 1e-30))

    known = np.transpose([detail(image.data) for image in images])

    def judge(matrix: np.ndarray) -> float:
        sizes = np.linalg.svd(matrix[:3, :3], compute_uv=False)
        if sizes[0] > 1.5 or sizes[-1] < 0.6:
            return 0.0
        seen = np.zeros(where.shape, np.float32)
        moved = apply_affine(matrix, points)
        seen[where], covered = other.at(moved), other.covers(moved)
        wanted = detail(seen)
        if covered.sum() < max(0.2 * len(covered), 50) or not wanted.any():
            return 0.0
        predicted = known[covered] @ np.linalg.lstsq(known[covered], wanted[covered])[0]
        return float(np.linalg.norm(predicted) / np.linalg.norm(wanted[covered]))

    return judge
