"""Rules that choose λ in |A x - b|² + λ |L x|². Each is shown a solution, and says which λ to solve for next."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from t2spectra.core.lanes import keep_loops_plain, subroutine
from t2spectra.solvers.cholesky import TINY

EXACT = 1e-13  # a misfit below this share of |b|² is rounding error
MISFIT_TOLERANCE = 1e-3  # of the growth that is asked for
FIRST_GUESS = 30.0  # λ |L x|² over that growth, for an x that has yet to be smoothed
GCV_GROWTH = 0.06  # of the misfit: about what GCV comes to, and so its first guess
GCV_TOLERANCE = 0.02  # of the ratio of two slopes; a wider one would stop on a shoulder of the score
LARGEST_JUMP = 4.0  # in log λ
STEEPEST = 4.0  # slope that a Newton step believes
MIN_STRENGTH = 1e-20  # of a first guess, which nearly empty columns would drive to zero
MAX_STRENGTH = 1e9  # beyond it, AᵀA drowns in the penalty's rounding error
LOG_STRENGTHS = (-16.0, 4.0)  # where the L-curve and GCV look
RESOLUTION = 0.1  # to which they narrow log λ, so that the weight is known to about 5%
GOLDEN = (3 - 5**0.5) / 2


class Rule(IntEnum):
    """Some rules take a value for each signal."""

    FIXED = 0  # the weight, √λ
    GROWTH = 1  # the factor by which the misfit is to exceed its least
    MISFIT = 2  # the misfit to reach
    LCURVE = 3
    GCV = 4
    GCV_DOWNHILL = 5  # the nearest dip of the score, which with many rows is seldom far above the deepest


class Point(NamedTuple):
    """What a rule sees of a solution."""

    strength: float  # λ
    misfit: float  # |A x - b|²
    roughness: float  # |L x|²
    decline: float  # minus half the derivative of the roughness by λ


class Goal(NamedTuple):
    rule: int
    value: float
    least_misfit: float
    energy: float  # |b|²


class Search(NamedTuple):
    strength: float  # the λ to solve for next
    done: bool  # whether that is the answer
    low: float  # the bracket and the best so far, in log λ
    high: float
    best: float
    score: float


@subroutine
def begin(goal: Goal, unregularised: Point, log_discount: float) -> Search:
    """`log_discount` extends the range of λ for a penalty that charges less than the identity."""
    if goal.rule == Rule.FIXED:
        return Search(goal.value * goal.value, True, 0.0, 0.0, 0.0, 0.0)
    if goal.least_misfit >= goal.energy:  # x is zero whatever λ is
        return Search(0.0, True, 0.0, 0.0, 0.0, 0.0)
    low, high = LOG_STRENGTHS[0], LOG_STRENGTHS[1] + log_discount
    if goal.rule == Rule.LCURVE or goal.rule == Rule.GCV:
        first = low + GOLDEN * (high - low)
        return Search(math.exp(first), False, low, high, first, np.inf)
    growth = GCV_GROWTH * goal.least_misfit if goal.rule == Rule.GCV_DOWNHILL else _growth(goal)
    strength = FIRST_GUESS * growth / (unregularised.roughness + TINY)
    if goal.rule == Rule.GCV_DOWNHILL:
        return Search(min(max(strength, math.exp(low)), math.exp(high)), False, low, high, 0.0, 0.0)
    if growth <= EXACT * goal.energy:
        return Search(0.0, True, 0.0, 0.0, 0.0, 0.0)
    return Search(min(strength + MIN_STRENGTH, MAX_STRENGTH), False, -np.inf, np.inf, 0.0, 0.0)


@subroutine
def advance(goal: Goal, search: Search, point: Point, singular_values: np.ndarray, rows: int) -> Search:
    """The search after seeing the `point` that it asked for. If it was done, that point is its answer, to confirm."""
    if goal.rule == Rule.GROWTH or goal.rule == Rule.MISFIT:
        return _toward_misfit(goal, search, point)
    if search.done:
        return search
    freedom, freeing = _freedom(point.strength, singular_values, rows)
    if goal.rule == Rule.GCV_DOWNHILL:
        return _down_the_score(goal, search, point, freeing / freedom)
    score = point.misfit / (freedom * freedom) if goal.rule == Rule.GCV else -curvature(point)
    return _toward_lowest(search, math.log(point.strength), score)


@subroutine
def _growth(goal: Goal) -> float:
    return (goal.value - 1) * goal.least_misfit if goal.rule == Rule.GROWTH else goal.value - goal.least_misfit


@subroutine
def _toward_misfit(goal: Goal, search: Search, point: Point) -> Search:
    wanted = _growth(goal)
    grown = max(point.misfit - goal.least_misfit, 1e-6 * wanted)
    met = abs(grown - wanted) <= MISFIT_TOLERANCE * wanted + EXACT * goal.energy
    # An answer that came from approximate points has a bracket that cannot be trusted.
    low, high = (-np.inf, np.inf) if search.done else (search.low, search.high)
    if met or (grown < wanted and point.strength >= MAX_STRENGTH):
        return Search(point.strength, True, low, high, 0.0, 0.0)
    return _newton_step(point.strength, math.log(grown / wanted), _rise(point) / grown, low, high, 1e-4)


@subroutine
def _freedom(strength: float, singular_values: np.ndarray, rows: int) -> tuple[float, float]:
    """The degrees of freedom that the unconstrained problem leaves, and their derivative by log λ."""
    keep_loops_plain()
    freedom, freeing = float(rows), TINY
    for k in range(len(singular_values)):
        used = singular_values[k] ** 2 / (singular_values[k] ** 2 + strength)
        freedom, freeing = freedom - used, freeing + used * (1 - used)
    return freedom, freeing


@subroutine
def _down_the_score(goal: Goal, search: Search, point: Point, share_freed: float) -> Search:
    """GCV's is the misfit over the squared degrees of freedom, and so is least where those two rise by one share."""
    excess = math.log(_rise(point) / point.misfit / (2 * share_freed) + TINY)
    if abs(excess) < GCV_TOLERANCE:
        return Search(point.strength, True, search.low, search.high, 0.0, 0.0)
    slope = max(_rise(point) / (abs(point.misfit - goal.least_misfit) + TINY), 1.0)
    return _newton_step(point.strength, excess, slope, search.low, search.high, 2 * RESOLUTION)


