"""The change of each region between two visits, over the tissue that lies in it at both."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy.special import stdtrit

from t2spectra.core.calibration import Z_90
from t2spectra.core.layer import Layer, places_of

SINGLE = ("lesions", "rims")  # layers whose regions are numbered anew in each scan
BLOCK_VOXELS = 8  # along each side of the blocks between which the noise is measured
BORROWED_BLOCKS = 8  # how much the whole scan's noise counts beside a region's own
# `benchmarks/changes.py` checks these. The first is for the noise that the spatial step spreads from block to block.
# The others are standard deviations that no number of voxels averages out: between two fits of the same tissue, and as
# a share of the change, which a prior draws toward zero.
SPREAD, VISIT_ERROR, SHRINKAGE = 1.55, 0.001, 0.1


@dataclass(frozen=True, eq=False)
class Visit:
    """Arrays are 3-D, and maps NaN where nothing was fitted. The first map leads."""

    affine: np.ndarray
    maps: Mapping[str, np.ndarray]
    layers: Mapping[str, Layer]  # by source
    spatial: bool = True  # whether the fit used each voxel's neighbours


def changes(first: Visit, later: Visit, matrix: np.ndarray) -> list[dict[str, Any]]:
    """A row for each region. `matrix` takes a point of the first visit to the same tissue in the later.

    Each voxel is paired with those of the other visit that it overlaps. No map is interpolated, which would blur one
    visit alone, and both visits' labels choose the pairs, so that neither's noise does.
    """
    own, other, blocks, per_voxel = _pairs(first, later, matrix)
    maps = {name: (first.maps[name].ravel(), later.maps[name].ravel()) for name in first.maps if name in later.maps}
    rows, sums = [], []
    for row, points in _regions(first, later, own, other, per_voxel):
        for name, (first_map, later_map) in maps.items():
            before = first_map[own[points]].astype(float)
            change = later_map[other[points]] - before
            known = np.isfinite(change)  # a window's T2 is NaN wherever the window is empty
            baseline, mean_change = (before[known].mean(), change[known].mean()) if known.any() else (np.nan, np.nan)
            row |= {f"{name}_baseline": float(baseline), f"{name}_change": float(mean_change)}
            if name == "mwf":
                row |= dict.fromkeys(("mwf_change_low", "mwf_change_high"))  # their place among the columns
                block = np.unique(blocks[points], return_inverse=True)[1]
                sums.append((np.bincount(block), np.bincount(block, change - mean_change)))
        rows.append(row)
    spread = SPREAD if first.spatial or later.spatial else 1
    for row, margin in zip(rows, _noise_margins(sums), strict=False):
        margin = float(np.linalg.norm([spread * margin, Z_90 * VISIT_ERROR, Z_90 * SHRINKAGE * row["mwf_change"]]))
        row |= {"mwf_change_low": row["mwf_change"] - margin, "mwf_change_high": row["mwf_change"] + margin}
    return rows


def _pairs(first: Visit, later: Visit, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """For points spread through the voxels that both visits fitted: each one's voxel in both, and its block."""
    before, after = (np.isfinite(next(iter(visit.maps.values()))) for visit in (first, later))
    voxels, to_later = np.argwhere(before), np.linalg.inv(later.affine) @ matrix @ first.affine
    offsets, own, other = list(product((-0.25, 0.25), repeat=3)), [], []
    for offset in offsets:
        there = np.rint(apply_affine(to_later, voxels + offset)).astype(int)
        flat = np.ravel_multi_index(there.T, after.shape, mode="clip")
        seen = ((there >= 0) & (there < after.shape)).all(1) & after.ravel()[flat]
        own.append(np.flatnonzero(before)[seen])
        other.append(flat[seen])
    blocks = np.zeros(before.shape, int)
    blocks[before] = np.ravel_multi_index((voxels // BLOCK_VOXELS).T, before.shape)
    return np.concatenate(own), np.concatenate(other), blocks.ravel()[np.concatenate(own)], len(offsets)


def _regions(
    first: Visit, later: Visit, own: np.ndarray, other: np.ndarray, per_voxel: int
) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """The start of each region's row, and its points; but for regions of less than a voxel."""
    for source in dict.fromkeys([*first.layers, *later.layers]):
        labels, names = _agreed(first.layers.get(source), later.layers.get(source), own, other)
        present = np.unique(labels[labels != 0])
        for label, points in zip(present.tolist(), places_of(present, labels), strict=True):
            if len(points) >= per_voxel:
                voxels = round(len(points) / per_voxel)
                yield {"label": label, "name": names.get(label), "source": source, "voxels": voxels}, points


def _agreed(
    first: Layer | None, later: Layer | None, own: np.ndarray, other: np.ndarray
) -> tuple[np.ndarray, Mapping[int, str]]:
    """Each point's region, if both visits put it there, or one does and the other lacks that region altogether."""
    if first is None or later is None:
        layer, voxels = (first, own) if first else (later, other)
        assert layer is not None
        return layer.labels.ravel()[voxels], layer.names
    before, after = first.labels.ravel()[own], later.labels.ravel()[other]
    if first.source in SINGLE:
        return before * (after != 0), first.names
    had, has = np.unique(first.labels), np.unique(later.labels)
    # A name that both visits have says which region is meant, whatever its number.
    uses = Counter(first.names.values())
    numbers = {name: label for label, name in first.names.items() if uses[name] == 1}

    def first_number(label: int) -> int:
        name = later.names.get(label)
        if name is None:
            return label
        is_another_region = first.names.get(label, name) != name
        return numbers.get(name, 0 if is_another_region else label)

    as_first = [first_number(label) for label in has.tolist()]
    after = np.array(as_first)[np.searchsorted(has, after)]
    labels = np.where((before == after) | ~np.isin(before, as_first), before, 0)
    return np.where((labels == 0) & ~np.isin(after, had), after, labels), {**later.names, **first.names}


def _noise_margins(sums: list[tuple[np.ndarray, np.ndarray]]) -> list[float]:
    """Half the 90% interval of each region's mean, from the size and the summed residual of its part in each block.

    A region of a few blocks cannot tell its own noise, so it borrows that of all regions.
    """
    spreads = [(size.sum(), np.square(total).sum(), 1 - np.square(size / size.sum()).sum()) for size, total in sums]
    told = sum(points * kept for points, _, kept in spreads)
    if not told:
        return [np.nan] * len(sums)
    per_point = sum(squares for _, squares, _ in spreads) / told
    borrowed = min(sum(kept / (1 - kept) for _, _, kept in spreads), BORROWED_BLOCKS)
    margins = []
    for points, squares, kept in spreads:
        freedom = kept / (1 - kept)  # the number of blocks less one, were they of one size
        variance = (squares / (1 - kept) / points**2 + borrowed * per_point / points) / (freedom + borrowed)
        margins.append(float(stdtrit(freedom + borrowed, 0.95) * np.sqrt(variance)))
    return margins
