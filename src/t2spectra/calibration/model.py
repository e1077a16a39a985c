"""The decays of all clusters, as a function of what they share.

Each cluster has its own flip angle and its own non-negative amounts of a few pools, which are solved for and projected
out. What remains is a small least-squares problem in the shared values: those of `Shared`, then each echo's log gain.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from t2spectra.calibration.angles import ABOUT_DOME_DEG, ANGLES_DEG, STEP_DEG, Dome, best_angles, best_dome, evened
from t2spectra.calibration.clusters import Clusters
from t2spectra.calibration.trains import LONGEST_FLUID_MS, T2_STEP, Trains, mixing
from t2spectra.core.calibration import MYELIN_SCATTER
from t2spectra.core.pulses import Physics, Pulses, SincPulses
from t2spectra.solvers.quadratic import nonnegative_amounts
from t2spectra.solvers.spans import ridge_spans

LONGEST_TISSUE_MS = 220.0
# Pools about a cluster's main peak, and about the scan's myelin: their distance in log T2, and their usual amount.
MAIN_POOLS = {-0.6: 0.01, -0.4: 0.15, -0.22: 1, -0.08: 1, 0: 1, 0.08: 1, 0.22: 1, 0.4: 1, 0.65: 1}
LONG_POOLS = 7
LACK = 0.01  # how far below zero noise and ringing take a cluster's myelin or fluid
FIRST_STRAY = 2.0
ROUGH_ERROR = 0.004  # of an echo, before anything is known
# A cluster's amounts: myelin, a lack of it and its shift up in T2; the main peak; last, its angle up, down and spread.
MYELIN, MYELIN_LACK, MYELIN_SHIFT, MAIN, ANGLE_UP, ANGLE_DOWN = 0, 1, 2, slice(4, 4 + len(MAIN_POOLS)), -3, -2
STRAYS = np.r_[0, np.geomspace(2e-4, 0.2, 40)]


class Shared(IntEnum):
    """All are logarithms, but for the ratio and the floor."""

    T1 = 0
    FLUID_T1 = 1
    LATER_RATIO = 2
    WIDTH = 3
    EXCITATION = 4
    REFOCUSING = 5
    MYELIN_T2 = 6
    FLOOR = 7  # the share by which the noise floor was misjudged


GAINS = len(Shared)


def physics_of(values: np.ndarray, two_d: bool) -> Physics:
    t1_ms, fluid_t1_ms, _, *shapes = np.exp(values[: Shared.MYELIN_T2]).tolist()
    return Physics(
        Pulses(SincPulses(*shapes) if two_d else None, float(values[Shared.LATER_RATIO])), t1_ms, fluid_t1_ms
    )


@dataclass(frozen=True)
class Tissues:
    """What each cluster has of its own."""

    angle_deg: np.ndarray
    main: np.ndarray  # log T2 of the main peak
    share: np.ndarray  # of the water, in that peak and myelin
    myelin: np.ndarray  # as a share of the water
    stray: np.ndarray  # how far its echoes stray from any fit beyond their noise, as a share of each


@dataclass(frozen=True)
class Linearised:
    """After a step in the shared values, the log likelihood is up by `slope @ step - step @ curvature @ step / 2`."""

    tissues: Tissues
    dome: Dome
    likelihood: float  # as a logarithm
    residual: np.ndarray  # (clusters, echoes)
    scores: np.ndarray  # the same, in standard deviations
    slope: np.ndarray
    curvature: np.ndarray
    myelin_slopes: np.ndarray  # (clusters, shared values)


class Problem:
    def __init__(self, clusters: Clusters, trains: Trains, two_d: bool) -> None:
        self.clusters, self.two_d, self._trains = clusters, two_d, trains
        self.echoes = clusters.decays.shape[1]

    def start(self, values: np.ndarray) -> Tissues:
        """Each cluster's best angle and main peak, whatever its tissue."""
        physics, log_t2, count = physics_of(values, self.two_d), self._trains.log_t2, len(self.clusters)
        matrices = np.tensordot(mixing(ANGLES_DEG, physics), self._trains.table(physics), 1).astype(float)
        decays = self.clusters.decays * np.exp(-values[GAINS:])
        vectors, sizes, _ = np.linalg.svd(matrices[:, 4::2].swapaxes(1, 2), full_matrices=False)
        costs = -np.square(decays @ ridge_spans(vectors, sizes, 0.02)).sum(2).T / ROUGH_ERROR**2
        costs = evened(costs)
        expected = best_dome(costs, self.clusters.outwards).at(self.clusters.outwards)
        best = (costs + ((ANGLES_DEG - expected[:, None]) / ABOUT_DOME_DEG) ** 2).argmin(1)
        spectra = nonnegative_amounts(matrices[best], decays)
        # A peak is judged by what it adds to the second echo, or a huge one that is over by then would win.
        seen = spectra * matrices[best, :, 1] * (log_t2 < np.log(LONGEST_TISSUE_MS)) + 1e-3 * (abs(log_t2 - 4.4) < 0.2)
        near = np.abs(log_t2 - log_t2[:, None]) < 1.5 * T2_STEP
        peak = seen * near[(seen @ near).argmax(1)]
        share = np.minimum(peak.sum(1) / decays[:, 1].clip(0.1), 1)
        return Tissues(ANGLES_DEG[best], peak @ log_t2 / peak.sum(1), share, 0.1 * share, np.full(count, 0.005))

    def linearise(self, values: np.ndarray, tissues: Tissues, is_rough: bool) -> Linearised:
        """While the values are `is_rough`, the shape of B1 alone picks the side of each ambiguous angle."""
        clusters, physics, gains = self.clusters, physics_of(values, self.two_d), np.exp(values[GAINS:])
        table, count = self._trains.table(physics), len(clusters)
        around = mixing((tissues.angle_deg + np.array([[0], [-1.5], [1.5]])).ravel(), physics)
        here, below, above = np.tensordot(around, table, 1).reshape(3, count, *table.shape[1:]) * gains
        pools, usual = self._pools(values[Shared.MYELIN_T2], tissues)

        # What motion, flow and ringing add grows with the signal, and is greatest in the first echo.
        exposed = np.abs(clusters.decays) * np.r_[FIRST_STRAY, np.ones(len(gains) - 1)]
        scale = 1 / np.hypot(clusters.error, tissues.stray[:, None] * exposed)
        target = (clusters.decays - values[Shared.FLOOR] * clusters.floor) * scale
        columns = pools @ here * scale[:, None]
        # A first solution tells how the decay changes with the angle, and with a spread of angles.
        rough = _solve(columns, usual, target)[:, None] @ pools
        turn, bend = rough @ (above - below) / 3, rough @ (above + below - 2 * here) / 4.5
        columns = np.concatenate([columns, np.concatenate([turn, -turn, bend], 1) * scale[:, None]], 1)
        usual = np.c_[usual, np.tile([STEP_DEG, STEP_DEG, 30], (count, 1))]
        amounts = _solve(columns, usual, target)
        fitted = (amounts[:, None] @ columns)[:, 0]
        spectra = (amounts[:, None, :ANGLE_UP] @ pools)[:, 0]
        water, myelin = spectra.sum(1) + 1e-9, amounts[:, MYELIN] - amounts[:, MYELIN_LACK]

        slopes = np.zeros((count, len(values), len(gains)))
        slopes[:, GAINS:] = fitted[:, None] * np.eye(len(gains))
        slopes[:, :GAINS] = (
            self._slopes(values, tissues.angle_deg, around[:count], spectra, table) * (gains * scale)[:, None]
        )
        slopes[:, Shared.MYELIN_T2] = columns[:, MYELIN_SHIFT] * myelin[:, None]
        slopes[:, Shared.FLOOR] = clusters.floor * scale
        active = columns * (amounts > 0)[..., None]
        coupling = active @ slopes.swapaxes(1, 2)
        normal = active @ active.swapaxes(1, 2) + np.eye(usual.shape[1]) / usual[:, None] ** 2
        response = np.linalg.solve(normal, coupling)
        curvature = np.tensordot(slopes, slopes, ((0, 2), (0, 2))) - np.tensordot(coupling, response, ((0, 1), (0, 1)))

        residual, main = target - fitted, amounts[:, MAIN]
        shift = main @ np.array(list(MAIN_POOLS)) / (main.sum(1) + 0.01)
        stepped_deg = tissues.angle_deg + (amounts[:, ANGLE_UP] - amounts[:, ANGLE_DOWN]).clip(-10, 10)
        costs = self._angle_costs(physics, table * gains, np.stack([spectra, pools[:, MYELIN]], 1), scale, target)
        costs = evened(costs) if is_rough else costs
        dome = best_dome(costs, clusters.outwards)
        best_deg = best_angles(costs, dome.at(clusters.outwards), ABOUT_DOME_DEG)
        moved = Tissues(
            np.where(np.abs(best_deg - stepped_deg) > 2 * STEP_DEG, best_deg, stepped_deg),
            (tissues.main + shift).clip(self._trains.log_t2[3], np.log(LONGEST_TISSUE_MS)),
            ((main.sum(1) + myelin) / water).clip(0, 1),
            myelin / water,
            _stray(residual / scale, clusters.error, exposed),
        )
        return Linearised(
            moved,
            dome,
            likelihood=float(np.log(scale).sum() - (np.square(residual).sum() + np.square(amounts / usual).sum()) / 2),
            residual=residual / scale,
            scores=residual,
            slope=np.einsum("kpe,ke->p", slopes, residual),
            curvature=curvature,
            myelin_slopes=(response[:, MYELIN_LACK] - response[:, MYELIN]) / water[:, None],
        )

    def _angle_costs(
        self, physics: Physics, table: np.ndarray, pools: np.ndarray, scale: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        """Each cluster's chi-square at all angles, if its spectrum and myelin (`pools`) may change a little."""
        others = np.tensordot(mixing(ANGLES_DEG, physics), table.astype(np.float32), 1)
        tilted = pools[:, :1] * ((self._trains.log_t2 - 4.5) / 2) ** np.arange(3)[:, None]
        pools = np.concatenate([tilted, pools[:, 1:]], 1, dtype=np.float32)
        columns = np.tensordot(pools, others, (2, 1)).swapaxes(1, 2) * scale[:, None, None]
        seen = columns @ target[:, None, :, None]
        normal = columns @ columns.mT + np.diag([1e-6, 10, 10, 10])
        return np.asarray(-(seen * np.linalg.solve(normal, seen)).sum((2, 3)))

    def _pools(self, myelin: float, tissues: Tissues) -> tuple[np.ndarray, np.ndarray]:
        """Myelin, a lack of it, its shift up and down in T2, the main peak, long pools and a lack of fluid.

        With them come their usual amounts.
        """
        count = len(self.clusters)
        long = np.linspace(tissues.main + 1, np.log(LONGEST_FLUID_MS), LONG_POOLS, axis=1)
        log_t2 = np.c_[tissues.main[:, None] + list(MAIN_POOLS), long]
        shorter, longer = self._trains.pools(myelin + np.array([-0.1, 0.1]))
        pool, shift = (longer + shorter) / 2, (longer - shorter) / 0.2
        # Tissue that strays from the model is real, and its myelin varies more.
        scatter = np.minimum(MYELIN_SCATTER + 100 * tissues.stray, 0.35) * (np.abs(tissues.myelin) + 0.01)
        usual = np.tile([0, LACK, 0, 0, *MAIN_POOLS.values()] + [1] * LONG_POOLS, (count, 1))
        usual[:, 0], usual[:, 2:4] = LACK + tissues.share**2, scatter[:, None]
        # Fluid has no trace of a short T2, which would stand in for the first echo's gain.
        usual[:, 4:] *= np.where(log_t2 < myelin + 1, np.minimum(LACK + tissues.share**3, 1)[:, None], 1)
        myelins, others = np.tile([pool, -pool, shift, -shift], (count, 1, 1)), self._trains.pools(log_t2)
        return np.concatenate([myelins, others, -others[:, -2:-1]], 1), np.c_[usual, np.full(count, LACK)]

    def _slopes(
        self, values: np.ndarray, angles_deg: np.ndarray, weights: np.ndarray, spectra: np.ndarray, table: np.ndarray
    ) -> np.ndarray:
        """How each cluster's decay changes with the physics: (clusters, `Shared`, echoes)."""
        slopes, step = np.zeros((len(spectra), GAINS, table.shape[-1])), -0.004
        spectra = spectra.astype(np.float32)
        by_node = np.tensordot(spectra, table, (1, 1))
        for name in list(Shared)[: Shared.MYELIN_T2 if self.two_d else Shared.WIDTH]:
            moved = physics_of(values + step * (np.arange(len(values)) == name), self.two_d)
            if name < Shared.LATER_RATIO:
                change = spectra[:, None] @ np.tensordot(weights, self._trains.table(moved) - table, 1)
            else:
                change = (mixing(angles_deg, moved) - weights)[:, None] @ by_node
            slopes[:, name] = change[:, 0] / step
        return slopes


def _stray(residual: np.ndarray, error: np.ndarray, exposed: np.ndarray) -> np.ndarray:
    """The likeliest of `STRAYS`. A fit takes up much of what is in the early echoes, hence the factor."""
    variance = error[..., None] ** 2 + (exposed[..., None] * STRAYS) ** 2
    return np.asarray(1.4 * STRAYS[(residual[..., None] ** 2 / variance + np.log(variance)).sum(1).argmin(1)])


def _solve(columns: np.ndarray, usual: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each cluster's most probable amounts, if they are half-normal with these scales."""
    return usual * nonnegative_amounts(columns * usual[..., None], target, ridge=1)
