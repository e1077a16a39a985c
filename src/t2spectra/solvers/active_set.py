"""Minimise xᵀH x - 2 cᵀx over x >= 0: Lawson and Hanson's active-set method, on the normal equations.

For |A x - b|², H is AᵀA and c is Aᵀb. A solve starts from the x that it is given, so similar problems take few steps.
"""

from typing import NamedTuple

import numpy as np

from t2spectra.core import lanes
from t2spectra.core.lanes import WIDTH, subroutine
from t2spectra.solvers.cholesky import TINY, System, extend, factor, product, solve_factored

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
    columns can then enter at once, and steps are bold until one fails to gain. Otherwise they come and go one by one.
    """
    lanes.keep_loops_plain()
    linear, x, columns, descent = active
    size, count = len(hessian), lanes.integer(0)
    for j in range(size):
        x[j] = max(x[j], 0.0)
        columns[count] = j
        count += x[j] > 0
    gained, bold, factored = -1.0, definite, lanes.integer(0)
    for _ in range(STEPS_PER_COLUMN * size):
        if definite:
            for j in range(count):
                for i in range(j + 1):
                    system.given[i, j] = hessian[columns[j], columns[i]]
                system.given[j, count] = linear[columns[j]]
            factor(system, count)
        else:
            for j in range(lanes.unsigned(factored), lanes.unsigned(count)):
                extend(system, hessian, linear, columns, lanes.integer(j))
        solve_factored(system, count)
        tried = count
        count, factored = _advance(x, columns, count, system.vector, bold)
        if count < tried:
            continue
        reached = product(system, count)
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
def _advance(x: np.ndarray, columns: np.ndarray, count: int, goal: np.ndarray, bold: bool) -> tuple[int, int]:
    """Move x toward `goal`, and drop the columns that reach zero. Return how many are left, and how many unmoved.

    A careful step stops at the first zero, and so never loses. A bold one goes all the way.
    """
    lanes.keep_loops_plain()
    step = 1.0
    if not bold:
        for k in range(count):
            if goal[k] <= 0:
                step = min(step, x[columns[k]] / (x[columns[k]] - goal[k] + TINY))
    kept = unmoved = 0
    for k in range(count):
        column = columns[k]
        moved = (1 - step) * x[column] + step * goal[k]
        stays = (goal[k] > 0) | (moved > 1e-12 * x[column])
        x[column] = moved if stays else 0.0
        columns[kept] = column
        kept += stays
        unmoved += kept > k
    return kept, unmoved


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
    for j in range(0, size, WIDTH):
        most, holders = lanes.peak(lanes.load(descent, j))
        best, steepest = (j + lanes.lowest_bit(holders), most) if most > steepest else (best, steepest)
    columns[count] = best
    return count + (steepest > 0)
