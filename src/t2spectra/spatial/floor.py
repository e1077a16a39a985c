"""What the noise floor does to the variance of magnitudes, and what that tells of the number of coils."""

import numpy as np

from t2spectra.physics.magnitude import magnitude_variance, noise_floor
from t2spectra.spatial.lattice import Lattice

COIL_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
LEAST_BLOCK = 8  # voxels, for a variance of each echo


def variance_left(means: np.ndarray, variance: np.ndarray, quiet: np.ndarray, coils: int) -> np.ndarray:
    """Magnitudes near the floor vary less than the noise does: the share of its variance that each block shows."""
    leverage = np.square(quiet).sum(1) / quiet.shape[1]
    share = np.ones(len(means))
    low = np.flatnonzero(means.min(1) < 8 * noise_floor(coils) * np.sqrt(variance))
    for _ in range(4):
        share[low] = magnitude_variance(means[low] * np.sqrt(share / variance)[low, None], coils) @ leverage
    return share


def count_coils(
    means: np.ndarray,
    variance: np.ndarray,
    blocks: Lattice,
    parent: np.ndarray,
    lattice: Lattice,
    residual: np.ndarray,
    quiet: np.ndarray,
) -> int:
    """The count that best explains how the variance drops as decays near the floor; 1 unless they are seen to."""
    lowest = means.min(1) / np.sqrt(variance)
    chosen = np.flatnonzero((blocks.count >= LEAST_BLOCK) & (lowest < 16))
    chosen = chosen[:: len(chosen) // 600 + 1]
    if len(chosen) < 20 or quiet.shape[1] < 6:
        return 1
    rows = np.flatnonzero(np.isin(parent, chosen) & (lattice.count > 0))
    block = np.searchsorted(chosen, parent[rows])
    first, second = np.zeros((2, len(chosen), len(quiet)), np.float32)
    by_echo = residual[rows] @ quiet.T
    np.add.at(first, block, by_echo)
    np.add.at(second, block, by_echo**2)
    seen = (second - first**2 / blocks.count[chosen, None]).clip(1e-30)
    means, variance, mixing = means[chosen], variance[chosen], np.square(quiet @ quiet.T)
    # Strong echoes also vary with motion and flow, which would pass for a floor.
    weak = means < 3 * means.min(1, keepdims=True).clip(1e-30)

    def badness(coils: int) -> float:
        snr = means * np.sqrt(variance_left(means, variance, quiet, coils) / variance)[:, None]
        left = magnitude_variance(snr, coils)
        if coils > 1 and not 0.85 < np.median(snr[:, -2:].mean(1)) / noise_floor(coils) < 1.5:
            return np.inf
        ratio = seen / (left @ mixing)
        ratio /= ((ratio * weak).sum(1) / weak.sum(1))[:, None]
        return float(-np.log(ratio[weak]).mean())

    rician = badness(1)
    least, coils = min((badness(coils), coils) for coils in COIL_COUNTS)
    return coils if least < 0.97 * rician else 1
