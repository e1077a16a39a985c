"""Classical regularised NNLS, with a flip angle for each voxel."""

import math
from functools import lru_cache

import numpy as np

from t2spectra.core.outputs import Flag
from t2spectra.core.protocol import Protocol
from t2spectra.core.settings import Settings
from t2spectra.estimators.base import Decays
from t2spectra.physics.dictionary import cubic_weights, dictionary
from t2spectra.physics.magnitude import magnitude_variance
from t2spectra.physics.slice_profile import TYPICAL_WIDTH, SliceProfile
from t2spectra.solvers.regularised import RegularisedSolver, Solutions
from t2spectra.solvers.rules import Rule
from t2spectra.solvers.search import MatrixSearch

NODES_DEG = np.arange(-1.0, 182.0)  # 0 to 180, with the margin that a cubic needs
SEARCH_STEP_DEG = 2
SEARCH_BINS = 128  # more tell nothing new about the angle
ANGLE_DECIMALS = 1  # far finer than a voxel can tell, while many voxels share each matrix
FLOOR_ECHOES = 8  # about how many are sampled to see how much of a decay lies near the noise floor


class NnlsEstimator:
    chunk_size = 2048

    def __init__(self, protocol: Protocol, settings: Settings) -> None:
        self._settings = settings
        self.t2_ms = np.geomspace(settings.t2_min_ms, settings.t2_max_ms, settings.t2_bins)
        self.identity = {"name": "nnls", "t1_ms": settings.t1_ms}
        profile = SliceProfile(settings.refocusing_width or TYPICAL_WIDTH) if settings.slice_profile == "2d" else None
        self._selectivity = 1 / profile.refocusing_width if profile else 0.0
        below_lowest = math.ceil((180 - settings.min_angle_deg) / SEARCH_STEP_DEG) + 1
        self._searched_deg = range(180 - SEARCH_STEP_DEG * below_lowest, 181, SEARCH_STEP_DEG)
        self._searched_bins = slice(None, None, math.ceil(settings.t2_bins / SEARCH_BINS))
        self._solver, self._search = _solvers(
            protocol,
            tuple(self.t2_ms),
            profile,
            settings.t1_ms,
            settings.later_angle_deg,
            settings.penalty,
            self._searched_deg,
            self._searched_bins.step,
        )

    def __call__(self, decays: Decays) -> dict[str, np.ndarray]:
        signals = decays.signal.astype(float)
        angles_deg, start = self._angles(signals, decays.flip_angle_deg)
        first, blend = cubic_weights(np.minimum(angles_deg, 180 - 1e-9) - NODES_DEG[0])
        echoes, noise_known = signals.shape[1], ~np.isnan(decays.noise)
        dimensions = echoes - np.isnan(decays.flip_angle_deg)  # a fitted angle uses one up

        def solve(rule: Rule, values: float | np.ndarray = 0.0) -> Solutions:
            return self._solver.solve(signals, first, blend, rule, values, start)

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
        means, noise = fitted[:, stride // 2 :: stride], scatter
        for _ in range(3):
            noise = scatter / np.sqrt(magnitude_variance(means / noise[:, None], self._settings.coils or 1).mean(1))
        return np.where(signals.min(1) < 0, scatter, noise)


@lru_cache(maxsize=2)
def _solvers(
    protocol: Protocol,
    t2_ms: tuple[float, ...],
    profile: SliceProfile | None,
    t1_ms: float,
    later_angle_deg: float,
    penalty: str,
    searched_deg: range,
    bin_step: int,
) -> tuple[RegularisedSolver, MatrixSearch]:
    matrices = dictionary(protocol, t2_ms, np.abs(NODES_DEG), profile, t1_ms, later_angle_deg).swapaxes(1, 2)
    searched = matrices[np.isin(NODES_DEG, searched_deg), :, ::bin_step]
    return RegularisedSolver(matrices, penalty_matrix(penalty, len(t2_ms))), MatrixSearch(searched)


def penalty_matrix(name: str, bins: int) -> np.ndarray:
    """L in |L x|². The Laplacian has free ends, so neither it nor the difference charges for a flat spectrum."""
    difference = np.diff(np.eye(bins), axis=0)
    return {"identity": np.eye(bins), "difference": difference, "laplacian": difference.T @ difference}[name]


def _scatter(solutions: Solutions, dimensions: np.ndarray) -> np.ndarray:
    """The echoes' standard deviation about the truth. Each positive bin uses up one dimension of the noise."""
    freedom = np.maximum(dimensions - solutions.least_count, 1)
    return np.sqrt(solutions.least_misfit / (freedom - 0.5))  # the half undoes the bias of the square root
