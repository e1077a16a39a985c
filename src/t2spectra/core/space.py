"""The grid of a scan's maps, and arrays that go on it: masks, labels, B1 maps and selections."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Space:
    """Fewer than two axes hold independent decays."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def is_image(self) -> bool:
        return len(self.shape) >= 2

    @property
    def voxel_size_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def slice_plane(self) -> list[int]:
        return slice_plane(self.shape, self.voxel_size_mm)


def slice_plane(shape: tuple[int, ...], voxel_size: np.ndarray) -> list[int]:
    """The two axes along which voxels lie closest."""
    spacing = np.where(np.array(shape) > 1, voxel_size[: len(shape)].round(2), np.inf)
    return sorted(np.argsort(spacing, kind="stable")[:2].tolist())


def as_array(values: Any, title: str) -> np.ndarray:
    """`title` opens the refusal, as in "The signal"."""
    if hasattr(values, "get_fdata"):
        raise InputError(f"{title} is a nibabel image, and not an array. Give its `get_fdata()`.")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{title} has rows of different lengths. Give every row the same number of values.") from error


def long_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape without its axes of length 1, which a single slice may have or lack."""
    return tuple(length for length in shape if length != 1)


def on_grid(values: ArrayLike, shape: tuple[int, ...], title: str) -> np.ndarray:
    """`values` in the `shape` of the maps. `title` opens the refusal, as in "The mask"."""
    if isinstance(values, str | PathLike):
        raise InputError(f"{title} is a path, {values}, and not an array. Read it with `t2spectra.load_map` first.")
    array = as_array(values, title)
    if long_axes(array.shape) != long_axes(shape):
        raise InputError(f"{title} has shape {array.shape}, and the scan {shape}. Give one that belongs to this scan.")
    return array.reshape(shape)
