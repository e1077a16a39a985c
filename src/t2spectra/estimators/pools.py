"""The posterior of two pools, each a log-normal peak with its own T1: its mode, and the curvature there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from t2spectra.core.calibration import Z_90
from t2spectra.core.plan import Plan
from t2spectra.core.pulses import TYPICAL_WIDTH, Physics
from t2spectra.core.settings import FREE_WATER_CUTOFF_MS, MYELIN_CUTOFF_MS
from t2spectra.estimators.base import Decays
from t2spectra.physics.forward import SELECTIVITIES, forward_model
from t2spectra.physics.magnitude import magnitude_variance, mean_magnitude, noise_floor

BINS = 80
LOWEST_ANGLE_DEG = 50.0
ANGLE_PRIOR_DEG = 165.0, 40.0  # the mean and the standard deviation
MODEL_ERROR = 5e-4  # of the largest echo: what the tables leave, however low the noise
PULSE_ERROR = 0.02  # of log T2: what the shapes of 2-D pulses leave open; benchmarks/tissues.py shows it as a bias
MOST_STEPS = 20
# A voxel's unknowns. Each pool has an amount, and the mean and the variance of its log T2.
AMOUNTS, CENTRE, VARIANCE, ANGLE, SELECTIVITY, UNKNOWNS = slice(0, 2), 2, 4, 6, 7, 8
_LONGEST_STEP = np.array([1, 1, 0.3, 0.3, 0.15, 0.15, 20, 0.4], np.float32)
_PROBES = 1.0, 0.05  # of the angle and of the selectivity


class Pools:
    cutoffs_ms = MYELIN_CUTOFF_MS, FREE_WATER_CUTOFF_MS
    takes_time_scale = False

    def settle(self, plan: Plan) -> Plan:
        """A scan's calibration rests on the brain's pools, so these find their own pulses unless it is asked for."""
        return replace(plan, t1_ms=plan.tissue.pools[0].t1_ms).settle("default", calibration="none")

    def objection(self, plan: Plan) -> str | None:
        if plan.protocol.is_long or len(plan.protocol.distinct) < 5:
            return f"Two pools are fitted to 5 to 256 echoes, not {len(plan.protocol.distinct)}. Give --tissue any."
        return None

    def estimator(self, plan: Plan) -> "PoolsEstimator":
        return PoolsEstimator(plan)


def pulse_error(plan: Plan) -> float:
    """The standard deviation of log T2 that all voxels share."""
    return 0 if plan.settings.slice_profile == "hard" else PULSE_ERROR


class Posterior(NamedTuple):
    """A row for each voxel."""

    mode: np.ndarray
    curvature: np.ndarray
    cost: np.ndarray  # minus twice the log of its height
    noise: np.ndarray

    @property
    def share(self) -> np.ndarray:
        """Of the second pool."""
        return np.asarray(self.mode[:, 1] / self.mode[:, AMOUNTS].sum(1).clip(1e-9))


class PoolsEstimator:
    chunk_size = 1024
    has_rough_pulses = False

    def __init__(self, plan: Plan, is_pure: bool = False) -> None:
        """`is_pure` is for voxels that are known to hold the second pool alone."""
        pools, pulses = plan.pools, plan.physics.pulses
        usual_ms = [pool.t2_ms for pool in plan.tissue.pools]
        self.t2_ms = np.geomspace(min(usual_ms) / 4, max(usual_ms) * 12, BINS)
        self.identity = {"name": "pools", "t1_ms": pools[0].t1_ms}
        self.angle_range_deg = LOWEST_ANGLE_DEG, pulses.highest_angle_deg
        self._plan, self._log_t2 = plan, np.log(self.t2_ms, dtype=np.float32)
        self._models = [forward_model(plan.protocol, tuple(self.t2_ms), Physics(pulses, pool.t1_ms)) for pool in pools]

        # Where nothing says what the pulses are, each decay has a slice profile of its own.
        self._is_selectivity_free = pulses.is_symmetric and plan.settings.slice_profile != "hard" and not plan.applied
        selectivity = pulses.selectivity, 1.0
        if self._is_selectivity_free:
            selectivity = (1 / TYPICAL_WIDTH, 0.2) if plan.settings.slice_profile == "2d" else (0.3, 0.5)
        self._narrowest = float(0.7 * (self._log_t2[1] - self._log_t2[0])) ** 2  # that the grid still moves smoothly
        narrow = np.full(BINS, self._narrowest, np.float32)
        self._lobes = [  # each spreads a bin over those of a pool's lobes
            np.mean([self._log_normal(self._log_t2 + side * pool.lobes, narrow)[0] for side in (-1, 1)], axis=0)
            if pool.lobes
            else None
            for pool in pools
        ]
        variances = [max(pool.width**2, self._narrowest) for pool in pools]
        is_measured = [pool.calibrate and bool(plan.measured and plan.measured.pure_voxels) for pool in pools]
        prior = [
            *[(0.0, 30.0)] * 2,
            *[(np.log(pool.t2_ms), pool.scatter) for pool in pools],
            *[(usual, usual * (0.1 if known else 1)) for usual, known in zip(variances, is_measured, strict=True)],
            ANGLE_PRIOR_DEG,
            selectivity,
        ]
        self._usual, self._scatter = np.array(prior, np.float32).T
        # In 2-D an angle above 180 degrees looks so like one below that real scans flip between them voxel by voxel.
        centres, angles = self._log_t2[[1, -2]], (LOWEST_ANGLE_DEG, 180)
        limits = [(0, np.inf), (0, np.inf), centres, centres, *[(self._narrowest, 1)] * 2, angles]
        self._lowest, self._highest = np.array([*limits, SELECTIVITIES[[0, -1]]], np.float32).T
        if is_pure:
            self._highest[0], self._scatter[VARIANCE + 1] = 0, 1

    def __call__(self, decays: Decays) -> dict[str, np.ndarray]:
        found = self.posterior(decays)
        mode, share = found.mode, found.share
        covariance = np.linalg.inv(found.curvature)
        slopes = np.c_[-share, 1 - share] / mode[:, AMOUNTS].sum(1, keepdims=True).clip(1e-9)
        margin = Z_90 * np.sqrt(np.einsum("vi,vij,vj->v", slopes, covariance[:, AMOUNTS, AMOUNTS], slopes))
        shared = pulse_error(self._plan)
        first, second = (self._spectrum(pool, self._peak(mode, pool)[0]) for pool in range(2))
        outputs = {
            "distribution": first + share[:, None] * (second - first),
            "flip_angle_deg": mode[:, ANGLE],
            "slice_selectivity": mode[:, SELECTIVITY],
            "noise": np.where(np.isnan(decays.noise), found.noise, decays.noise),
        }
        for pool, (window, own) in enumerate(zip(self._plan.tissue.windows, (1 - share, share), strict=True)):
            t2_ms, factor = (
                np.exp(mode[:, CENTRE + pool]),
                np.exp(Z_90 * np.sqrt(covariance[:, CENTRE + pool, CENTRE + pool] + shared**2)),
            )
            outputs |= {window.fraction: own, window.t2: t2_ms, window.width: np.sqrt(mode[:, VARIANCE + pool])}
            intervals = {
                window.fraction: ((own - margin).clip(0, 1), (own + margin).clip(0, 1)),
                window.t2: (t2_ms / factor, t2_ms * factor),
            }
            for name in intervals.keys() & {*self._plan.tissue.leads}:
                outputs[f"{name}_low"], outputs[f"{name}_high"] = intervals[name]
        return {name: values.astype(np.float32) for name, values in outputs.items()}

    def predict(self, outputs: Mapping[str, np.ndarray], rows: np.ndarray | slice) -> np.ndarray:
        """The signed echoes of these rows of its outputs, for a proton density of 1."""
        pulses, total = (outputs["flip_angle_deg"][rows], outputs["slice_selectivity"][rows]), np.float32(0)
        for pool, window in enumerate(self._plan.tissue.windows):
            peak, _ = self._log_normal(np.log(outputs[window.t2][rows]), outputs[window.width][rows] ** 2)
            total = total + self._decays(pool, peak * outputs[window.fraction][rows, None], *pulses)
        return np.asarray(total)

    def _start(self, decays: Decays) -> np.ndarray:
        """The best of a coarse dictionary (voxels, unknowns)."""
        angles, shifts, shares = np.arange(65, 180, 10), np.arange(-2, 2.1, 0.5), np.arange(11) / 10
        angle, shift, share = (values.ravel() for values in np.meshgrid(angles, shifts, shares))
        atoms = np.tile(self._usual, (len(angle), 1))
        atoms[:, ANGLE], atoms[:, 0], atoms[:, 1] = angle, 1 - share, share
        atoms[:, CENTRE] += shift * self._scatter[CENTRE]
        atoms = atoms.clip(self._lowest, self._highest)
        pulses = atoms[:, ANGLE].copy(), atoms[:, SELECTIVITY].copy()
        trains = np.abs(sum(self._decays(k, self._peak(atoms, k)[0] * atoms[:, [k]], *pulses) for k in range(2)))
        lengths = np.linalg.norm(trains, axis=1).clip(1e-9)
        match = decays.signal @ (trains.T / lengths)
        best = match.argmax(1)
        start = atoms[best]
        start[:, AMOUNTS] *= (match.max(1).clip(1e-3) / lengths[best])[:, None]
        start[:, ANGLE] = np.where(np.isnan(decays.flip_angle_deg), start[:, ANGLE], decays.flip_angle_deg)
        return start

    def posterior(self, decays: Decays) -> Posterior:
        """Gauss-Newton steps. The noise follows the misfit down, which keeps the early steps near the prior."""
        (count, echoes), mode = decays.signal.shape, self._start(decays)
        found = Posterior(
            mode, np.empty((count, UNKNOWNS, UNKNOWNS)), np.empty(count), np.nan_to_num(decays.noise, nan=1e-6)
        )
        rows, last, pace = np.arange(count), np.zeros(mode.shape), np.ones(count)
        for _ in range(MOST_STEPS):
            own, here = decays.rows(rows), mode[rows]
            residual, slopes, scatter = self._residual(own, here, found.noise[rows])
            squares = np.square(residual).sum(1)
            found.noise[rows] = np.sqrt(squares / scatter / max(echoes - 4, 1)).clip(1e-6)
            # A misfit beyond the noise widens the posterior. Denoising leaves the noise along the pools' directions.
            variance = (np.fmax(found.noise[rows], own.noise) ** 2 + MODEL_ERROR**2) * scatter
            away, is_given = (here - self._usual) / self._scatter, np.isfinite(own.flip_angle_deg)
            slopes[is_given, ANGLE] = away[is_given, ANGLE] = 0
            slopes = slopes.astype(float)
            curvature = slopes @ slopes.swapaxes(1, 2) / variance[:, None, None] + np.diag(self._scatter**-2.0)
            uphill = (slopes @ residual[..., None])[..., 0] / variance[:, None] - away / self._scatter
            found.curvature[rows] = curvature
            found.cost[rows] = squares / variance + (echoes - 4) * np.log(variance) + np.square(away).sum(1)

            step = self._step(here, curvature, uphill)
            pace[rows] *= np.where((uphill * last[rows]).sum(1) < 0, 0.6, 1)  # it has gone past the top
            last[rows] = step = step * (pace[rows] / np.abs(step / _LONGEST_STEP).max(1).clip(1))[:, None]
            mode[rows] = (here + step).clip(self._lowest, self._highest)
            mode[rows[is_given], ANGLE] = here[is_given, ANGLE]
            if not len(rows := rows[(step * uphill).sum(1) > 0.02]):
                break
        return found

    def _step(self, here: np.ndarray, curvature: np.ndarray, uphill: np.ndarray) -> np.ndarray:
        """Newton's, with each unknown held that is at a limit and would pass it."""
        held, step, rows = np.zeros(here.shape, bool), uphill.copy(), np.arange(len(here))
        for again in (False, True):
            passing = (here <= self._lowest) & (step < 0) | (here >= self._highest) & (step > 0)
            rows = np.flatnonzero((passing & ~held).any(1)) if again else rows
            held |= passing
            stiff = curvature[rows] * (1 + 1e9 * held[rows, :, None] * np.eye(UNKNOWNS))
            step[rows] = np.linalg.solve(stiff, uphill[rows, :, None])[..., 0]
        return np.where(held, 0, step)

    def _residual(self, decays: Decays, mode: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
        """Measured minus expected magnitudes; the latter's slopes (voxels, unknowns, echoes); and their variance
        over the noise's."""
        pulses = mode[:, ANGLE].copy(), mode[:, SELECTIVITY].copy()
        slopes, signal = (
            np.zeros((len(mode), UNKNOWNS, decays.signal.shape[1]), np.float32),
            np.zeros_like(decays.signal),
        )
        for pool in range(2):
            (peak, offsets), amount = self._peak(mode, pool), mode[:, [pool]]
            slopes[:, pool] = train = self._decays(pool, peak, *pulses)
            signal += amount * train
            for unknown, score in ((CENTRE + pool, offsets), (VARIANCE + pool, offsets**2 / 2)):
                change = peak * (score - (peak * score).sum(1, keepdims=True))
                slopes[:, unknown] = amount * self._decays(pool, change, *pulses)
            for axis in range(1 + self._is_selectivity_free):
                size = np.float32(_PROBES[axis])
                probe = np.where(pulses[axis] + size > self._highest[ANGLE + axis], -size, size)
                moved = [values + probe * (axis == k) for k, values in enumerate(pulses)]
                slopes[:, ANGLE + axis] += amount * (self._decays(pool, peak, *moved) - train) / probe[:, None]
        coils = self._plan.noise.coils
        if not coils or np.isfinite(decays.noise_kept).any():  # denoised decays have no floor
            return decays.signal - np.abs(signal), slopes * np.sign(signal)[:, None], np.ones(len(signal))
        level = np.where(np.isnan(decays.noise), noise, decays.noise * self._plan.noise.thermal_share)[:, None] + 1e-9
        expected = mean_magnitude(signal / level, coils)
        slopes *= (signal / np.hypot(signal, noise_floor(coils) * level))[:, None]
        return decays.signal - level * expected, slopes, magnitude_variance(expected[:, ::3], coils).mean(1)

    def _spectrum(self, pool: int, peak: np.ndarray) -> np.ndarray:
        return peak if (lobes := self._lobes[pool]) is None else peak @ lobes

    def _decays(self, pool: int, peak: np.ndarray, *pulses: np.ndarray) -> np.ndarray:
        return self._models[pool].decays(self._spectrum(pool, peak), *pulses)

    def _peak(self, mode: np.ndarray, pool: int) -> tuple[np.ndarray, np.ndarray]:
        return self._log_normal(mode[:, CENTRE + pool], mode[:, VARIANCE + pool])

    def _log_normal(self, centre: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each voxel's peak on the grid, and each bin's distance from its centre over the variance."""
        distance = self._log_t2 - centre[:, None]
        offsets = distance / variance[:, None]
        peak = np.exp(np.maximum(-distance * offsets / 2, -30))
        return peak / peak.sum(1, keepdims=True), offsets
