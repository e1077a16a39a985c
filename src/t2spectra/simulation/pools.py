"""Gaussian water pools (the paper's equation 9), and the reference distribution that they stand for."""

import math
from dataclasses import dataclass

import numpy as np

from t2spectra.core.compiled import kernel

T2_MS = np.geomspace(10, 2000, 60)


@dataclass(frozen=True)
class Pools:
    """Every array is (voxels, pools); a voxel's fractions sum to 1."""

    fraction: np.ndarray
    t2_ms: np.ndarray
    width_ms: np.ndarray

    def __len__(self) -> int:
        return len(self.fraction)

    def __getitem__(self, rows: np.ndarray | slice) -> "Pools":
        return Pools(self.fraction[rows], self.t2_ms[rows], self.width_ms[rows])

    def distribution(self, t2_ms: np.ndarray = T2_MS) -> np.ndarray:
        """The paper's reference (voxels, bins): binned at arithmetic midpoints, then smoothed over three bins."""
        smooth = np.zeros((len(self), len(t2_ms)), np.float32)
        _spread_over_bins(self.fraction, self.t2_ms, self.width_ms, (t2_ms[1:] + t2_ms[:-1]) / 2, t2_ms[-1], smooth)
        return smooth / smooth.sum(1, keepdims=True)


@kernel
def _spread_over_bins(
    fraction: np.ndarray,
    t2_ms: np.ndarray,
    width_ms: np.ndarray,
    edges_ms: np.ndarray,
    longest_ms: float,
    smooth: np.ndarray,
) -> None:
    last = len(edges_ms)
    for voxel in range(fraction.shape[0]):
        for pool in range(fraction.shape[1]):
            if fraction[voxel, pool] == 0:
                continue
            mean, width = t2_ms[voxel, pool], width_ms[voxel, pool]
            k, below = np.searchsorted(edges_ms, mean - 4.5 * width), 0.0
            while below < 1:
                ends = k == last or not edges_ms[k] < mean + 4.5 * width
                up_to = 1.0 if ends else 0.5 * math.erfc((mean - edges_ms[k]) / (width * math.sqrt(2)))
                # The box is reflected at the short end, or myelin that lies there would lose a third of its share.
                # The paper cuts it off at the long end, which is kept for all but fluid that lies past the grid.
                for near in range(k - 1, (k + 1 if mean > longest_ms else min(k + 1, last)) + 1):
                    smooth[voxel, min(max(near, 0), last)] += fraction[voxel, pool] * (up_to - below)
                k, below = k + 1, up_to