@subroutine
def _rise(point: Point) -> float:
    """The misfit's derivative by log λ."""
    return max(2 * point.strength * point.strength * point.decline, TINY)


@subroutine
def _newton_step(strength: float, excess: float, slope: float, low: float, high: float, resolution: float) -> Search:
    """Toward the zero of an `excess` that grows about evenly with log λ, within a bracket."""
    now = math.log(strength)
    low, high = (low, now) if excess > 0 else (now, high)
    if high - low < resolution:
        return Search(strength, True, low, high, 0.0, 0.0)
    jump = min(max(-excess / min(slope, STEEPEST), -LARGEST_JUMP), LARGEST_JUMP)
    jump = math.copysign(max(abs(jump), resolution / 2), jump)  # or a flat stretch would take for ever
    # Landing near the bracket's far end would gain little.
    landing = now + jump if abs(jump) < 0.9 * (high - low) else (low + high) / 2
    return Search(min(math.exp(landing), MAX_STRENGTH), False, low, high, 0.0, 0.0)


@subroutine
def _toward_lowest(search: Search, tried: float, score: float) -> Search:
    """A step of golden-section search."""
    low, high, best, lowest = search.low, search.high, search.best, search.score
    if score < lowest:
        best, tried, lowest = tried, best, score
    if abs(tried - best) > 1e-9:  # the first point has none to compare with
        low, high = (tried, high) if tried < best else (low, tried)
    done = high - low < 2 * RESOLUTION
    step = 0.0 if done else GOLDEN * (high - best if high - best > best - low else low - best)
    return Search(math.exp(best + step), done, low, high, best, lowest)


@subroutine
def curvature(point: Point) -> float:
    """Of the L-curve, log roughness against log misfit."""
    ratio = point.strength * point.roughness / point.misfit
    bend = point.roughness / (2 * point.strength * point.decline) - 1 - ratio
    return bend * ratio / (1 + ratio * ratio) ** 1.5
