"""How far a voxel's fit can be trusted: its misfit and its flags."""

from collections.abc import Callable, Mapping

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.outputs import Flag
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import MAX_PULSES
from t2spectra.core.result import Result
from t2spectra.physics.exponentials import exponentials
from t2spectra.physics.forward import forward_model

LOWEST_SNR = 10.0  # after denoising; below it, the prior says more than the data
MODEL_ERROR = 0.004  # of the largest echo: what the T2 grid and an assumed T1 leave, however low the noise
MISFIT_LIMIT = 2.0
ECHO_LIMIT = 5.0  # for one echo, in units of the noise or of the other echoes' misfit
PEAK_FOOT = 0.3  # a peak reaches as far as it keeps this share of its height
FITTED = ("distribution", "flip_angle_deg", "slice_selectivity")  # the outputs that predict a decay


Predictor = Callable[[Mapping[str, np.ndarray], np.ndarray | slice], np.ndarray]


def predictor(plan: Plan, t2_ms: np.ndarray) -> Predictor:
    """From some rows of a fit's outputs to their signed echoes, for a proton density of 1."""
    if plan.settings.method == "pools":
        from t2spectra.estimators.pools import PoolsEstimator

        return PoolsEstimator(plan).predict
    if plan.protocol.irregular_times_ms:
        trains = exponentials(plan.protocol.echo_times_ms, t2_ms, np.float32)
        return lambda outputs, rows: outputs["distribution"][rows] @ trains
    model = forward_model(plan.protocol, tuple(t2_ms), plan.physics)
    return lambda outputs, rows: model.decays(*(outputs[name][rows] for name in FITTED))


def predicted_decays(result: Result, rows: np.ndarray | slice) -> np.ndarray:
    """The echoes, in signal units, that the fit predicts for these rows of `result.voxels`."""
    unit_decays = np.abs(predictor(result.plan, result.t2_ms)(result.voxels, rows))
    return unit_decays * result.voxels["proton_density"][rows, None] * result.plan.gains


@kernel
def misfit(
    measured: np.ndarray,
    predicted: np.ndarray,
    density: np.ndarray,
    noise: np.ndarray,
    floor: float,
    rms: np.ndarray,
    bad: np.ndarray,
) -> None:
    """Turn `predicted`, for a `density` of 1, into residuals in noise units; fill in their `rms`, and which are `bad`.

    The floor, `floor` times the noise, adds to the signal in quadrature. Signals are scaled to a largest echo of 1.
    """
    count = measured.shape[1]
    most = (ECHO_LIMIT + 1.5 * (count > MAX_PULSES)) ** 2  # chance reaches further among thousands
    for voxel in range(len(measured)):
        lowest, per_noise = np.float32(floor * noise[voxel]), np.float32(1) / noise[voxel]
        total = np.float32(0)
        for e in range(count):
            signal = predicted[voxel, e] * density[voxel]
            expected = np.sqrt(signal * signal + lowest * lowest)
            residual = (measured[voxel, e] - expected) * per_noise
            predicted[voxel, e] = residual
            total += residual * residual
        rms[voxel] = np.sqrt(total / count)
        slack = (MODEL_ERROR * per_noise) ** 2
        # A bad echo inflates a noise level taken from the same decay, so it is also held against the other echoes.
        against_others = (total + slack * count) / (1 + count / most)
        limit = np.float32(min(most * (1 + slack), max(against_others, most * slack)))
        outliers = 0
        for e in range(count):
            outliers += predicted[voxel, e] ** 2 > limit
        bad[voxel] = (outliers > 0 and count >= 12) or total > count * MISFIT_LIMIT**2 * (1 + slack)


@kernel
def peak_across(distribution: np.ndarray, bins_below: int, across: np.ndarray) -> None:
    """Whether each voxel's main peak has a foot on both sides of the cutoff."""
    for voxel in range(len(distribution)):
        bins = distribution[voxel]
        height = min(bins[bins_below - 1], bins[bins_below])
        across[voxel] = False
        if height * len(bins) < PEAK_FOOT:  # the peak is at least the mean, so most voxels end here
            continue
        peak = 0
        for k in range(len(bins)):
            peak = k if bins[k] > bins[peak] else peak
        for k in range(min(peak, bins_below), max(peak, bins_below)):
            height = min(height, bins[k])
        across[voxel] = height >= PEAK_FOOT * bins[peak]


def as_flags(reasons: dict[Flag, np.ndarray]) -> np.ndarray:
    return np.bitwise_or.reduce([where.view(np.uint8) * np.uint8(flag.value) for flag, where in reasons.items()])
