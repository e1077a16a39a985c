"""Small positive definite systems H z = c, factored as Uᵀ D U: whole, or a column at a time."""

from typing import NamedTuple

import numpy as np

from t2spectra.core import lanes
from t2spectra.core.lanes import WIDTH, subroutine

RIDGE = 1e-14  # relative to the diagonal: about its rounding error, and enough to factor dependent columns
TINY = 1e-300


class System(NamedTuple):
    """Room for a system of any size up to that of `vector`."""

    given: np.ndarray  # the upper triangle of H, with c as a further column
    upper: np.ndarray  # D U
    unit: np.ndarray  # U, with the inverse of D on its diagonal
    reduced: np.ndarray  # U z
    vector: np.ndarray

    @classmethod
    def of_size(cls, size: int) -> "System":
        given, upper, unit = lanes.padded(np.zeros((3, size, size + 1)))
        return cls(given, upper, unit, *np.zeros((2, size)))


@subroutine
def factor(system: System, size: int) -> None:
    """All of `system.given`, a row at a time."""
    lanes.keep_loops_plain()
    given, upper, unit, reduced, _ = system
    for j in range(size):
        start = j & -WIDTH  # the vector that holds the diagonal
        for i in range(start, size + 1, WIDTH):
            total = lanes.load(given, (j, i))
            for k in range(j):
                total = lanes.add_scaled(total, -unit[k, j], lanes.load(upper, (k, i)))
            lanes.store(upper, (j, i), total)
        inverse = _inverse_pivot(upper[j, j], given[j, j])
        for i in range(start, size + 1, WIDTH):
            lanes.store(unit, (j, i), lanes.add_scaled(lanes.zeros(), inverse, lanes.load(upper, (j, i))))
        unit[j, j], reduced[j] = inverse, inverse * upper[j, size]


@subroutine
def extend(system: System, matrix: np.ndarray, linear: np.ndarray, columns: np.ndarray, j: int) -> None:
    """Add column j to the factors of those before it, where H and c are these `columns` of `matrix` and `linear`."""
    lanes.keep_loops_plain()
    _, _, unit, reduced, entries = system  # z is to be found anew
    new = columns[j]
    pivot, rest = matrix[new, new], linear[new]
    for i in range(j):
        entry = matrix[new, columns[i]]
        for k in range(i):
            entry -= unit[k, i] * entries[k]
        entries[i], unit[i, j] = entry, entry * unit[i, i]
        pivot, rest = pivot - entry * unit[i, j], rest - entry * reduced[i]
    unit[j, j] = _inverse_pivot(pivot, matrix[new, new])
    reduced[j] = rest * unit[j, j]


@subroutine
def _inverse_pivot(pivot: float, diagonal: float) -> float:
    return 1 / (max(pivot, 0.0) + (RIDGE * diagonal + TINY))


@subroutine
def solve_factored(system: System, size: int) -> None:
    """Leave z in `system.vector`."""
    lanes.keep_loops_plain()
    _, _, unit, reduced, vector = system
    for done in range(size):
        j = lanes.unsigned(size - 1 - done)
        rest = reduced[j]
        for back in range(done):  # the newest value last, so that rows overlap in the processor
            k = lanes.unsigned(size - 1 - back)
            rest -= unit[j, k] * vector[k]
        vector[j] = rest


@subroutine
def product(system: System, size: int) -> float:
    """cᵀz."""
    lanes.keep_loops_plain()
    total = 0.0
    for j in range(size):
        total += system.reduced[j] * system.reduced[j] / system.unit[j, j]
    return total


@subroutine
def inverse_form(system: System, size: int) -> float:
    """vᵀ H⁻¹ v for the H that was last solved, using up the v in `system.vector`."""
    lanes.keep_loops_plain()
    unit, vector = system.unit, system.vector
    total = 0.0
    for j in range(size):
        rest = vector[j]
        for k in range(j):
            rest -= unit[k, j] * vector[k]
        vector[j] = rest
        total += rest * rest * unit[j, j]
    return total
