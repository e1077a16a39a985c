"""How well each voxel's distribution explains its decay, and how far it can be trusted."""

import numpy as np

from t2spectra.core.outputs import Flag
from t2spectra.core.plan import Plan
from t2spectra.core.spectrum import Spectrum, bins_up_to, share_in
from t2spectra.estimators.base import Decays, Estimator
from t2spectra.fitting import quality
from t2spectra.physics.forward import forward_model, proton_density
from t2spectra.physics.magnitude import noise_floor

LEAST_NOISE = 1e-6  # of the largest echo, so that noiseless input still has a misfit
FLUID_BINS = 0.6  # of the grid's longest T2: water in the bins above may lie past its end
MUCH_FLUID = 0.3  # with this share there, that is allowed for even where the decay is explained


class Assessor:
    def __init__(self, plan: Plan, estimator: Estimator, spectrum: Spectrum) -> None:
        self._plan, self._estimator, self._spectrum = plan, estimator, spectrum
        self._predict = quality.predictor(plan, estimator.t2_ms)
        self._fluid = slice(bins_up_to(estimator.t2_ms, FLUID_BINS * estimator.t2_ms[-1]), None)
        self._floor = noise_floor(plan.noise.coils) * plan.noise.thermal_share

    def __call__(self, outputs: dict[str, np.ndarray], given: Decays, measured: np.ndarray) -> np.ndarray:
        """Add proton density, SNR, misfit and flags to `outputs`; return the residuals, in noise units."""
        distribution, angle, selectivity = (outputs[name] for name in quality.FITTED)
        noise = outputs["noise"] = np.maximum(outputs["noise"], np.float32(LEAST_NOISE))
        snr = outputs["snr"] = given.signal[:, 0] / noise

        def compare(rows: slice | np.ndarray, past_grid: bool = False) -> tuple[np.ndarray, ...]:
            predicted = np.abs(self._predict(outputs, rows))
            with np.errstate(invalid="ignore", divide="ignore"):
                if past_grid:
                    predicted += self._slower_fluid(predicted, distribution[rows], given.signal[rows])
                density = proton_density(given.signal[rows], predicted)
            rms, unexplained = np.empty_like(density), np.empty(len(density), bool)
            quality.misfit(measured[rows], predicted, density, noise[rows], self._floor, rms, unexplained)
            return predicted, density, rms, unexplained

        found = residual, outputs["proton_density"], outputs["misfit"], unexplained = compare(slice(None))
        if self._estimator.has_rough_pulses and len(rows := np.flatnonzero(unexplained)):
            angle[rows], selectivity[rows] = self._better_pulses(outputs, given, rows)
        if len(rows := np.flatnonzero(unexplained | (share_in(distribution, self._fluid) > MUCH_FLUID))):
            for whole, part in zip(found, compare(rows, past_grid=True), strict=True):
                whole[rows] = part
        if self._plan.settings.fitted_decays:
            unit_decays = np.abs(self._predict(outputs, slice(None)))
            outputs["fitted_decays"] = unit_decays * outputs["proton_density"][:, None] * self._plan.gains
        if "mwf_low" in outputs and self._plan.applied and self._plan.tissue.is_brain:
            _widen(outputs, self._plan.applied.mwf_margin)
        across = np.zeros(len(noise), bool)
        if self._spectrum.ends:
            quality.peak_across(distribution, self._spectrum.ends[0], across)
        # Denoising lowers the noise, but nothing helps a voxel that is at the noise floor.
        lowest_snr = np.maximum(quality.LOWEST_SNR * np.sqrt(np.fmin(given.noise_left, 1)), 3)
        reasons = {Flag.TOO_NOISY: snr < lowest_snr, Flag.UNEXPLAINED: unexplained, Flag.PEAK_ACROSS_CUTOFF: across}
        outputs["flags"] = (quality.as_flags(reasons) | outputs.get("flags", 0)).astype(np.uint8)
        return residual

    def _better_pulses(self, outputs: dict[str, np.ndarray], given: Decays, rows: np.ndarray) -> np.ndarray:
        """A second try, which leaves the distribution as it is."""
        distribution, angle, selectivity = (outputs[name][rows] for name in quality.FITTED)
        signal, is_angle_free = given.signal[rows], np.isnan(given.flip_angle_deg[rows])
        forward = forward_model(self._plan.protocol, tuple(self._estimator.t2_ms), self._plan.physics)
        limits, is_calibrated = self._estimator.angle_range_deg, self._plan.applied is not None
        if not self._plan.physics.pulses.is_symmetric:  # the network may have split the difference between two angles
            angle = np.where(is_angle_free, forward.best_angle_deg(distribution, signal, limits), angle)
        return forward.better_pulses(distribution, angle, selectivity, signal, is_angle_free, not is_calibrated, limits)

    def _slower_fluid(self, predicted: np.ndarray, distribution: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """What to add if the longest bins stand for fluid past the grid: a ramp, at most up to no decay at all."""
        t2_ms, times_ms = self._spectrum.t2_ms, self._plan.protocol.echo_times_ms.astype(np.float32)
        steepest = distribution[:, self._fluid] @ (1 / t2_ms[self._fluid]).astype(np.float32)
        across = times_ms - predicted * proton_density(np.broadcast_to(times_ms, predicted.shape), predicted)[:, None]
        slope = proton_density(signal, across) / proton_density(signal, predicted)
        return np.asarray(np.nan_to_num(slope).clip(0, steepest)[:, None] * times_ms)


def _widen(outputs: dict[str, np.ndarray], margin: float) -> None:
    """Add what the calibration leaves open to each interval. Fluid has no myelin to be unsure of."""
    mwf, more = outputs["mwf"], np.float32(margin) * (1 - outputs["free_water_fraction"])
    outputs["mwf_low"] = (mwf - np.hypot(mwf - outputs["mwf_low"], more)).clip(0, 1)
    outputs["mwf_high"] = (mwf + np.hypot(outputs["mwf_high"] - mwf, more)).clip(0, 1)
