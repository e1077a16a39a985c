"""Classical regularised NNLS, with a flip angle for each voxel."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from t2spectra.core.outputs import Flag
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics
from t2spectra.core.settings import FREE_WATER_CUTOFF_MS, MYELIN_CUTOFF_MS
from t2spectra.estimators.base import Decays
from t2spectra.physics.dictionary import cubic_weights, dictionary
from t2spectra.physics.exponentials import Compression, exponentials
from t2spectra.physics.forward import table_reach_deg
from t2spectra.physics.magnitude import channel_noise, without_floor
from t2spectra.solvers.regularised import RegularisedSolver, Solutions
from t2spectra.solvers.rules import Rule
from t2spectra.solvers.search import MatrixSearch

SEARCH_STEP_DEG = 2
SEARCH_BINS = 128  # more tell nothing new about the angle
ANGLE_DECIMALS = 1  # far finer than a voxel can tell, while many voxels share each matrix
MANY_ECHOES = 32  # with fewer, the dips of the GCV score differ too much to take the nearest
FLOOR_ECHOES = 8  # about how many are sampled to see how much of a decay lies near the noise floor


class Nnls:
    cutoffs_ms = MYELIN_CUTOFF_MS, FREE_WATER_CUTOFF_MS
    takes_time_scale = True

    def settle(self, plan: Plan) -> Plan:
        """Unless it is asked to calibrate, or the scan is a 2-D brain with its physics open, this is DECAES's fit."""
        plan = replace(plan, t1_ms=plan.settings.t1_ms).settle("default", spatial=False)
        is_stated = not (plan.is_open("t1_ms") and plan.is_open("later_angle_deg"))
        if plan.settings.slice_profile != "2d" or is_stated or not plan.tissue.is_brain:
            plan = plan.settle("default", calibration="none")
        return plan

    def objection(self, plan: Plan) -> None:
        return None

    def estimator(self, plan: Plan) -> "NnlsEstimator":
        return NnlsEstimator(plan)


