"""The most probable physics of a set of clusters, by Gauss-Newton steps from a few starts.

docs/calibration.md gives the reason for each prior; `benchmarks/scanners.py` measures what they achieve.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from t2spectra.calibration.model import GAINS, Linearised, Problem, Shared, Tissues

TIME_BANDWIDTH = 3.5  # of a usual pulse
# For each of `Shared`: its usual value, its scatter between scanners, its limits, and the longest step.
PRIORS = np.array([
    (np.log(400), 0.8, np.log(125), np.log(4000), 0.6),
    (np.log(3000), 0.6, np.log(900), np.log(5000), 1.0),
    (1.0, 1.0, 0.6, 1.0, 0.06),
    (np.log(1.5), 0.45, np.log(0.85), np.log(5), 0.3),
    (np.log(TIME_BANDWIDTH), 0.45, np.log(1.2), np.log(12), 0.4),
    (np.log(TIME_BANDWIDTH), 0.45, np.log(1.2), np.log(12), 0.4),
    (np.log(15), 0.25, np.log(10), np.log(30), 0.25),
    (0.0, 0.05, -0.5, 3.0, 0.5),
])  # fmt: skip
LEVELS = [0, 2, 3]  # the columns that are values: the usual one and the limits
JITTER = 3e-4, 4e-3  # the least and most scatter of the later echoes' gains
FAULT_GAIN, FAULT_SCORE = 0.015, 5.0  # an echo that is this far off, and this many times the jitter, is faulty
SECOND, THIRD = GAINS + 1, GAINS + 2
BRIGHT, DIM, EVIDENCE_FOR_FAULT = 0.12, -0.06, 3.0  # log gains to start at, and a log ratio
EVEN_RATIO = 0.98  # nearer to 1 than any sequence is set, or than a scan can tell from a short T1
NOTABLE_STRAY, MOST_TEMPERING = 1e-3, 8.0
# The later ratio, the refocusing width and the first echo's gain. In 2-D they trade against each other.
STARTS = {
    False: [(0.995, 1.5, 1.0), (0.9, 1.5, 1.0), (0.8, 1.5, 1.0)],
    True: [(0.99, 1.3, 1.0), (0.88, 1.3, 1.04), (0.88, 2.6, 1.0), (0.99, 2.2, 1.0), (0.88, 1.3, 1.14)],
}
ROUGH_STEPS, SCOUTING_STEPS, FREE_STEPS, MOST_STEPS = 2, 3, 6, 14
SHAPES, DAMPING = (Shared.WIDTH, Shared.EXCITATION, Shared.REFOCUSING), 1.3


class Belief(NamedTuple):
    """A figure that is `usual` by this chance, and else about `other`. Each is a centre and a standard deviation."""

    now: float
    slope: np.ndarray
    chance: float
    usual: tuple[float, float]
    other: tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    values: np.ndarray  # `Shared`, then each echo's log gain
    covariance: np.ndarray
    last: Linearised
    faulty: np.ndarray  # for each of the values
    jitter: float
    stray: float
    weight: float  # of the likelihood
    favour: float  # the rest of the log evidence
    is_settled: bool

    @property
    def nears_180(self) -> bool:
        """Whether some clusters' angles do, as they do in most scans with hard pulses."""
        return bool(np.percentile(self.last.tissues.angle_deg, 95) > 168)


def search(problem: Problem, time_scale: float = 1.0, held: dict[int, float] | None = None) -> Estimate:
    """`held` gives some of the values. `time_scale` is that of the tissue's T2, which myelin's is taken to share."""
    held = held or {}
    priors = np.r_[PRIORS, np.tile([0, 1, -4, 4, np.inf], (problem.echoes, 1))]
    priors[Shared.MYELIN_T2, LEVELS] += np.log(time_scale)
    for index, value in held.items():
        priors[index, LEVELS] = value
    starts = STARTS[problem.two_d][: 1 if GAINS in held else None]
    found = _from_starts(problem, priors, starts, np.zeros(len(priors), bool))
    rivals = [found]
    for place, gain in _suspects(found, problem.two_d):
        suspecting, faulty = priors.copy(), found.faulty | (np.arange(len(priors)) == place)
        suspecting[place, 0] = gain
        if (rival := _from_starts(problem, suspecting, starts[:1], faulty)).faulty[place]:
            rivals.append(rival)
    found = rivals[int((log_evidence(rivals) - EVIDENCE_FOR_FAULT * (np.arange(len(rivals)) > 0)).argmax())]
    if found.faulty.any():  # they may have misled the choice of a start
        priors[found.faulty, 0] = found.values[found.faulty]
        found = _from_starts(problem, priors, starts, found.faulty)
    return replace(found, faulty=found.faulty & (np.abs(found.values) > FAULT_GAIN))


