"""The whole job: the brain, its tissues and lesions, and its place beside a T1w, the template and another visit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from t2spectra.anatomy import mni
from t2spectra.anatomy.carry import carry_mean
from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.errors import Misaligned
from t2spectra.anatomy.layers import Lesions, place_lesions, purest, tissue_layers, within_own_tissue, without_surface
from t2spectra.anatomy.linear import Alignment, register
from t2spectra.anatomy.mask import brain_mask
from t2spectra.anatomy.tissues import LESION, WHITE, tissue_shares
from t2spectra.anatomy.volume import Volume
from t2spectra.core.errors import InputError
from t2spectra.core.layer import Layer

GOOD_AGREEMENT, LEAST_AGREEMENT = 0.65, 0.5  # of two images of one person; see benchmarks/anatomy.py
THINNEST_SLAB_MM = 30  # that can be placed in the template without a T1w


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What is known of one scan. Arrays are 3-D, on its grid."""

    grid: Volume  # True in the brain, or everywhere if the brain was not looked for
    shares: np.ndarray | None = None  # of fluid, grey and white matter, along the first axis
    lesions: Lesions | None = None
    t1w: Alignment | None = None  # from the scan to the T1w
    warp: mni.Warp | None = None
    mni_agreement: float | None = None  # None if no registration was tried

    @property
    def tissues(self) -> np.ndarray:
        """1 fluid, 2 grey matter, 3 white matter, 4 lesion; 0 outside the brain."""
        assert self.shares is not None
        labels = ((1 + self.shares.argmax(0)) * self.grid.data).astype(np.uint8)
        if self.lesions is not None:
            labels[self.lesions.share >= 0.5] = LESION
        return labels

    def layers(self) -> list[Layer]:
        """The tissues and the lesions as regions."""
        layers = tissue_layers(self.grid, self.shares, self.lesions)
        if self.warp is not None:  # the iron in the nuclei shortens their T2, so that they can pass for white matter
            white = layers[0].labels == WHITE
            layers[0].labels[white] = WHITE * ~mni.in_deep_grey(self.warp.to_mni(self.grid.points(white)))
        return layers

    def beside_scan(self, image: Volume) -> Volume:
        """An image in the space of the T1w, if there is one, with the affine that puts it on the scan."""
        return image if self.t1w is None else image.moved(np.linalg.inv(self.t1w.matrix))

    def with_lesions(self, lesions: Volume, on_t1w: bool) -> "Anatomy":
        """`lesions` is a mask or a probability map."""
        return replace(self, lesions=place_lesions(self.beside_scan(lesions) if on_t1w else lesions, self.grid))

    def layer(self, source: str, labels: np.ndarray, share: np.ndarray, names: Mapping[int, str]) -> Layer:
        """Labels on the scan's grid as regions clear of partial volumes; each fills `share` of its voxel."""
        labels = labels * self.grid.data
        if self.shares is None or not labels.any():
            return Layer(source, purest(labels, share), names)
        lesion = np.zeros_like(share) if self.lesions is None else self.lesions.share
        return Layer(source, within_own_tissue(labels, share * without_surface(self.grid), self.shares, lesion), names)


def find_anatomy(
    contrasts: Contrasts,
    *,
    brain: bool = True,
    t1w: Volume | None = None,
    lesions: Volume | None = None,
    lesions_on_t1w: bool = True,
    to_mni: bool = True,
    known: Anatomy | None = None,
) -> Anatomy:
    """`warp` stays None if the template cannot be placed. Of `known`, an earlier find, what is not given anew is kept.

    Refuses a scan that shows no brain, if one is asked for, and a T1w that cannot be aligned with it.
    """
    grid = contrasts.early.holding(brain_mask(contrasts) if brain else np.ones(contrasts.images.shape[1:], bool))
    found = Anatomy(grid, lesions=known.lesions, t1w=known.t1w) if known else Anatomy(grid)
    if t1w is not None:
        t1w = t1w.coarse(2)  # an eighth of the voxels, and still aligned to a fraction of a millimetre
        region = grid.data if brain else _brain_or_body(contrasts)
        found = replace(found, t1w=_aligned(contrasts, region, t1w, "The T1-weighted image"))
        t1w = found.beside_scan(t1w)
    if lesions is not None:
        found = found.with_lesions(lesions, lesions_on_t1w)
    if not brain:
        return found
    lesion = np.zeros(grid.data.shape, np.float32) if found.lesions is None else found.lesions.share
    shares = tissue_shares(contrasts, grid.data, carry_mean(t1w, grid, np.nan) if t1w else None, lesion > 0.1)
    shares[:, lesion >= 0.5] = [[0], [0], [1]]  # white matter, as the template has there
    found = replace(found, shares=shares)
    if not to_mni or (t1w is None and thickness_mm(grid) < THINNEST_SLAB_MM):
        return found
    warp, agreement = mni.register_to_mni(shares, grid.affine, t1w)
    return replace(found, warp=warp if agreement >= mni.LEAST_AGREEMENT else None, mni_agreement=agreement)


def align_visits(first: Contrasts, later: Contrasts, brain: np.ndarray | None = None) -> Alignment:
    """From the first visit of a person to a later one; `brain` is the first's. Refuses two that do not match."""
    return _aligned(first, _brain_or_body(first) if brain is None else brain, later.t2w, "The later scan")


def thickness_mm(brain: Volume) -> float:
    """The least extent of the brain along the scan's axes."""
    return float(np.min(brain.cropped(0).data.shape * brain.voxel_mm))


def _aligned(contrasts: Contrasts, region: np.ndarray, other: Volume, title: str) -> Alignment:
    if not np.ptp(other.data) or not region.any():
        raise Misaligned(f"{title} cannot be aligned with the scan, as one of the two is blank. Check both.")
    found = register(contrasts.views, region, other, GOOD_AGREEMENT)
    if found.agreement < LEAST_AGREEMENT:
        raise Misaligned(
            f"{title} could not be aligned with the scan from any start: their detail correlates at "
            f"{max(found.agreement, 0):.2f}, where {LEAST_AGREEMENT} is the least. Are both of the same person?"
        )
    return found


def _brain_or_body(contrasts: Contrasts) -> np.ndarray:
    """The scalp and the neck do not move rigidly with the brain."""
    try:
        return brain_mask(contrasts)
    except InputError:
        return contrasts.body
