"""Minimise xᵀH x - 2 cᵀx over x >= 0: Lawson and Hanson's active-set method, on the normal equations.

For |A x - b|², H is AᵀA and c is Aᵀb. A solve starts from the x that it is given, so similar problems take few steps.
"""

from typing import NamedTuple

import numpy as np

from t2spectra.solvers import lanes
from t2spectra.solvers.cholesky import TINY, System, solve_system
from t2spectra.solvers.lanes import WIDTH, subroutine

STEPS_PER_COLUMN = 30


class ActiveSet(NamedTuple):
    linear: np.ndarray  # c
    x: np.ndarray
    columns: np.ndarray  # begins with those where x is positive
    descent: np.ndarray  # c - H x

    @classmethod
    def of_size(cls, size: int) -> "ActiveSet":
        linear, x, descent = lanes.padded(np.zeros((3, size)))
        return cls(linear, x, np.zeros(size + 1, np.uint64), descent)


@subroutine
def minimise(hessian: np.ndarray, active: ActiveSet, system: System, definite: bool) -> tuple[float, int]:
    """Return cᵀx, by which the minimum lies below zero (NaN if the steps ran out), and the count of positive x.

    `system` is left factored over those columns. If H is well clear of singular, say that it is `definite`: many
    columns can then enter at once. Steps are bold until one fails to gain, and from then on careful.
    """
    lanes.keep_loops_plain()
    linear, x, columns, descent = active
    size, count = len(hessian), lanes.integer(0)
    for j in range(size):
        x[j] = max(x[j], 0.0)
        columns[count] = j
        count += x[j] > 0
    gained, bold, copied = -1.0, lanes.boolean(True), 0
    for _ in range(STEPS_PER_COLUMN * size):
        for j in range(lanes.unsigned(copied), lanes.unsigned(count)):
            for i in range(j + lanes.unsigned(1)):
                system.given[i, j] = hessian[columns[j], columns[i]]
        for j in range(count):
            system.given[j, count] = linear[columns[j]]
        reached = solve_system(system, count)
        tried, count = count, _advance(x, columns, count, system.vector, bold)
        copied = count if count == tried else 0
        if count < tried:
            continue
        if reached <= gained and not bold:  # only rounding error is left
            return reached, count
        gained, bold = reached, bold and reached > gained
        for j in range(0, size, WIDTH):
            total = lanes.load(linear, j)
            for k in range(count):
                total = lanes.add_scaled(total, -system.vector[k], lanes.load(hessian, (columns[k], j)))
            lanes.store(descent, j, total)
        count = _admit(descent, size, columns, count, definite)
        if count == tried:
            return gained, count
    return np.nan, count


@subroutine
def _advance(x: np.ndarray, columns: np.ndarray, count: int, goal: np.ndarray, bold: bool) -> int:
    """Move x toward `goal`, drop the columns that reach zero, and return how many are left.

    A careful step stops at the first zero, and so never loses. A bold one goes all the way.
    """
    lanes.keep_loops_plain()
    step = 1.0
    if not bold:
        for k in range(count):
            if goal[k] <= 0:
                step = min(step, x[columns[k]] / (x[columns[k]] - goal[k] + TINY))
    kept = 0
    for k in range(count):
        column = columns[k]
        moved = (1 - step) * x[column] + step * goal[k]
        stays = (goal[k] > 0) | (moved > 1e-12 * x[column])
        x[column] = moved if stays else 0.0
        columns[kept] = column
        kept += stays
    return kept


@subroutine
def _admit(descent: np.ndarray, size: int, columns: np.ndarray, count: int, every: bool) -> int:
    """Append every column that would lower the objective, or only the steepest, and return the new count."""
    lanes.keep_loops_plain()
    for k in range(count):
        descent[columns[k]] = 0.0
    if every:
        for j in range(size):
            columns[count] = j
            count += descent[j] > 0
        return count
    best, steepest = 0, 0.0
    for j in range(size):
        if descent[j] > steepest:
            best, steepest = j, descent[j]
    columns[count] = best
    return count + (steepest > 0)
