"""What a whole image tells the two-pool fit: its pulses, and the peak of a pool that is pure somewhere, as fat is."""

from dataclasses import replace

import msgspec
import numpy as np

from t2spectra.core.plan import Plan
from t2spectra.core.pulses import SincPulses
from t2spectra.core.tissue import MeasuredPools, Pool
from t2spectra.estimators.base import Decays
from t2spectra.estimators.pools import PoolsEstimator

VOXELS = 200  # of each kind
FEWEST_VOXELS = 24
LOWEST_SNR = 20.0
PURE = 0.8  # the least share that the uncalibrated pool has where it is taken to be alone
LEAST_SCATTER = 0.02
WIDTHS = (0.9, 1.05, 1.2, 1.4, 1.7, 2.2, 3.0)
TIME_BANDWIDTHS = (2.7, 2.0, 4.0, 6.0)


def measure_pools(plan: Plan, sample: Decays) -> Plan:
    """The plan with what `sample` shows; as it was, if too few of its voxels are clear."""
    found = PoolsEstimator(plan).posterior(sample)
    is_clear = np.isfinite(sample.scale) & (np.fmin(sample.noise, found.noise) < 1 / LOWEST_SNR)
    if is_clear.sum() < FEWEST_VOXELS:
        return plan
    is_pure = np.zeros_like(is_clear)
    for index, pool in enumerate(plan.pools):
        share = found.share if index else 1 - found.share
        is_like = np.abs(found.mode[:, 2 + index] - np.log(pool.t2_ms)) < np.log(2)  # and so no fluid
        if pool.calibrate and (near := is_clear & is_like & (share > PURE)).sum() >= 2 * FEWEST_VOXELS:
            is_pure = near & (share >= np.median(share[near]))  # the rest lie at its edges
    mixed, pure = (sample.rows(_some(chosen)) for chosen in (is_clear, is_pure))

    def tried(pulses: SincPulses | None) -> tuple[float, Plan]:
        own = replace(plan, measured=MeasuredPools(pulses, plan.pools))
        own = own if plan.applied else own.overruled(slice_profile="2d" if pulses else "hard")
        if is_pure.any():
            own = replace(own, measured=MeasuredPools(pulses, _calibrated(own, pure), int(is_pure.sum())))
        return float(PoolsEstimator(own).posterior(mixed).cost.sum()), own

    def best(*trials: tuple[float, Plan]) -> tuple[float, Plan]:
        return min(trials, key=lambda trial: trial[0])

    settings = plan.settings
    if plan.applied or settings.slice_profile == "hard":
        return tried(None)[1]
    widths = [settings.refocusing_width] if settings.refocusing_width else WIDTHS
    usual, *others = TIME_BANDWIDTHS
    chosen = best(*(tried(SincPulses(width, usual, usual)) for width in widths))
    width = 1 / chosen[1].physics.pulses.selectivity
    chosen = best(chosen, *(tried(SincPulses(width, other, other)) for other in others))
    if settings.slice_profile == "auto":
        chosen = best(chosen, tried(None))
    return chosen[1].settle("estimated", refocusing_width=round(width, 3) if chosen[1].physics.pulses.profile else None)


def _some(chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[:: len(rows) // VOXELS + 1]


def _calibrated(plan: Plan, pure: Decays) -> tuple[Pool, ...]:
    """The pools, with the peak that explains these voxels by itself in place of the one that is to be calibrated."""
    index = max(range(2), key=lambda index: plan.pools[index].calibrate)
    mode = PoolsEstimator(plan, alone=index).posterior(pure).mode
    low, middle, high = np.percentile(mode[:, 2 + index], [16, 50, 84]).tolist()
    width, scatter = float(np.median(mode[:, 4 + index])) ** 0.5, max((high - low) / 2, LEAST_SCATTER)
    own = msgspec.structs.replace(plan.pools[index], t2_ms=float(np.exp(middle)), scatter=scatter, width=width)
    return tuple(own if k == index else pool for k, pool in enumerate(plan.pools))
