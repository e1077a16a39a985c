"""Minimise |A x - b|² + μ² |L x|² over x >= 0 for many signals b, each with its own A and its own weight μ."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core import lanes
from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import WIDTH, subroutine
from t2spectra.solvers import rules
from t2spectra.solvers.active_set import ActiveSet, minimise
from t2spectra.solvers.cholesky import System, inverse_form
from t2spectra.solvers.dual import FINAL, GUIDING, Dual, compress, set_signal, solve_dual
from t2spectra.solvers.penalty import Penalty, generalised_singular_values, measure_roughness, penalise
from t2spectra.solvers.rules import Goal, Point, Rule, Search

MAX_ROUNDS = 100
DEFINITE = 1e-9  # λ, over the largest diagonal entry of AᵀA, from which a problem is well clear of singular
SPREAD = 15  # a penalty tends to widen a spike by one in this many columns, each way
_GCV = Rule.GCV, Rule.GCV_DOWNHILL


class Solutions(NamedTuple):
    """A row for each signal."""

    x: np.ndarray
    fitted: np.ndarray  # A x
    weight: np.ndarray  # μ
    least_misfit: np.ndarray  # |A x - b|² without the penalty
    least_count: np.ndarray  # how many x are positive without the penalty
    converged: np.ndarray


class _Batch(NamedTuple):
    signals: np.ndarray
    first: np.ndarray
    blend: np.ndarray
    values: np.ndarray
    order: np.ndarray  # signals that share a matrix come together


class _Workspace(NamedTuple):
    matrix: np.ndarray  # A
    gram: np.ndarray  # AᵀA
    hessian: np.ndarray  # AᵀA + λ LᵀL
    active: ActiveSet
    system: System
    dual: Dual

    @classmethod
    def of_shape(cls, rows: int, size: int) -> "_Workspace":
        matrix, gram, hessian = (lanes.padded(np.zeros((height, size))) for height in (rows, size, size))
        return cls(matrix, gram, hessian, ActiveSet.of_size(size), System.of_size(size), Dual.of_size(size))


class RegularisedSolver:
    """Each A is a blend of consecutive `matrices` (count, rows, columns), and L is `penalty`."""

    def __init__(self, matrices: np.ndarray, penalty: np.ndarray) -> None:
        _, self._rows, self._size = matrices.shape
        self._matrices, self._penalty_matrix = lanes.padded(matrices), penalty
        self._penalty = Penalty.from_matrix(penalty)

    @cached_property
    def _singular_values(self) -> np.ndarray:
        return generalised_singular_values(self._matrices[..., : self._size], self._penalty_matrix)

    def solve(
        self,
        signals: np.ndarray,
        first: np.ndarray,
        blend: np.ndarray,
        rule: Rule,
        values: ArrayLike = 0.0,
        start: ArrayLike = 0.0,
    ) -> Solutions:
        """Signal i has A = Σ blend[i, k] matrices[first[i] + k]. A `start` near the unregularised x saves time.

        No row of the answer depends on the other signals, and several threads may call this at once.
        """
        count = len(signals)
        inside = (first >= 0) & (first + blend.shape[1] <= len(self._matrices))
        if signals.shape[1] != self._rows or not (len(first) == len(blend) == count and inside.all()):
            raise ValueError("The signals and their blends must fit the matrices.")
        signals, blend = np.array(signals, float, order="C"), np.array(blend, float, order="C")
        order = np.lexsort((*blend.T, first))
        batch = _Batch(signals, first.astype(np.int64), blend, np.full(count, values, float), order)
        weight, least_misfit = np.full((2, count), np.nan)
        x, fitted = np.full((count, self._size), start, float), np.zeros_like(signals)
        out = Solutions(x, fitted, weight, least_misfit, np.zeros(count, np.int64), np.zeros(count, bool))
        singular_values = self._singular_values if rule in _GCV else np.empty((len(self._matrices), 0))
        work = _Workspace.of_shape(self._rows, self._size)
        _solve_batch(self._matrices, singular_values, self._penalty, rule.value, batch, work, out)
        return out


@kernel
def _solve_batch(
    matrices: np.ndarray,
    singular_values: np.ndarray,
    penalty: Penalty,
    rule: int,
    batch: _Batch,
    work: _Workspace,
    out: Solutions,
) -> None:
    """For each signal: solve without the penalty, then for each λ that the rule asks for.

    This is one loop with one call of each solver, since every further call or level is compiled anew.
    """
    lanes.keep_loops_plain()
    signals, first, blend, values, order = batch
    matrix, gram, hessian, active, system, dual = work
    rank, cut_off, largest = lanes.integer(0), np.inf, 0.0
    for n in range(len(order)):
        v = order[n]
        if n == 0 or not _same_matrix(first, blend, v, order[n - 1]):
            largest = _set_matrix(matrices, first[v], blend[v], matrix, gram, hessian)
            if penalty.is_identity and rule != Rule.FIXED:
                rank, cut_off = compress(dual, gram, largest, system.vector)
        energy = _set_signal(signals[v], out.x[v], matrix, active)
        set_signal(dual, rank, active.linear)
        nearest = singular_values[first[v] + blend.shape[1] // 2]
        goal, search = Goal(rule, values[v], 0.0, energy), Search(0.0, False, 0.0, 0.0, 0.0, 0.0)
        confirming, count = False, lanes.integer(0)
        for turn in range(MAX_ROUNDS):
            strength, gained, roughness, decline = search.strength, np.nan, 0.0, 0.0
            if strength > (FINAL if confirming else GUIDING) * cut_off:
                gained, roughness, decline = solve_dual(dual, rank, strength, active.x, system)
            exact = math.isnan(gained)
            if exact:
                penalise(penalty, strength, gram, hessian)
                gained, count = minimise(hessian, active, system, strength > DEFINITE * largest)
                roughness = measure_roughness(penalty, active, count, system.vector)
                decline = inverse_form(system, count)
            if math.isnan(energy - gained):
                break
            misfit = max(energy - gained - strength * roughness, rules.EXACT * energy)
            point = Point(strength, misfit, roughness, decline)
            if turn == 0:
                out.least_misfit[v], out.least_count[v] = misfit, count
                goal = Goal(rule, values[v], misfit, energy)
                search = rules.begin(goal, point, penalty.log_discount)
                if search.strength > DEFINITE * largest:
                    _widen(active, count, len(gram))
            else:
                search = rules.advance(goal, search, point, nearest, len(matrix))
            out.weight[v] = math.sqrt(strength)
            if search.done and (exact or strength > FINAL * cut_off) and search.strength == strength:
                out.converged[v] = True
                break
            confirming |= search.done
            if turn > 0 and (rule == Rule.LCURVE or rule == Rule.GCV):
                # The next λ lies beside the best so far, so its x is the best start.
                is_best = abs(search.best - math.log(strength)) < 1e-9
                for j in range(len(gram)):
                    out.x[v, j] = active.x[j] = active.x[j] if is_best else out.x[v, j]
        _take_solution(matrix, active.x, out.x[v], out.fitted[v])


@subroutine
def _same_matrix(first: np.ndarray, blend: np.ndarray, one: int, other: int) -> bool:
    lanes.keep_loops_plain()
    same = first[one] == first[other]
    for k in range(blend.shape[1]):
        same &= blend[one, k] == blend[other, k]
    return same


@subroutine
def _set_matrix(
    matrices: np.ndarray, first: int, blend: np.ndarray, matrix: np.ndarray, gram: np.ndarray, hessian: np.ndarray
) -> float:
    """Fill in A and AᵀA, and return the largest diagonal entry of the latter."""
    lanes.keep_loops_plain()
    rows, width = matrix.shape
    for i in range(rows):
        for j in range(0, width, WIDTH):
            total = lanes.zeros()
            for k in range(len(blend)):
                total = lanes.add_scaled(total, blend[k], lanes.load(matrices, (first + k, i, j)))
            lanes.store(matrix, (i, j), total)
    largest = 0.0
    for k in range(0, len(gram), 2):  # two sums at once, so that neither waits for its last term
        second = lanes.unsigned(min(k + 1, len(gram) - 1))
        for j in range(0, width, WIDTH):
            one = other = lanes.zeros()
            for i in range(rows):
                row = lanes.load(matrix, (i, j))
                one, other = lanes.add_scaled(one, matrix[i, k], row), lanes.add_scaled(other, matrix[i, second], row)
            for target in (gram, hessian):
                lanes.store(target, (k, j), one)
                lanes.store(target, (second, j), other)
        largest = max(largest, gram[k, k], gram[second, second])
    return largest


@subroutine
def _set_signal(signal: np.ndarray, start: np.ndarray, matrix: np.ndarray, active: ActiveSet) -> float:
    """Fill in Aᵀb and the first x, and return |b|²."""
    lanes.keep_loops_plain()
    lanes.combine_rows(signal, matrix, active.linear)
    for j in range(len(start)):
        active.x[j] = start[j]
    energy = 0.0
    for i in range(len(signal)):
        energy += signal[i] * signal[i]
    return energy


@subroutine
def _widen(active: ActiveSet, count: int, size: int) -> None:
    """Let the neighbours of the positive columns in, since growing the set a step at a time costs more."""
    lanes.keep_loops_plain()
    for k in range(count):
        centre = lanes.integer(active.columns[k])
        for j in range(max(centre - size // SPREAD, 0), min(centre + size // SPREAD + 1, size)):
            active.x[j] += 1e-100


@subroutine
def _take_solution(matrix: np.ndarray, x: np.ndarray, out: np.ndarray, fitted: np.ndarray) -> None:
    lanes.keep_loops_plain()
    for j in range(len(out)):
        if x[j] > 0:
            for i in range(len(fitted)):
                fitted[i] += matrix[i, j] * x[j]
        out[j] = max(x[j], 0.0)
