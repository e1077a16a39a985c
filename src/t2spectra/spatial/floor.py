"""The noise floor of magnitudes: how many coils make it, and what it does to their variance."""

import numpy as np

from t2spectra.core.parallel import thinning
from t2spectra.physics.magnitude import magnitude_variance, noise_floor

COIL_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64)  # no finer than tissue can tell
AIR_SAMPLE = 6000  # a third is used, which gives the coils to 1% from ten echoes
LEAST_AIR = 20  # voxels used, which gives them to 10%
STEEPEST_AIR = 1.5  # early over late power; tissue with a T2 under five times the train's length exceeds it
# Noise levels. A background smoothed by 3 x 3 seems to have a third, and a steady signal taken for a floor sqrt(2).
AIR_OVER_TISSUE = (0.4, 1.3)
MOST_UNREST = 0.01  # of the signal: what motion and flow may add to an echo's scatter
EVIDENCE = 3.0  # standard errors by which tissue must favour several coils over one


def air_voxels(first_echo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A mask of up to `AIR_SAMPLE` voxels outside `mask` that are dim, but not blanked, and so may be air."""
    inside = first_echo[mask]
    inside = np.append(inside[thinning(len(inside), AIR_SAMPLE)], 0)  # never empty
    bright = np.percentile(np.nan_to_num(inside, nan=0, posinf=0, neginf=0), 75)
    candidates = np.flatnonzero((first_echo != 0) & (np.abs(first_echo) < bright / 2) & ~mask)
    air = np.zeros(mask.shape, bool)
    air.flat[np.random.default_rng(0).choice(candidates, min(len(candidates), AIR_SAMPLE), replace=False)] = True
    return air


def coils_in_air(air: np.ndarray, means: np.ndarray, variance: np.ndarray, quiet: np.ndarray) -> int | None:
    """The coils that the decays of `air_voxels` show; None unless they are plain noise, like the tissue's.

    The square of pure noise from n coils is a gamma variable of shape n. Its scatter over its mean does not depend on
    the level, so noise may vary in space, and picking the dimmest voxels, which have the least ghost, adds no bias.
    """
    power = np.square(air[:, 1:], dtype=float)  # the first echo has been picked for being dim
    power = power[np.isfinite(power).all(1) & (np.count_nonzero(power, axis=1) > power.shape[1] / 2)]
    power = power[np.argsort(power.sum(1))[: len(power) // 3]]
    early, late = np.array_split(power[:, power.any(0)], 2, axis=1)
    if len(late) < LEAST_AIR or late.shape[1] < 2 or early.mean() > STEEPEST_AIR * late.mean():
        return None
    even = late / late.mean(0)  # an echo with a gain of its own is no scatter
    scatter = np.mean(even.var(1, ddof=1) / (even.mean(1) ** 2 + 1e-9))
    shape = max(1 / (scatter + 1e-9) - 1 / late.shape[1], 1)
    coils = round(shape)
    if coils > min(_most_coils(means, variance), 2 * COIL_COUNTS[-1]):
        return None
    ratio = np.sqrt(late.mean() / (2 * shape) / np.median(variance / variance_left(means, variance, quiet, coils)))
    return coils if AIR_OVER_TISSUE[0] < ratio < AIR_OVER_TISSUE[1] else None


def _most_coils(means: np.ndarray, variance: np.ndarray) -> float:
    """No block's mean decay can end below the floor, which is about sqrt(2 coils) times the noise."""
    lowest = np.percentile(means[:, -4:].mean(1) / np.sqrt(variance), 5)
    return max(float(lowest / 0.8) ** 2 / 2, 1)  # a fifth to spare, for the error of the noise map


def variance_left(means: np.ndarray, variance: np.ndarray, quiet: np.ndarray, coils: int) -> np.ndarray:
    """Magnitudes near the floor vary less than the noise does: the share of its variance that each block shows."""
    starts = np.arange(0, len(quiet), max(len(quiet) // 10, 1))  # runs of echoes serve as well as single ones
    leverage = np.add.reduceat(np.square(quiet).sum(1), starts) / quiet.shape[1]
    snr = np.add.reduceat(means, starts, axis=1) / np.diff(starts, append=len(quiet)) / np.sqrt(variance)[:, None]
    low = np.flatnonzero(snr.min(1) < 8 * noise_floor(coils))
    share = np.ones(len(means))
    share[low] = 0.5  # as at the floor, near which this converges slowly
    for _ in range(4):
        share[low] = magnitude_variance(snr[low] * np.sqrt(share[low, None]), coils) @ leverage
    return share


def coils_in_tissue(means: np.ndarray, variance: np.ndarray, scatter: np.ndarray, quiet: np.ndarray) -> int:
    """The count that best explains how the variance drops as decays near the floor; 1 unless they are seen to.

    For each block: its mean decay, its variance along the `quiet` directions, and how that is spread over the echoes.
    """
    mixing = np.square(quiet @ quiet.T)
    weight = mixing.sum(0) / mixing.sum()
    # Motion, flow and ghosts add variance in proportion to the signal's square, which would pass for a floor.
    unrest = np.square(means) / variance[:, None] @ mixing

    def badness(coils: int) -> np.ndarray:
        """Each block's negative log likelihood, with the unrest fitted to second order."""
        snr = means * np.sqrt(variance_left(means, variance, quiet, coils) / variance)[:, None]
        expected = magnitude_variance(snr, coils) @ mixing + 1e-12
        ratio, drift = scatter / expected, unrest / expected
        ratio /= (ratio @ weight)[:, None]
        drift -= (drift @ weight)[:, None]
        pull, stiffness = (ratio - 1) * drift @ weight, np.square(drift) @ weight
        slope = np.clip(pull.sum() / (stiffness.sum() + 1e-30), 0, MOST_UNREST**2)
        return np.asarray(-np.log(ratio) @ weight - slope * (pull - slope * stiffness / 2))

    most = _most_coils(means, variance)
    by_count = np.array([badness(coils) for coils in COIL_COUNTS if coils <= most])
    best = by_count.mean(1).argmin()
    gain = by_count[0] - by_count[best]
    return COIL_COUNTS[best] if gain.mean() * np.sqrt(len(gain)) > EVIDENCE * gain.std() else 1
