"""The regions that are measured, as label images that keep clear of partial volumes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from t2spectra.anatomy.carry import carry_labels, carry_mean
from t2spectra.anatomy.tissues import GREY, LESION, WHITE
from t2spectra.anatomy.volume import Volume, blur, distance_mm, of_nearest
from t2spectra.core.layer import Layer

RIM = 5
TISSUE_NAMES = {GREY: "grey matter", WHITE: "white matter", LESION: "lesions", RIM: "lesion rims"}
PURE = 0.85  # of a voxel
SURROUNDED = 0.8  # the least of a tissue in a voxel of its region, and around it
DRY = 0.1  # the most fluid in a voxel of tissue
TRACE = 0.05  # of lesion in a voxel that counts as free of it
SURFACE_MM = 2
RIM_MM = 3
MOST_LESIONS = 1000  # that are numbered; the smaller ones count only in the whole


@dataclass(frozen=True, eq=False)
class Lesions:
    share: np.ndarray  # of each voxel
    numbers: np.ndarray  # of the lesion that fills most of a voxel, from the largest; 0 elsewhere


def place_lesions(source: Volume, grid: Volume) -> Lesions:
    """`source` is a mask or a probability map, already aligned with the scan."""
    inside = source.holding(source.data >= 0.5)
    if not inside.data.any():
        return Lesions(np.zeros(grid.data.shape, np.float32), np.zeros(grid.data.shape, np.int32))
    inside = inside.cropped(2)
    pieces, count = ndimage.label(inside.data, np.ones((3, 3, 3)))
    by_size = np.argsort(np.argsort(-np.bincount(pieces.ravel(), minlength=count + 1)[1:], kind="stable"))
    numbers = inside.holding(np.r_[0, 1 + by_size].astype(np.int32)[pieces])
    reach = blur(inside.data, grid.voxel_mm.max() / 2, inside.voxel_mm) > 0
    near = grid.holding(inside.holding(reach).on(grid) & (grid.data != 0))
    return Lesions(carry_mean(inside, near), carry_labels(numbers, near)[0])


def tissue_layers(grid: Volume, shares: np.ndarray | None, lesions: Lesions | None) -> list[Layer]:
    """Grey and white matter and the lesions as wholes; then each lesion, and each one's rim."""
    whole, voxel_mm = np.zeros(grid.data.shape, np.uint8), grid.voxel_mm
    if shares is not None:
        inner = without_surface(grid)
        for tissue in (GREY, WHITE):
            # Mostly by its neighbours: choosing voxels by their own noisy decay would bias their mean.
            around = blur(shares[tissue - 1], 0.6 * np.median(voxel_mm), voxel_mm)
            whole[inner & (np.minimum(shares[tissue - 1], around) >= SURROUNDED) & (shares[0] <= DRY)] = tissue
    if lesions is None or not lesions.numbers.any():
        return [Layer("tissues", whole, TISSUE_NAMES)] if shares is not None else []
    cores = purest(lesions.numbers, lesions.share)
    rims = _rims(lesions, voxel_mm) * (True if shares is None else shares[WHITE - 1] > 0.5)
    whole[lesions.share > TRACE] = 0
    whole[rims > 0] = RIM
    pure = lesions.share >= PURE
    whole[pure if pure.any() else cores > 0] = LESION
    count = min(int(lesions.numbers.max()), MOST_LESIONS)
    return [
        Layer("tissues", whole, TISSUE_NAMES),
        Layer("lesions", cores * (cores <= count), {n: f"lesion {n}" for n in range(1, count + 1)}),
        Layer("rims", rims * (rims <= count), {n: f"rim of lesion {n}" for n in range(1, count + 1)}),
    ]


def without_surface(brain: Volume) -> np.ndarray:
    """The outer voxels hold meninges and muscle, whose short T2 passes for myelin water."""
    sizes = 2 * np.ceil(SURFACE_MM / brain.voxel_mm - 0.01).astype(int) + 1
    return np.asarray(ndimage.minimum_filter(brain.data, sizes, mode="nearest"))


def purest(labels: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Each region's pure voxels; one too thin to have many keeps its purest third."""
    where = labels != 0
    _, index, counts = np.unique(labels[where], return_inverse=True, return_counts=True)
    ranked = share[where][np.lexsort((share[where], index))]
    least = np.minimum(ranked[counts.cumsum() - 1 - counts // 3], PURE)
    kept = labels.copy()
    kept[where] *= share[where] >= least[index]
    return kept


def within_own_tissue(labels: np.ndarray, share: np.ndarray, shares: np.ndarray, lesion: np.ndarray) -> np.ndarray:
    """Each region without the voxels that hold much of another region, or of a tissue that is not its own.

    A region is of one tissue if that fills 60% of it; otherwise it is of grey and white. Lesions count as white.
    """
    where = labels != 0
    index = np.unique(labels[where], return_inverse=True)[1]
    fluid, grey, white = (shares * (1 - lesion))[:, where]
    white += lesion[where]
    made_of = [np.bincount(index, tissue) / np.bincount(index) for tissue in (fluid, grey, white)]
    of_tracts = np.mean(made_of[2] > 0.6) > 2 / 3  # there, a mixed region is a thin tract with its surroundings
    kinds = [made_of[2] > (0.2 if of_tracts else 0.6), made_of[1] > 0.6, made_of[0] > 0.6]
    own = np.select([kind[index] for kind in kinds], [white, grey, fluid], grey + white)
    purity = np.zeros(labels.shape, np.float32)
    purity[where] = np.minimum(own, share[where])
    return purest(labels, purity)


def _rims(lesions: Lesions, voxel_mm: np.ndarray) -> np.ndarray:
    """The voxels free of lesion within RIM_MM of one, by the number of the nearest."""
    touched = lesions.share > TRACE
    near = ~touched & (distance_mm(touched, voxel_mm) <= max(RIM_MM, voxel_mm.min()) + 0.01)
    return np.asarray(of_nearest(lesions.numbers, lesions.numbers != 0, voxel_mm) * near)