def _suspects(found: Estimate, two_d: bool) -> list[tuple[int, float]]:
    """A faulty early echo passes for another flip angle and other myelin, and no step leads out of that."""
    suspects = [(place, DIM) for place in (SECOND, THIRD) if found.values[place] < -found.jitter]
    suspects += [(SECOND, BRIGHT)] * (two_d or not found.nears_180)
    return [(place, gain) for place, gain in suspects if found.stray > NOTABLE_STRAY and not found.faulty[place]]


def _from_starts(
    problem: Problem, priors: np.ndarray, starts: list[tuple[float, float, float]], faulty: np.ndarray
) -> Estimate:
    scouts = []
    for ratio, width, gain in starts:
        values = priors[:, 0].copy()
        values[[Shared.LATER_RATIO, Shared.WIDTH, GAINS]] = ratio, np.log(width), np.log(gain)
        values = values.clip(*priors.T[2:4])
        estimate = _step(problem, priors, values, problem.start(values), faulty, JITTER[1], 0)
        scouts.append(_steps(problem, priors, estimate, range(1, SCOUTING_STEPS)))
        if not problem.two_d and scouts[0].stray < NOTABLE_STRAY and scouts[0].values[Shared.LATER_RATIO] > EVEN_RATIO:
            break  # even pulses explain it all
    return _steps(problem, priors, scouts[int(log_evidence(scouts).argmax())], range(SCOUTING_STEPS, MOST_STEPS))


def log_evidence(rivals: list[Estimate]) -> np.ndarray:
    weight = max(rival.weight for rival in rivals)
    return np.array([weight * rival.last.likelihood + rival.favour for rival in rivals])


def _steps(problem: Problem, priors: np.ndarray, found: Estimate, steps: range) -> Estimate:
    for step in steps:
        found = _step(problem, priors, found.values, found.last.tissues, found.faulty, found.jitter, step)
        if found.is_settled and step > FREE_STEPS:
            break
    return found


def _step(
    problem: Problem,
    priors: np.ndarray,
    values: np.ndarray,
    tissues: Tissues,
    faulty: np.ndarray,
    jitter: float,
    step: int,
) -> Estimate:
    usual, scatter, low, high, longest = priors.T.copy()
    if step >= FREE_STEPS and values[Shared.LATER_RATIO] > EVEN_RATIO:
        low[Shared.LATER_RATIO] = high[Shared.LATER_RATIO]
        values = values.clip(low, high)
    later = np.arange(len(values)) > GAINS
    scatter[later & ~faulty], usual[later] = jitter, 0
    here = problem.linearise(values, tissues, step < ROUGH_STEPS)
    stray = float(np.median(np.repeat(here.tissues.stray, problem.clusters.voxels)))
    # Where the model misses, it misses alike in all clusters, which then count as fewer witnesses.
    weight = 1 / min(1 + (stray / NOTABLE_STRAY) ** 2, MOST_TEMPERING)
    slope = weight * here.slope - (values - usual) / scatter**2
    curvature = weight * here.curvature + np.diag(scatter**-2.0 + 1e12 * (low == high))

    beliefs = _beliefs(values, here, problem.clusters.voxels, jitter)
    change, covariance, gained = _posterior(curvature, slope, beliefs)
    # The pulses' shapes trade against each other along a curved valley, which ever shorter steps keep to.
    damping = (step >= SCOUTING_STEPS) * (DAMPING**step / longest) ** 2 * np.isin(range(len(values)), SHAPES)
    damping[((values <= low) & (change < 0)) | ((values >= high) & (change > 0))] = 1e12
    if step < FREE_STEPS:  # or the textbook would hold the search wherever it began
        beliefs[:2] = [belief._replace(chance=1e-30) for belief in beliefs[:2]]
    change = _posterior(curvature + np.diag(damping), slope, beliefs)[0]
    favour = gained - np.square((values - usual) / scatter).sum() / 2 - np.log(scatter).sum()
    is_settled = change @ curvature @ change < 1
    values = (values + change / max(1, np.abs(change / longest).max())).clip(low, high)

    told = (1 - covariance.diagonal() / scatter**2).clip(1e-6)  # how much of a gain is the data's, and not the prior's
    size = np.abs(values - usual) / np.sqrt(told)
    faulty = faulty & (np.abs(values - usual) > FAULT_GAIN)
    score = size / jitter * (later & ~faulty & (size / np.sqrt(told) > FAULT_GAIN))
    if step >= SCOUTING_STEPS and score.max() > FAULT_SCORE:
        faulty[score.argmax()], is_settled = True, False
    jitter = _jitter((values / np.sqrt(told))[later & ~faulty], stray)
    return Estimate(values, covariance, here, faulty, jitter, stray, weight, float(favour), bool(is_settled))


