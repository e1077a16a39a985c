"""The statistics of noisy magnitudes: Rician for one coil, non-central chi for the root sum of squares of several.

Signals and magnitudes are in units of one channel's noise. No coils stands for real-valued data, which has no floor.
"""

import math
from functools import cache

import numpy as np

STEEPEST_CORRECTION = 4.0  # at the floor the exact inverse is vertical, and would amplify the noise without limit
_STEPS = 8192
# Tables are spaced evenly in 1 / (1 + mean), in which they are smooth all the way to infinite SNR.
_TABULATED_MEANS = 1 / np.linspace(1e-4, 1, _STEPS) - 1


def is_signed(decays: np.ndarray) -> bool:
    """Whether these are real-valued data rather than magnitudes, of which interpolation leaves only a few negative."""
    return bool(np.count_nonzero(decays < 0) > 0.01 * decays.size)


def noise_floor(coils: int) -> float:
    """The mean magnitude where there is no signal."""
    return math.sqrt(2) * math.exp(math.lgamma(coils + 0.5) - math.lgamma(coils)) if coils else 0.0


@cache
def _moments(coils: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Signals, and the mean and variance of their magnitudes, as Poisson mixtures of central chi variables."""
    near = np.arange(0, 12, 0.05)
    terms = np.arange(160)
    rate = near[:, None] ** 2 / 2
    poisson = np.exp(-rate) * np.cumprod(np.c_[np.ones(len(near)), rate / terms[1:]], axis=1)
    signal = np.r_[near, np.geomspace(12, 1e4, 120)]
    floors = np.array([noise_floor(coils + k) for k in terms.tolist()])
    power = signal**2 + 2 * coils
    spread = (signal**2 + coils) / power  # the variance, to first order
    mean = np.r_[poisson @ floors, np.sqrt(power - spread)[len(near) :]]
    return signal, mean, power - mean**2


def mean_magnitude(signal: np.ndarray, coils: int) -> np.ndarray:
    signals, means, _ = _moments(coils)
    return np.abs(signal) + np.interp(np.abs(signal), signals, means - signals)


def magnitude_variance(mean: np.ndarray, coils: int) -> np.ndarray:
    """The variance of magnitudes that have this mean: 1 for a strong signal, and about half that at the floor."""
    return _looked_up(_variance_table(coils), mean, 1.0) if coils else np.ones_like(mean)


def channel_noise(scatter: np.ndarray, means: np.ndarray, coils: int) -> np.ndarray:
    """The noise that makes magnitudes with these `means` (voxels, echoes) scatter so much."""
    noise = scatter
    for _ in range(3):
        noise = scatter / np.sqrt(magnitude_variance(means / noise[:, None], coils).mean(1))
    return noise


@cache
def _variance_table(coils: int) -> np.ndarray:
    return np.interp(_TABULATED_MEANS, *_moments(coils)[1:])


@cache
def _excess_table(coils: int) -> np.ndarray:
    signals, means, _ = _moments(coils)
    knee = int(np.argmax(np.diff(signals) / np.diff(means) < STEEPEST_CORRECTION))
    wanted = _TABULATED_MEANS
    below = signals[knee] - STEEPEST_CORRECTION * (means[knee] - np.maximum(wanted, 0.8 * means[0]))
    return np.where(wanted < means[knee], wanted - below, np.interp(wanted, means, means - signals)).astype(np.float32)


def without_floor(mean: np.ndarray, noise: np.ndarray, coils: int) -> np.ndarray:
    """The signals (voxels, echoes) whose magnitudes have these means, given each voxel's noise."""
    return mean - noise[:, None] * _looked_up(_excess_table(coils), mean, noise[:, None]) if coils else mean


def _looked_up(table: np.ndarray, mean: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        position = (noise / (noise + np.maximum(mean, 0)) * np.float32(_STEPS - 1)).astype(np.int32)
    return table.take(position, mode="clip")
