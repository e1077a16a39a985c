"""What a whole image tells the two-pool fit: its pulses, the apparent T1, and the peak of a pool that is pure
somewhere, as fat is under the skin."""

from dataclasses import replace

import numpy as np
from msgspec import structs
from scipy.optimize import minimize

from t2spectra.core.parallel import thinning
from t2spectra.core.plan import MeasuredPools, Plan
from t2spectra.core.pulses import SincPulses
from t2spectra.core.tissue import Pool
from t2spectra.estimators.base import Decays
from t2spectra.estimators.pools import CENTRE, VARIANCE, PoolsEstimator, Posterior

VOXELS = 96  # that each trial fits
FEWEST_VOXELS = 24
LOWEST_SNR = 20.0
PURE = 0.75  # the least share that an uncalibrated pool has where it may be alone
LEAN = 0.3
NARROW = 0.15
# In log T2, where the fattiest voxels stand apart from the rest as subcutaneous fat does, and where they do not.
# On a real calf, fat's short lobe lies 0.4 above muscle's water.
SAME_WATER = 0.1, 0.25
PURE_SCATTER = 0.04  # of log T2, between where a pool was measured and where it is mixed
SPLIT = 0.7  # of the variance, between two lobes, which real fat has
TRIALS = 36
ALIKE = 0.04  # of the first pool's log T2, between voxels
# Of the logs of the two pools' T2, the second's width, the first's T1 and the refocusing width.
MIXED_SCATTER, MIXED_STEPS = np.array([0.2, 0.3, 1.0, 0.7, 0.3]), np.array([0.03, 0.25, -1.2, 0.5, 0.1])
# The first pool's apparent T1 over its true one, the refocusing width, and the pulses' time-bandwidth product.
# Magnetisation transfer makes stimulated echoes fade up to twenty times as fast as T1 would.
START, LOWEST, HIGHEST, SCATTER = np.log([[0.4, 1.3, 3.5], [0.04, 0.8, 1.8], [1, 3.5, 8], [3, 1.4, 1.5]])