def _jitter(log_gains: np.ndarray, stray: float) -> float:
    """From their roughness: a smooth run of gains is a trade against the tissue, and no sign of the scanner."""
    rough = np.diff(log_gains[:16], 2) / np.sqrt(6)
    return float(np.clip(max(np.percentile(np.abs(np.r_[0, rough]), 68), stray / 2), *JITTER))


def _beliefs(values: np.ndarray, here: Linearised, voxels: np.ndarray, jitter: float) -> list[Belief]:
    """Half of all scanners are by the textbook, and most scans hold tissue with next to no myelin."""
    unit, tissues = np.eye(len(values)), here.tissues
    closely = max(0.002, 2 * jitter)
    beliefs = [
        Belief(values[GAINS], unit[GAINS], 0.5, (0, closely), (0.01, 0.08)),
        Belief(values[Shared.LATER_RATIO], unit[Shared.LATER_RATIO], 0.5, (1, closely), (0.9, 0.1)),
    ]
    mwf = tissues.myelin / tissues.share.clip(0.1)
    order = np.argsort(mwf)
    counted = (voxels * (tissues.share > 0.6) / np.hypot(tissues.stray, 0.003))[order].cumsum()
    if counted[-1]:
        lowest_quarter = np.diff(np.minimum(4 * counted / counted[-1], 1), prepend=0)
        # Cortex comes with fluid. A scan without any may well be white matter alone.
        has_fluid = np.average(tissues.share < 0.85, weights=voxels) > 0.04
        least = lowest_quarter @ mwf[order], lowest_quarter @ here.myelin_slopes[order]
        beliefs.append(Belief(*least, 0.98 if has_fluid else 0.5, (0.015, 0.012), (0.1, 0.15)))
    return beliefs


def _posterior(curvature: np.ndarray, slope: np.ndarray, beliefs: list[Belief]) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean step, its covariance and the log evidence that it gains, over every way that the beliefs can fall."""
    rows, now = np.array([belief.slope for belief in beliefs]), np.array([belief.now for belief in beliefs])
    covariance = np.linalg.inv(curvature)
    step, reach = covariance @ slope, covariance @ rows.T
    ways = product(*([(*one.usual, one.chance), (*one.other, 1 - one.chance)] for one in beliefs))
    centres, widths, chances = np.array(list(ways)).transpose(2, 0, 1)
    # Each way is a measurement of the believed figures, which updates the step as in a Kalman filter.
    precision = np.linalg.inv(rows @ reach + widths[:, None] ** 2 * np.eye(len(rows)))
    surprise = centres - now - rows @ step
    pulls = np.einsum("wab,wb->wa", precision, surprise)
    evidence = np.log(chances).sum(1) + (np.linalg.slogdet(precision)[1] - (pulls * surprise).sum(1)) / 2
    total = np.logaddexp.reduce(evidence)
    shares = np.exp(evidence - total)
    pull = shares @ pulls
    inner = (pulls - pull).T * shares @ (pulls - pull) - np.tensordot(shares, precision, 1)
    gained = total + (slope @ step - np.linalg.slogdet(curvature)[1]) / 2
    return step + reach @ pull, covariance + reach @ inner @ reach.T, float(gained)
