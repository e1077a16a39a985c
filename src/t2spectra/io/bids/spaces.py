"""Which space a mask or label image is in, and which T1-weighted image it was drawn on."""

from typing import Literal

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.io.bids.companions import T1W_SPACES, Companion, best_ranked, is_named_after
from t2spectra.io.bids.dataset import MeseScan
from t2spectra.io.nifti.geometry import is_placeholder, same_place
from t2spectra.io.nifti.volumes import VolumeFile


def choose_t1w(scan: MeseScan, t1ws: list[Companion], drawn: list[Companion], for_brain: bool) -> Companion | None:
    """The one that the others were drawn on or, if none was, any that can help to find the brain's tissues."""
    spaces = [(one, _space(one, scan, t1ws)) for one in drawn]
    on_t1w, near_scan = ([one for one, space in spaces if space == wanted] for wanted in ("t1w", "scan"))
    if on_t1w and near_scan:
        raise InputError(
            f"{near_scan[0].file.path.name} is in the scan's space but not on its grid, and would be moved along with "
            f"{on_t1w[0].file.path.name}. Resample it onto the scan's grid."
        )
    if not on_t1w:
        return t1ws[0] if for_brain and not near_scan else None

    def rank(t1w: Companion) -> tuple[int, ...]:
        beside = sum(one.dataset.root == t1w.dataset.root for one in on_t1w)
        named, alike = (sum(test(one, t1w) for one in on_t1w) for test in (is_named_after, _shares_grid))
        return named, alike, beside, t1w.dataset.root == scan.dataset.root

    best = best_ranked(t1ws, rank)
    if len({t1w.file.path for t1w in best}) > 1:
        raise InputError(
            f"{on_t1w[0].file.path.name} could have been drawn on any of "
            f"{', '.join(t1w.file.path.name for t1w in best)}. Choose by their entities with --t1w-filter."
        )
    return best[0]


def _space(one: Companion, scan: MeseScan, t1ws: list[Companion]) -> Literal["grid", "scan", "t1w"]:
    """Whether it is on the scan's grid, in its space all the same, or in that of a T1-weighted image."""
    named = one.file.entities.get("space")
    if named in T1W_SPACES:
        return "t1w"
    echo, own = VolumeFile(next(iter(scan.echoes()))), VolumeFile(one.file.path).geometry
    affines = echo.geometry.affine_mm, own.affine_mm
    if not own.is_stated or any(map(is_placeholder, affines)) or same_place(*affines, echo.shape):
        return "grid"
    is_cropped = np.allclose(affines[0][:3, :3], affines[1][:3, :3], atol=1e-3)
    return "scan" if named == "MESE" or (is_cropped and not any(_shares_grid(one, t1w) for t1w in t1ws)) else "t1w"


def _shares_grid(one: Companion, other: Companion) -> bool:
    first, second = VolumeFile(one.file.path), VolumeFile(other.file.path)
    return same_place(first.geometry.affine_mm, second.geometry.affine_mm, first.shape)
