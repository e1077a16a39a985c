"""Running an estimator over all voxels, a chunk at a time on all cores."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.outputs import OUTPUTS, Flag
from t2spectra.core.parallel import Progress, chunks, in_threads
from t2spectra.core.protocol import Protocol
from t2spectra.core.settings import Settings
from t2spectra.core.spectrum import Windows
from t2spectra.estimators.base import Decays, Estimator
from t2spectra.fitting import quality
from t2spectra.physics.forward import forward_model, proton_density
from t2spectra.physics.magnitude import noise_floor

if TYPE_CHECKING:
    from t2spectra.spatial.denoise import Denoised

LEAST_NOISE = 1e-6  # of the largest echo, so that noiseless input still has a misfit
SLAB = 3 * 2**18  # rows; large enough that freeing one returns its memory to the system
SAMPLE = 5000  # voxels, for what holds across a scan
LEAST_SELECTIVITY = 0.2  # between hard pulses and the widest refocusing that the network knows
MAJORITY, LEAST_VOTERS = 0.75, 100


class VoxelFit:
    def __init__(self, estimator: Estimator, protocol: Protocol, settings: Settings) -> None:
        assert settings.myelin_cutoff_ms and settings.free_water_cutoff_ms
        self._estimator, self._settings = estimator, settings
        self._windows = Windows(estimator.t2_ms, settings.myelin_cutoff_ms, settings.free_water_cutoff_ms)
        self._is_selectivity_free = settings.slice_profile != "hard" and not settings.refocusing_width
        self._forward = forward_model(
            protocol, tuple(estimator.t2_ms), estimator.identity["t1_ms"], settings.later_angle_deg
        )

    def likely_pulses(self, denoised: list["Denoised"]) -> str:
        """The slice profile that most of an image's clearer voxels point to, or "auto" if they are few or disagree."""
        slab = denoised[(len(denoised) - 1) // 2]
        rows = np.arange(0, len(slab.noise), len(slab.noise) // SAMPLE + 1)
        peak = _scaled(slab.measured[rows])[1]
        snr = np.nan_to_num(peak / slab.noise[rows])
        clear = snr > np.median(snr)
        if np.count_nonzero(clear) < LEAST_VOTERS:
            return "auto"
        decays = _denoised_decays(slab, rows[clear], np.full(clear.sum(), np.nan, np.float32), peak[clear])
        selective = np.mean(self._estimator(decays)["slice_selectivity"] > LEAST_SELECTIVITY)
        return "2d" if selective > MAJORITY else "hard" if selective < 1 - MAJORITY else "auto"

    def run(
        self, decays: np.ndarray, angles_deg: np.ndarray, denoised: list["Denoised"], progress: Progress
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Every output for each row of `decays`, with its largest echo as "peak"; and each echo's median misfit.

        `denoised` is empty, or has an entry for each `SLAB` rows, which is dropped once used to make room for outputs.
        """
        voxels: dict[str, np.ndarray] = {}
        residuals = []

        def work(slab: slice, own: "Denoised | None", part: slice) -> int:
            rows = slice(slab.start + part.start, slab.start + part.stop)
            outputs, residual = self._fit_chunk(decays[rows], angles_deg[rows], own, part)
            for name, values in outputs.items():
                if name not in voxels:  # setdefault, since two threads may get here at once
                    voxels.setdefault(name, np.empty((len(decays), *values.shape[1:]), values.dtype))
                voxels[name][rows] = values
            sample = slice(None, None, max(len(decays) // SAMPLE, 1))
            residuals.append(residual[sample][outputs["snr"][sample] > 5])
            return int(rows.stop)

        for slab in chunks(len(decays), SLAB):
            parts = chunks(slab.stop - slab.start, self._estimator.chunk_size)
            in_slab = partial(work, slab, denoised.pop(0) if denoised else None)
            for done in in_threads(in_slab, parts, self._settings.threads):
                progress("Fitting", done, len(decays))
        with_signal = np.concatenate(residuals)
        return voxels, np.median(with_signal, axis=0) if len(with_signal) else np.full(decays.shape[1], np.nan)

    def _fit_chunk(
        self, decays: np.ndarray, angles_deg: np.ndarray, denoised: "Denoised | None", rows: slice
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        measured, peak = _scaled(decays)
        bad_rows = np.flatnonzero(np.isnan(peak))
        if denoised is None:
            unknown = np.full(len(decays), np.nan, np.float32)
            noise = np.float32(self._settings.noise_level or np.nan) / peak
            given = Decays(measured, peak, angles_deg, noise, unknown, unknown)
        else:
            given = _denoised_decays(denoised, rows, angles_deg, peak)
            measured *= np.nan_to_num(peak / given.scale, nan=1)[:, None]

        outputs = self._estimator(given)
        outputs |= self._windows.maps(outputs["distribution"])
        floor = (
            noise_floor(denoised.coils) * denoised.thermal_share if denoised else noise_floor(self._settings.coils or 1)
        )
        residual = self._assess(outputs, given, measured, floor)
        for name, values in outputs.items():
            if OUTPUTS[name].unit == "signal units":
                outputs[name] = values = values * (given.scale if values.ndim == 1 else given.scale[:, None])
            if len(bad_rows):
                values[bad_rows] = Flag.NOT_FINITE.value if name == "flags" else np.nan
        return outputs | {"peak": peak}, residual

    def _assess(self, outputs: dict[str, np.ndarray], given: Decays, measured: np.ndarray, floor: float) -> np.ndarray:
        """Add proton density, SNR, misfit and flags to `outputs`; return the residuals, in noise units."""
        distribution, angle, selectivity = (outputs[name] for name in quality.FITTED)
        noise = outputs["noise"] = np.maximum(outputs["noise"], np.float32(LEAST_NOISE))
        snr = outputs["snr"] = given.signal[:, 0] / noise

        def compare(rows: slice | np.ndarray) -> tuple[np.ndarray, ...]:
            predicted = np.abs(self._forward.decays(distribution[rows], angle[rows], selectivity[rows]))
            with np.errstate(invalid="ignore", divide="ignore"):
                density = proton_density(given.signal[rows], predicted)
            rms, unexplained = np.empty_like(density), np.empty(len(density), bool)
            quality.misfit(measured[rows], predicted, density, noise[rows], floor, rms, unexplained)
            return predicted, density, rms, unexplained

        found = residual, outputs["proton_density"], outputs["misfit"], unexplained = compare(slice(None))
        # The network's selectivity is rough, so it gets a second try. With known pulses that would only hide faults.
        if self._is_selectivity_free and len(rows := np.flatnonzero(unexplained)):
            is_angle_free = np.isnan(given.flip_angle_deg[rows])
            trained_deg = self._estimator.identity["card"]["recipe"]["protocol"]["flip_angle_deg"]
            angle[rows], selectivity[rows] = self._forward.better_pulses(
                distribution[rows], angle[rows], selectivity[rows], given.signal[rows], is_angle_free, trained_deg
            )
            for whole, part in zip(found, compare(rows), strict=True):
                whole[rows] = part
        if self._settings.fitted_decays:
            unit_decays = np.abs(self._forward.decays(distribution, angle, selectivity))
            outputs["fitted_decays"] = unit_decays * outputs["proton_density"][:, None]
        unexplained[quality.cut_off(measured, noise)] = True
        across = np.empty(len(noise), bool)
        quality.peak_across(distribution, self._windows.myelin_bins, across)
        # Denoising lowers the noise, but nothing helps a voxel that is at the noise floor.
        lowest_snr = np.maximum(quality.LOWEST_SNR * np.sqrt(np.fmin(given.noise_left, 1)), 3)
        reasons = {Flag.TOO_NOISY: snr < lowest_snr, Flag.UNEXPLAINED: unexplained, Flag.PEAK_ACROSS_CUTOFF: across}
        outputs["flags"] = (quality.as_flags(reasons) | outputs.get("flags", 0)).astype(np.uint8)
        return residual


def _denoised_decays(
    denoised: "Denoised", rows: slice | np.ndarray, angles_deg: np.ndarray, measured_peak: np.ndarray
) -> Decays:
    signal, scale = _scaled(denoised.signal(rows))
    scale = np.where(np.isnan(scale), measured_peak, scale)
    noise = denoised.noise[rows] / scale
    return Decays(signal, scale, angles_deg, noise, denoised.noise_kept[rows], denoised.noise_left[rows])


def _scaled(decays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows over their largest echo, and that echo. An unusable row gets NaN for it, and a harmless stand-in."""
    scaled, peaks = np.empty(decays.shape, np.float32), np.empty(len(decays), np.float32)
    _scale_rows(np.ascontiguousarray(decays), scaled, peaks)
    return scaled, peaks


@kernel
def _scale_rows(decays: np.ndarray, scaled: np.ndarray, peaks: np.ndarray) -> None:
    for voxel in range(len(decays)):
        peak, total = np.float32(0), 0.0
        for e in range(decays.shape[1]):
            peak = decays[voxel, e] if decays[voxel, e] > peak else peak
            total += decays[voxel, e]
        usable = peak > 1e-37 and abs(total) < np.inf
        peaks[voxel] = peak if usable else np.nan
        for e in range(decays.shape[1]):
            scaled[voxel, e] = decays[voxel, e] / peak if usable else np.float32(1) / np.float32(1 + e)
