"""Telling tissue from air and ghosts when there is no mask."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

DIM = 0.2  # of the bright tissue: the floor of 32 coils at an SNR of 40
FAINT = 0.04  # scanners are accepted with ghosts of up to about 3%
EDGE = 2.5  # times brighter within two voxels; just inside a corner it is 9 / 4, and coils shade far more slowly


def foreground(first_echo: np.ndarray, late_echoes: np.ndarray, plane: Sequence[int] = (0, 1)) -> np.ndarray:
    """All but air and faint ghosts. Broken voxels beside tissue are kept, so that they get flagged.

    `late_echoes` has the last few echoes along its first axis; `plane` is the two axes of a slice.
    """
    # Magnitudes, since the air of real-valued data averages to nothing.
    first, *late = (
        _finite(np.abs(np.moveaxis(echo, plane, (-2, -1)), order="C")) for echo in (first_echo, *late_echoes)
    )
    early = _around(np.add, first) / 9
    tissue = ~_air(first, early, np.array(late))

    # Tissue may be as faint as a ghost, far from the coil, but no edge then parts it from the bright tissue.
    bright = np.percentile(early, 99.5, axis=(-2, -1), keepdims=True)
    even = tissue & (_around(np.maximum, early) < EDGE * _around(np.minimum, early))
    joined = _around(np.maximum, _reached(even, early > DIM * bright))
    tissue &= joined | (np.maximum(first, np.minimum(early, 2 * first)) > FAINT * bright)

    border = np.ones(first.shape, bool)
    border[..., 1:-1, 1:-1] = False
    filled, beside = (
        np.moveaxis(a, (-2, -1), plane) for a in (~_reached(~tissue, border), _around(np.maximum, tissue))
    )
    return np.asarray(filled | (beside & ~np.isfinite(first_echo)))


def _finite(image: np.ndarray) -> np.ndarray:
    return np.where(image < 1e36, image, np.float32(0))  # sums of them must be finite too


def _around(combine: np.ufunc, slices: np.ndarray) -> np.ndarray:
    """Each 3 x 3 square, combined. Several times faster than SciPy's filters."""
    wide = np.pad(slices, [(0, 0)] * (slices.ndim - 2) + [(1, 1)] * 2, "edge")
    rows = combine(combine(wide[..., :-2, :], wide[..., 1:-1, :]), wide[..., 2:, :])
    return np.asarray(combine(combine(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:]))


def _reached(within: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected parts of `within`, in each slice, that hold a seed."""
    cross = ndimage.generate_binary_structure(within.ndim, 1)
    if within.ndim == 3:
        cross[::2] = False
    parts, _ = ndimage.label(within, cross)
    return np.asarray(np.bincount(parts[within & seeds], minlength=parts.max() + 1).astype(bool)[parts])


def _air(first: np.ndarray, early: np.ndarray, late: np.ndarray) -> np.ndarray:
    """Air is at once dim, at the noise level, and without decay; tissue fails one of the three."""
    level, step = (_around(np.add, a.mean(0)) / 9 for a in (late, np.abs(np.diff(late, axis=0))))
    bright, highest = np.percentile(early, 99.5), np.maximum(early, first)
    # One coil's floor is 1.7 times the mean step between echoes, and one value in a million is 5 times.
    air = (early < DIM * bright) & (highest < 5 * step) & (early < 2 * level)
    # A background that was replaced by zero, or by another constant, has no noise to be known by.
    blank = (first <= DIM * bright) & (late == first).all(0)
    # The floor of n coils is 1.8 sqrt(n) steps, like dim fluid; but nothing in the image is much dimmer than it.
    lowest = np.percentile(early[~blank], 5) if not blank.all() else 0
    raised = (
        (early < np.clip(1.5 * lowest, 0.05 * bright, DIM * bright)) & (highest < 40 * step) & (early < 1.2 * level)
    )
    return np.asarray(air | blank | raised)
