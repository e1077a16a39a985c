"""Registration to the ICBM152 2009a template: affine, then non-linear."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from t2spectra.anatomy import itk
from t2spectra.anatomy.linear import register
from t2spectra.anatomy.volume import Volume, blur, local_mean

TEMPLATE = Path(__file__).with_name("template") / "icbm152.npz"
BRIGHTNESS = np.array([0.27, 0.65, 0.88], np.float32)  # of pure fluid, grey and white matter in the template
LEVELS = ((8, 25, 8.0), (4, 20, 4.5))  # voxel in mm, iterations, stiffness in mm
DEEP_BOX = ((-36, -36, -12), (36, 26, 24))
HEAD_SIZES = (1.0, 0.85, 0.72)  # beside the template, which is larger than most
GOOD_AGREEMENT, LEAST_AGREEMENT = 0.3, 0.2  # see benchmarks/anatomy.py

Placed = tuple[np.ndarray, float]  # the affine from the template, and its agreement


@dataclass(frozen=True, eq=False)
class Warp:
    """A point p of the template lies at `matrix` @ (p + `shifts`(p)) in the scan; `shifts_back` undoes the shift."""

    matrix: np.ndarray
    shifts: Volume
    shifts_back: Volume

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(apply_affine(self.matrix, _shifted(points, self.shifts)))

    def to_mni(self, points: np.ndarray) -> np.ndarray:
        return _shifted(apply_affine(np.linalg.inv(self.matrix), points), self.shifts_back)

    def in_mni(self, maps: dict[str, np.ndarray], affine: np.ndarray) -> dict[str, Volume]:
        """A scan's maps on the template's 2 mm grid. NaN stays out of the interpolation, and marks what is unknown."""
        grid = template()["brain"]
        near = blur(grid.data, 3, grid.voxel_mm) > 0.02
        points = self.to_scan(grid.points(near))
        moved = {}
        for name, values in maps.items():
            known = Volume(np.isfinite(values).astype(np.float32), affine).at(points)
            total = Volume(np.nan_to_num(values.astype(np.float32)), affine).at(points)
            moved[name] = grid.holding(np.full(grid.data.shape, np.nan, np.float32))
            moved[name].data[near] = np.where(known >= 0.5, total / np.maximum(known, 0.5), np.nan)
        return moved


@cache
def template() -> dict[str, Volume]:
    """The T1-weighted brain, the probabilities of "brain", "grey" and "white", and an image of those "tissues"."""
    with np.load(TEMPLATE) as file:
        images = {name: Volume(file[name] / np.float32(255), file["affine"]) for name in file if name != "affine"}
    brain, grey, white = (images[name].data for name in ("brain", "grey", "white"))
    tissues = np.tensordot(BRIGHTNESS, [np.maximum(brain - grey - white, 0), grey, white], 1)
    return images | {"tissues": images["brain"].holding(tissues)}


def in_deep_grey(points: np.ndarray) -> np.ndarray:
    """Whether points of MNI space lie in the thalamus or the basal ganglia."""
    central = ((points > DEEP_BOX[0]) & (points < DEEP_BOX[1])).all(1)
    return np.asarray(central & (template()["grey"].at(points) > 0.6))


def register_to_mni(shares: np.ndarray, affine: np.ndarray, t1w: Volume | None) -> tuple[Warp, float]:
    """The warp, and the agreement of its affine part: the non-linear one would make a wrong pose look right.

    `shares` are the scan's tissues. `t1w`, already aligned with them, shows the brain beyond the scan too.
    """
    tissues = Volume(np.tensordot(BRIGHTNESS, shares, 1), affine)
    matrix, agreement = _at_any_size(tissues, _onto_tissues) if t1w is None else _at_any_size(t1w, _onto_head)
    model, seen = _alike(matrix, tissues, t1w)
    shifts = None
    for mm, iterations, stiffness_mm in LEVELS:
        shifts = itk.demons(model.coarse(mm), seen.coarse(mm).data, shifts, iterations, stiffness_mm)
    assert shifts is not None
    return Warp(matrix, shifts, itk.inverted(shifts)), agreement


def _at_any_size(image: Volume, onto: Callable[[Volume], Placed]) -> Placed:
    """A registration's starts are rigid, so a small head is found only once it is enlarged."""
    centre, tried = image.points(image.data > image.data.mean()).mean(0), []
    for size in HEAD_SIZES:
        shrink = from_matvec(size * np.eye(3), (1 - size) * centre)
        matrix, agreement = onto(image.moved(np.linalg.inv(shrink)))
        tried.append((shrink @ matrix, agreement))
        if agreement >= GOOD_AGREEMENT:
            break
    return max(tried, key=lambda placed: placed[1])


def _onto_tissues(tissues: Volume) -> Placed:
    found = register([tissues], tissues.data > 0, template()["tissues"], GOOD_AGREEMENT, rigid=False)
    return np.linalg.inv(found.matrix), found.agreement


def _onto_head(t1w: Volume) -> Placed:
    found = register([template()["t1w"]], template()["brain"].data > 0.5, t1w, GOOD_AGREEMENT, rigid=False)
    return found.matrix, found.agreement


def _alike(matrix: np.ndarray, tissues: Volume, t1w: Volume | None) -> tuple[Volume, Volume]:
    """The template and the brain, on one grid and in one contrast. Where the brain was not scanned they are equal."""
    grid = template()["tissues"].cropped(6)
    placed = grid.moved(matrix)
    seen = tissues.coarse(2).on(placed, np.nan)
    in_scan = np.isfinite(seen)
    model, seen = grid.data, np.where(in_scan, seen, grid.data)
    if t1w is not None:
        scanned = tissues.holding((tissues.data > 0).astype(np.float32)).on(placed)
        brain = np.where(in_scan, scanned, template()["brain"].on(grid))
        theirs, ours = template()["t1w"].on(grid), t1w.coarse(2).on(placed, np.nan)
        weight = np.isfinite(ours) * np.where(in_scan, 0.5, 1)
        if (inside := (weight > 0) & (brain > 0.9) & (ours > 0)).any():
            shading = local_mean(ours, inside, 14, grid.voxel_mm) / local_mean(theirs, inside, 14, grid.voxel_mm)
            ours, steps = np.nan_to_num(ours) / shading, np.linspace(0.01, 0.99, 12)
            ours = brain * np.interp(ours, np.quantile(ours[inside], steps), np.quantile(theirs[inside], steps))
            model, seen = model + weight * (theirs - model), seen + weight * (ours - seen)
    return grid.holding(model), grid.holding(seen)


def _shifted(points: np.ndarray, shifts: Volume) -> np.ndarray:
    return np.asarray(points + np.transpose([shifts.holding(shifts.data[..., axis]).at(points) for axis in range(3)]))
