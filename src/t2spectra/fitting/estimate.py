"""Running an estimator over all voxels, a chunk at a time on all cores."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.outputs import OUTPUTS, Flag
from t2spectra.core.parallel import Progress, chunks, even_chunks, in_threads, no_progress, thinning
from t2spectra.core.plan import Plan
from t2spectra.core.result import Result
from t2spectra.core.spectrum import Spectrum
from t2spectra.estimators.base import Decays, Method
from t2spectra.fitting.assess import Assessor
from t2spectra.fitting.unknown import Unknown

if TYPE_CHECKING:
    from t2spectra.spatial.denoise import Denoised

SLAB = 3 * 2**18  # rows; large enough that freeing one returns its memory to the system
SAMPLE = 5000  # voxels, for what holds across a scan
MOST_PATTERNS = 64  # of missing echoes, each of which needs an estimator of its own
NEAR_DEG = 5  # a given angle this far past what is modelled is taken as that limit


class VoxelFit:
    def __init__(self, plan: Plan, method: Method) -> None:
        self._method = method
        self._follow(plan)

    def _follow(self, plan: Plan) -> None:
        # No network has seen an echo twice, so it gets their mean.
        self._distinct = plan.protocol.distinct if plan.settings.method == "network" else range(plan.protocol.echoes)
        self._has_repeats = len(self._distinct) < plan.protocol.echoes
        own = replace(plan, protocol=plan.protocol.keep(self._distinct)) if self._has_repeats else plan
        self._plan, self._estimator = plan, self._method.estimator(own)
        self._spectrum = Spectrum(self._estimator.t2_ms, plan)
        self._assess = Assessor(plan, self._estimator, self._spectrum)
        self._per_gain = 1 / plan.gains if plan.applied else None

    def _modelled(self, angles_deg: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
        """Given angles as the estimator takes them; NaN and a note for those that it cannot."""
        if self._plan.protocol.irregular_times_ms:
            return np.full_like(angles_deg, 180), ()
        if np.isnan(angles_deg).all():
            return angles_deg, ()
        lowest, highest = self._estimator.angle_range_deg
        if self._plan.settings.slice_profile != "2d":  # the flanks of a slice break the symmetry about 180 degrees
            angles_deg = self._plan.physics.pulses.canonical(angles_deg)
        outside = (angles_deg < lowest) | (angles_deg > highest + NEAR_DEG)
        note = (
            f"In {outside.mean():.1%} of the voxels the given flip angle is outside the {lowest:g} to {highest:g} "
            "degrees that are modelled. The angle that fits best was used there."
        )
        return np.where(outside, np.nan, angles_deg.clip(0, highest)), (note,) * bool(outside.any())

    def result(
        self,
        mask: np.ndarray,
        decays: np.ndarray,
        angles_deg: np.ndarray,
        noise: np.ndarray | None = None,
        denoised: "list[Denoised] | None" = None,
        progress: Progress = no_progress,
    ) -> Result:
        """Every output for each row of `decays`, which are the voxels of `mask`.

        `denoised` has an entry for each `SLAB` rows, which is dropped once used to make room for outputs.
        """
        if self._plan.settings.method == "pools" and mask.ndim >= 2:
            self._measure_pools(decays, angles_deg, np.full_like(angles_deg, np.nan) if noise is None else noise)
        voxels: dict[str, np.ndarray] = {}
        residuals, level = [], self._plan.settings.noise_level
        angles_deg, notes = self._modelled(angles_deg)
        levels = np.broadcast_to(np.float32(level or np.nan), len(decays)) if level or noise is None else noise

        def work(slab: slice, own: "Denoised | None", part: slice) -> int:
            rows = slice(slab.start + part.start, slab.start + part.stop)
            outputs, residual = self._fit_chunk(decays[rows], angles_deg[rows], levels[rows], own, part)
            for name, values in outputs.items():
                if name not in voxels:  # setdefault, since two threads may get here at once
                    voxels.setdefault(name, np.empty((len(decays), *values.shape[1:]), values.dtype))
                voxels[name][rows] = values
            sample = slice(None, None, max(len(decays) // SAMPLE, 1))
            residuals.append(residual[sample][outputs["snr"][sample] > 5])
            return int(rows.stop)

        for slab in chunks(len(decays), SLAB):
            parts = even_chunks(slab.stop - slab.start, self._estimator.chunk_size)
            in_slab = partial(work, slab, denoised.pop(0) if denoised else None)
            for done in in_threads(in_slab, parts, self._plan.settings.threads):
                progress("Fitting", done, len(decays))
        with_signal = np.concatenate(residuals)
        misfit = np.median(with_signal, axis=0) if len(with_signal) else np.full(decays.shape[1], np.nan)
        estimator = self._estimator
        return Result(
            mask, voxels, estimator.t2_ms, self._plan, estimator.identity, misfit, warnings=notes, decays=decays
        )

    def _measure_pools(self, decays: np.ndarray, angles_deg: np.ndarray, noise: np.ndarray) -> None:
        from t2spectra.estimators.pool_survey import measure_pools

        rows = thinning(len(decays), SAMPLE)
        sample = Decays.as_measured(*self._prepared(decays[rows]), angles_deg[rows], noise[rows])
        self._follow(measure_pools(self._plan, sample))

    def complete(
        self, voxels: dict[str, np.ndarray], decays: np.ndarray, angles_deg: np.ndarray, unknown: Unknown
    ) -> None:
        """Fill in the rows that lack echoes, each from those that it has. With too few, it stays unfitted."""
        patterns, which, counts = np.unique(
            unknown.clipped | unknown.blanked, return_inverse=True, return_counts=True, axis=0
        )
        for index in np.argsort(-counts)[:MOST_PATTERNS]:
            kept, rows = np.flatnonzero(~patterns[index]), unknown.rows[which == index]
            plan = replace(self._plan, protocol=self._plan.protocol.keep(kept.tolist()))
            if len(kept) < 3 or self._method.objection(plan):
                continue
            own = VoxelFit(plan, self._method).result(rows >= 0, decays[np.ix_(rows, kept)], angles_deg[rows]).voxels
            for name in own.keys() - {"fitted_decays"}:
                voxels[name][rows] = own[name]
            if "fitted_decays" in own:
                voxels["fitted_decays"][np.ix_(rows, kept)] = own["fitted_decays"]

    def _fit_chunk(
        self, decays: np.ndarray, angles_deg: np.ndarray, noise: np.ndarray, denoised: "Denoised | None", rows: slice
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        measured, peak = self._prepared(decays)
        bad_rows = np.flatnonzero(np.isnan(peak))
        if denoised is None:
            given = Decays.as_measured(measured, peak, angles_deg, noise)
        else:
            signal, scale = self._prepared(denoised.signal(rows))
            scale = np.where(np.isnan(scale), peak, scale)
            kept, left = denoised.noise_kept[rows], denoised.noise_left[rows]
            given = Decays(signal, scale, angles_deg, (noise / scale).astype(np.float32), kept, left)
            measured *= np.nan_to_num(peak / scale, nan=1)[:, None]

        outputs = self._estimator(self._without_repeats(given) if self._has_repeats else given)
        if self._plan.settings.method == "network" and "mwf_low" in outputs:
            outputs |= self._spectrum.named_interval(outputs.pop("mwf_low"), outputs.pop("mwf_high"))
        outputs |= self._spectrum.maps(outputs["distribution"])
        residual = self._assess(outputs, given, measured)
        for name, values in outputs.items():
            if OUTPUTS[name].unit == "signal units":
                outputs[name] = values = values * (given.scale if values.ndim == 1 else given.scale[:, None])
            if len(bad_rows):
                values[bad_rows] = Flag.NOT_FINITE.value if name == "flags" else np.nan
        return outputs, residual

    def _without_repeats(self, given: Decays) -> Decays:
        counts = np.diff(self._distinct, append=self._plan.protocol.echoes).astype(np.float32)
        return replace(given, signal=np.add.reduceat(given.signal, self._distinct, axis=1) / counts)

    def _prepared(self, decays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _scaled(decays if self._per_gain is None else decays * self._per_gain)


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
