"""Arrays that go with a scan's maps: masks, labels, B1 maps and selections."""

from os import PathLike

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.scan import as_array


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
