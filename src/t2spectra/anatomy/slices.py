"""Masks slice by slice, so that a slab is treated as a whole head is."""

import numpy as np
import scipy  # it loads `ndimage` on first use, which a plain mask never makes


def thinnest_axis(shape: tuple[int, ...], voxel_mm: np.ndarray) -> int:
    """The axis along which the scan covers least: slices lie across it."""
    return int(np.argmin(np.array(shape) * voxel_mm))


def slice_edges(shape: tuple[int, ...], voxel_mm: np.ndarray) -> np.ndarray:
    edges = np.ones(shape, bool)
    np.moveaxis(edges, thinnest_axis(shape, voxel_mm), 0)[:, 1:-1, 1:-1] = False
    return edges


def without_holes(mask: np.ndarray, voxel_mm: np.ndarray, widest_mm: float = np.inf) -> np.ndarray:
    across = thinnest_axis(mask.shape, voxel_mm)
    in_plane = np.zeros((3, 3, 3), bool)
    np.moveaxis(in_plane, across, 0)[1] = scipy.ndimage.generate_binary_structure(2, 1)
    gaps, _ = scipy.ndimage.label(~mask, in_plane)
    is_hole = np.bincount(gaps.ravel()) * voxel_mm.prod() / voxel_mm[across] <= widest_mm**2
    is_hole[gaps[slice_edges(mask.shape, voxel_mm)]] = False
    return np.asarray(mask | is_hole[gaps])