class NnlsEstimator:
    has_rough_pulses = False

    def __init__(self, plan: Plan) -> None:
        self._settings, self._noise, physics = plan.settings, plan.noise, plan.physics
        settings = plan.settings
        self.chunk_size = min(6144, 2**21 // plan.protocol.echoes, 2**25 // settings.t2_bins**2)
        self.t2_ms = np.geomspace(settings.t2_min_ms, settings.t2_max_ms, settings.t2_bins)
        self.identity = {"name": "nnls", "t1_ms": plan.t1_ms}
        self.angle_range_deg = 0.0, table_reach_deg(physics.pulses)
        self._selectivity = physics.pulses.selectivity
        self._removes_floor = bool(plan.applied) or plan.origins.get("coils") == "given"
        self._compression, self._is_exponential = None, bool(plan.protocol.irregular_times_ms)
        if self._is_exponential:
            trains = exponentials(plan.protocol.echo_times_ms, self.t2_ms)
            if plan.protocol.is_long:
                self._compression = Compression(trains)
                trains = self._compression.trains
            alike = np.stack([trains.T] * 4)  # a cubic blends four
            self._solver = RegularisedSolver(alike, penalty_matrix(settings.penalty, settings.t2_bins))
            return
        highest = int(physics.pulses.highest_angle_deg) if plan.applied else 180
        below_lowest = math.ceil((180 - settings.min_angle_deg) / SEARCH_STEP_DEG) + 1
        self._searched_deg = range(180 - SEARCH_STEP_DEG * below_lowest, highest + 1, SEARCH_STEP_DEG)
        self._searched_bins = slice(None, None, math.ceil(settings.t2_bins / SEARCH_BINS))
        self._solver, self._search = _solvers(
            plan.protocol, tuple(self.t2_ms), physics, settings.penalty, self._searched_deg, self._searched_bins.step
        )

    def __call__(self, decays: Decays) -> dict[str, np.ndarray]:
        signals = decays.signal.astype(float)
        if self._removes_floor and self._noise.coils > 1 and np.isnan(decays.noise_kept).all():
            signals = without_floor(signals, np.nan_to_num(decays.noise) * self._noise.thermal_share, self._noise.coils)
        angles_deg, start = self._angles(signals, decays.flip_angle_deg)
        first, blend = cubic_weights(np.minimum(angles_deg, self.angle_range_deg[1] - 1e-9) + 1)
        echoes, noise_known = signals.shape[1], ~np.isnan(decays.noise)
        dimensions = echoes - np.isnan(decays.flip_angle_deg)  # a fitted angle uses one up

        def solve(rule: Rule, values: float | np.ndarray = 0.0) -> Solutions:
            if self._compression:
                return self._solve_compressed(self._compression, signals, blend, rule, values)
            return self._solver.solve(signals, first * (not self._is_exponential), blend, rule, values, start)

        match self._settings.regularization:
            case "none" | "fixed":
                solutions = solve(Rule.FIXED, self._settings.weight or 0.0)
            case "chi2":
                solutions = solve(Rule.GROWTH, self._settings.chi2_factor)
            case "discrepancy":
                variance = decays.noise.astype(float) ** 2
                if not noise_known.all():
                    variance = np.where(noise_known, variance, _scatter(solve(Rule.FIXED), dimensions) ** 2)
                solutions = solve(Rule.MISFIT, np.fmin(decays.noise_kept, echoes) * variance)
            case "gcv" if echoes >= MANY_ECHOES and not self._is_exponential:
                solutions = solve(Rule.GCV_DOWNHILL)
            case name:
                solutions = solve(Rule[name.upper()])

        noise = self._channel_noise(_scatter(solutions, dimensions), solutions.fitted, signals)
        noise[solutions.least_count >= dimensions] = np.nan  # a few echoes were fitted exactly, noise and all
        total = solutions.x.sum(1, keepdims=True)
        outputs = {
            "distribution": solutions.x / np.where(total > 0, total, np.nan),
            "flip_angle_deg": angles_deg,
            "slice_selectivity": np.full(len(signals), self._selectivity),
            "noise": np.where(noise_known, decays.noise, noise),
            "regularization_weight": solutions.weight,
            "residual": np.linalg.norm(signals - solutions.fitted, axis=1),
        }
        flags = ~solutions.converged * np.uint8(Flag.NOT_CONVERGED) | (total[:, 0] == 0) * np.uint8(Flag.TOO_NOISY)
        return {name: values.astype(np.float32) for name, values in outputs.items()} | {"flags": flags}

    def _solve_compressed(
        self, compression: Compression, signals: np.ndarray, blend: np.ndarray, rule: Rule, values: float | np.ndarray
    ) -> Solutions:
        few = compression(signals)
        rest = few[:, -1] ** 2
        if rule == Rule.GCV:  # it counts the values, so the last must be as large as one of those that it stands for
            few[:, -1] /= math.sqrt(signals.shape[1] - few.shape[1] + 1)
        found = self._solver.solve(few, np.zeros(len(few), np.intp), blend, rule, values)
        least_misfit = found.least_misfit + rest - few[:, -1] ** 2
        return found._replace(fitted=compression.echoes(found.fitted), least_misfit=least_misfit)

    def _angles(self, signals: np.ndarray, given_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The given angles, with those that fit best in place of NaN; and the spectra that were found on the way."""
        angles_deg, spectra = given_deg.astype(float), np.zeros((len(signals), len(self.t2_ms)))
        if (unknown := np.isnan(angles_deg)).any():
            positions, spectra[unknown, self._searched_bins] = self._search.locate(signals[unknown])
            found_deg = np.round(self._searched_deg.start + SEARCH_STEP_DEG * positions, ANGLE_DECIMALS)
            angles_deg[unknown] = np.maximum(found_deg, self._settings.min_angle_deg)
        return angles_deg, spectra

    def _channel_noise(self, scatter: np.ndarray, fitted: np.ndarray, signals: np.ndarray) -> np.ndarray:
        """Magnitudes scatter less than the noise near its floor. A decay with a negative echo is no magnitude."""
        stride = max(signals.shape[1] // FLOOR_ECHOES, 1)
        noise = channel_noise(scatter, fitted[:, stride // 2 :: stride], self._noise.coils)
        return np.where(signals.min(1) < 0, scatter, noise)


@lru_cache(maxsize=2)
def _solvers(
    protocol: Protocol,
    t2_ms: tuple[float, ...],
    physics: Physics,
    penalty: str,
    searched_deg: range,
    bin_step: int,
) -> tuple[RegularisedSolver, MatrixSearch]:
    nodes_deg = np.arange(-1.0, table_reach_deg(physics.pulses) + 2)  # with the margin that a cubic needs
    matrices = dictionary(protocol, t2_ms, np.abs(nodes_deg), physics).swapaxes(1, 2)
    searched = matrices[np.isin(nodes_deg, searched_deg), :, ::bin_step]
    return RegularisedSolver(matrices, penalty_matrix(penalty, len(t2_ms))), MatrixSearch(searched)


def penalty_matrix(name: str, bins: int) -> np.ndarray:
    """L in |L x|². The Laplacian has free ends, so neither it nor the difference charges for a flat spectrum."""
    difference = np.diff(np.eye(bins), axis=0)
    return {"identity": np.eye(bins), "difference": difference, "laplacian": difference.T @ difference}[name]


def _scatter(solutions: Solutions, dimensions: np.ndarray) -> np.ndarray:
    """The echoes' standard deviation about the truth. Each positive bin uses up one dimension of the noise."""
    freedom = np.maximum(dimensions - solutions.least_count, 1)
    return np.sqrt(solutions.least_misfit / (freedom - 0.5))  # the half undoes the bias of the square root