def measure_pools(plan: Plan, sample: Decays) -> Plan:
    """The plan with what `sample` shows; as it was, if too few of its voxels are clear."""
    found = PoolsEstimator(plan).posterior(sample)
    is_clear = np.isfinite(sample.scale) & (np.fmin(sample.noise, found.noise) < 1 / LOWEST_SNR)
    if is_clear.sum() < FEWEST_VOXELS:
        return plan
    is_pure = _pure(plan.pools, sample, found, is_clear)
    mixed, pure = (sample.rows(_some(chosen)) for chosen in (is_clear, is_pure))
    trials: list[tuple[float, Plan]] = []

    def cost(values: np.ndarray) -> float:
        t1_share, *shape = np.exp(values).tolist()
        pulses = SincPulses(plan.settings.refocusing_width or shape[0], shape[1], shape[1]) if shape else None
        pools = structs.replace(plan.pools[0], t1_ms=plan.pools[0].t1_ms * t1_share), plan.pools[1]
        own = replace(plan, measured=MeasuredPools(pulses, pools))
        own = own if plan.applied else own.overruled(slice_profile="2d" if pulses else "hard")
        if is_pure.any():
            own = replace(own, measured=MeasuredPools(pulses, _calibrated(own, pure), int(is_pure.sum())))
        prior = np.square((values - START[: len(values)]) / SCATTER[: len(values)]).sum()
        trials.append((float(PoolsEstimator(own).posterior(mixed).cost.sum() + prior), own))
        return trials[-1][0]

    kind = "hard" if plan.applied else plan.settings.slice_profile  # a calibration has the pulses
    for count in {"hard": [1], "2d": [3], "auto": [1, 3]}[kind]:
        start, limits = START[:count], np.c_[LOWEST, HIGHEST][:count]
        simplex = np.vstack([start, start + np.diag(SCATTER[:count] * (-1, 1, 1)[:count])])
        options = {"initial_simplex": simplex, "maxfev": TRIALS * count // 3, "xatol": 0.1, "fatol": 3}
        minimize(cost, start, method="Nelder-Mead", bounds=limits, options=options)
    plan = min(trials, key=lambda trial: trial[0])[1]
    if is_pure.any() and (is_lean := is_clear & (found.share < LEAN)).sum() >= FEWEST_VOXELS:
        kept = _kept(sample)
        top, bottom = np.percentile(kept[is_pure], [95, 0])
        just_below = is_clear & (kept < bottom) & (kept > 2 * bottom - top)
        tolerance = SAME_WATER[0] if is_pure.sum() > 1.5 * just_below.sum() else SAME_WATER[1]
        plan = _unless_mixed(plan, pure, sample.rows(_some(is_lean)), tolerance)
    fatty = is_clear & (found.share > LEAN)
    if plan.measured and plan.pools[1].calibrate and not plan.measured.pure_voxels and fatty.sum() >= FEWEST_VOXELS:
        plan = _from_mixtures(plan, sample.rows(_some(is_clear, 2 * VOXELS)))
    profile = plan.physics.pulses.profile
    return plan.settle("estimated", refocusing_width=profile.refocusing_width if profile else None)


def _from_mixtures(plan: Plan, decays: Decays) -> Plan:
    """With no pure voxel, the second pool and the pulses are those that leave the first pool most alike in all."""
    assert plan.measured
    (first, second), shaped = plan.pools, plan.measured.slice_pulses

    def planned(values: np.ndarray, scatter: float) -> Plan:
        first_ms, second_ms, width, t1_ms, refocused = np.exp(values).tolist()
        pools = (
            structs.replace(first, t2_ms=first_ms, t1_ms=t1_ms, scatter=scatter),
            structs.replace(second, t2_ms=second_ms, width=width, scatter=PURE_SCATTER),
        )
        pulses = shaped and replace(shaped, refocusing_width=plan.settings.refocusing_width or refocused)
        return replace(plan, measured=MeasuredPools(pulses, pools))

    found = PoolsEstimator(plan).posterior(decays)
    lean = found.mode[found.share <= np.percentile(found.share, 25), CENTRE]
    refocused = shaped.refocusing_width if shaped else 1
    start = np.r_[np.median(lean), np.log([second.t2_ms, second.width, first.t1_ms, refocused])]

    def cost(values: np.ndarray) -> float:
        prior = np.square((values - start) / MIXED_SCATTER).sum()
        return float(PoolsEstimator(planned(values, ALIKE)).posterior(decays).cost.sum() + prior)

    simplex = np.vstack([start + MIXED_STEPS * [0, 1, 1, 0, 0], start + np.diag(MIXED_STEPS)])
    options = {"initial_simplex": simplex, "maxfev": 3 * TRIALS, "xatol": 0.03, "fatol": 1}
    # A pool that is shorter or broader than this would take in the first, and fit as well.
    longest_t1 = np.log(plan.tissue.pools[0].t1_ms)
    limits = [(None, None), (start[1], None), (None, start[2]), (None, longest_t1), (None, None)]
    return planned(minimize(cost, start, method="Nelder-Mead", bounds=limits, options=options).x, first.scatter)


def _some(chosen: np.ndarray, count: int = VOXELS) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    return rows[thinning(len(rows), count)]


def _kept(decays: Decays) -> np.ndarray:
    """The later half of each train over the earlier."""
    early, late = (part.sum(1) for part in np.array_split(decays.signal, 2, axis=1))
    return np.asarray(late / early.clip(1e-6))


def _pure(pools: tuple[Pool, ...], sample: Decays, found: Posterior, is_clear: np.ndarray) -> np.ndarray:
    """Of the voxels that are mostly the second pool, those that decay the slowest; the rest hold some of the first."""
    is_like = np.abs(found.mode[:, CENTRE + 1] - np.log(pools[1].t2_ms)) < np.log(2.2)  # and so no fluid
    near = is_clear & is_like & (found.share > PURE)
    if not pools[1].calibrate or near.sum() < FEWEST_VOXELS:
        return np.zeros_like(near)
    kept = _kept(sample)
    return np.asarray(near & (kept > 0.9 * np.percentile(kept[near], 80)))


def _calibrated(plan: Plan, pure: Decays) -> tuple[Pool, ...]:
    """The pools, of which the second is the peak, of one lobe or two, that explains these voxels by itself."""
    whole = _fitted(plan, plan.pools[1], pure, is_pure=True)
    lobes, width = (whole[1].width * share**0.5 for share in (SPLIT, 1 - SPLIT))
    split = _fitted(plan, structs.replace(whole[1], lobes=lobes, width=width), pure, is_pure=True)
    best = min(whole, split, key=lambda fit: fit[0].cost.sum())[1]
    return plan.pools[0], structs.replace(best, scatter=PURE_SCATTER)


def _unless_mixed(plan: Plan, pure: Decays, lean: Decays, tolerance: float) -> Plan:
    """A narrow peak with some water decays as a broad one does. If that water has the T2 that it has elsewhere in
    the image, the voxels were no pure fat but fatty muscle, and the narrow peak is the fat."""
    usual = plan.tissue.pools[1]
    narrow = structs.replace(usual, scatter=2 * usual.scatter, width=NARROW, lobes=0.0)
    (found, own), (elsewhere, _) = (_fitted(plan, narrow, decays) for decays in (pure, lean))
    apart = abs(np.median(found.mode[:, CENTRE]) - np.median(elsewhere.mode[:, CENTRE]))
    is_mixed = apart < tolerance and np.median(found.share) < PURE
    return _with_second(plan, structs.replace(own, scatter=PURE_SCATTER)) if is_mixed else plan


def _fitted(plan: Plan, second: Pool, decays: Decays, is_pure: bool = False) -> tuple[Posterior, Pool]:
    """The posterior with this prior for the second pool, and that pool as it is in the median voxel."""
    found = PoolsEstimator(_with_second(plan, second), is_pure).posterior(decays)
    centre, variance = np.median(found.mode[:, [CENTRE + 1, VARIANCE + 1]], axis=0).tolist()
    return found, structs.replace(second, t2_ms=float(np.exp(centre)), width=variance**0.5)


def _with_second(plan: Plan, pool: Pool) -> Plan:
    assert plan.measured
    return replace(plan, measured=MeasuredPools(plan.measured.slice_pulses, (plan.pools[0], pool)))
