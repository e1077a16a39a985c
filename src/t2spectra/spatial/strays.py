"""Voxels with more than noise along the quiet directions: a vessel, or a bright speck of fat or fluid.

Taken for noise, they raise its map all around them. Too high a floor then comes off their neighbours' late echoes,
which looks like a lesion.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from t2spectra.spatial.lattice import Lattice

REACH = 3  # blocks: past the reach of the noise map, so that a wide spot is cut back far enough
UNLIKELY = 3.7  # standard deviations, which noise alone passes once in 10,000 voxels
SLACK = 1.5  # for variance that differs between tissues, by up to 2 where only one is at the floor


def stray_voxels(residual: np.ndarray, tissue: np.ndarray, blocks: Lattice, parent: np.ndarray) -> np.ndarray:
    """The rows whose `residual` far exceeds that of `tissue` rows in the calmer quarter of the blocks around."""
    directions = residual.shape[1]
    power = np.einsum("vk,vk->v", residual, residual)
    # A geometric mean, which one wild voxel hardly moves.
    count, total = (np.bincount(parent, np.where(tissue, term, 0)) for term in (1, np.log(power + 1e-30)))
    usual = np.where(count > 0, np.exp(total / count.clip(1)), np.inf)
    # The cube root of a chi-squared variable is nearly normal, and its geometric mean is exp(-1 / n) of its mean.
    spread = np.sqrt(2 / (9 * directions))
    limit = SLACK * (1 - spread**2 + UNLIKELY * spread) ** 3 * np.exp(1 / directions)
    return np.asarray(power > limit * _lower_quartile(usual, blocks)[parent])


def _lower_quartile(values: np.ndarray, blocks: Lattice) -> np.ndarray:
    """Of the finite `values` around each block, in its plane."""
    reach = REACH * np.isin(range(3), blocks.plane)
    image = np.pad(
        np.append(values, np.inf).astype(np.float32)[blocks.row], np.c_[reach, reach], constant_values=np.inf
    )
    around = np.sort(sliding_window_view(image, 2 * reach + 1)[blocks.row >= 0].reshape(len(values), -1))
    return np.asarray(around[np.arange(len(values)), np.isfinite(around).sum(1) // 4])
