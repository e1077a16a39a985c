"""Telling tissue from air when there is no mask."""

import numpy as np
from scipy import ndimage


def foreground(first_echo: np.ndarray, late_echoes: np.ndarray) -> np.ndarray:
    """All but the air, which is at once dim, at the noise level, and without decay; tissue fails one of the three.

    `late_echoes` has the last few echoes along its first axis. Broken voxels are kept, so that they get flagged.
    """
    broken = ~np.isfinite(first_echo)
    # Magnitudes, since the air of real-valued data averages to nothing.
    first, late = (np.nan_to_num(np.abs(a), copy=False, nan=0, posinf=0) for a in (first_echo, late_echoes))
    in_plane = (3, 3, 1)[: first.ndim]
    early, level, step = (
        ndimage.uniform_filter(image, in_plane)
        for image in (first, late.mean(0), np.abs(np.diff(late, axis=0)).mean(0))
    )
    bright, highest = np.percentile(early, 99.5), np.maximum(early, first)
    air = (early < 0.2 * bright) & (highest < 5 * step) & (early < 2 * level)
    # The sum of squares of many coils lifts the air well above its own scatter.
    air |= (early < 0.05 * bright) & (highest < 40 * step) & (early < 1.2 * level)
    # A background that was replaced by zero, or by another constant, has no noise to be known by.
    air |= (first <= 0.2 * bright) & (late == first).all(0)
    tissue = ~air
    if not tissue.any():
        return tissue
    cross = ndimage.generate_binary_structure(2, 1).reshape(in_plane)
    return ndimage.binary_fill_holes(tissue, cross) | (broken & ndimage.binary_dilation(tissue, cross))
