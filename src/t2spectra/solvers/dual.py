"""A short cut to |A x - b|² + λ |x|² when A has low numerical rank (Butler, Reeds and Dawson, 1981).

With AᵀA ≈ BᵀB and Aᵀb ≈ Bᵀy, the solution is x = max(Bᵀz, 0), where (λ I + Σ bⱼ bⱼᵀ) z = y, summed over the columns
of B where x is positive. That system has the size of the rank, however many x are positive. The larger λ is beside
what was cut off, the closer it comes to the full problem's solution.
"""

from typing import NamedTuple

import numpy as np

from t2spectra.core import lanes
from t2spectra.core.lanes import WIDTH, subroutine
from t2spectra.solvers.cholesky import System, factor, inverse_form, product, solve_factored

MAX_RANK = WIDTH - 1  # so that a row of the system, with y, is one vector
TRUNCATION = 1e-12  # of the largest diagonal entry of AᵀA
GUIDING = 1e5  # how far λ must exceed what was cut off, for a solution to choose λ by
FINAL = 1e7  # and for one to report: x is then good to 1e-3 of its peak or better
MAX_STEPS = 12


class Dual(NamedTuple):
    rows: np.ndarray  # B
    columns: np.ndarray  # Bᵀ
    pivots: np.ndarray  # the columns in which B is triangular
    signal: np.ndarray  # y
    outer: np.ndarray  # Σ bⱼ bⱼᵀ
    counted: np.ndarray  # a bit for each column in that sum, in an integer for each vector of them
    flipped: np.ndarray  # room for the columns that enter or leave it at one step
    signed: np.ndarray  # and for their bⱼ, negated if they leave

    @classmethod
    def of_size(cls, size: int) -> "Dual":
        rows, columns, outer = (lanes.padded(np.zeros(shape)) for shape in [(WIDTH, size), (size, WIDTH), (WIDTH,) * 2])
        return cls(
            rows,
            columns,
            np.zeros(WIDTH, np.uint64),
            np.zeros(WIDTH),
            outer,
            np.zeros(rows.shape[1] // WIDTH, np.intp),
            np.zeros(size + 1, np.uint64),
            lanes.padded(columns),
        )


@subroutine
def compress(dual: Dual, gram: np.ndarray, largest: float, left: np.ndarray) -> tuple[int, float]:
    """Find B by pivoted Cholesky. Return its rank and the largest diagonal entry cut off; `left` is scratch."""
    lanes.keep_loops_plain()
    size = len(gram)
    for j in range(size):
        left[j] = gram[j, j]
        lanes.store(dual.columns, (j, 0), lanes.zeros())
    rank = 0
    while True:
        pivot, most = 0, TRUNCATION * largest
        for j in range(size):
            if left[j] > most:
                pivot, most = j, left[j]
        if most <= TRUNCATION * largest or rank == MAX_RANK:
            return rank, most
        for j in range(0, size, WIDTH):
            total = lanes.load(gram, (pivot, j))
            for k in range(rank):
                total = lanes.add_scaled(total, -dual.rows[k, pivot], lanes.load(dual.rows, (k, j)))
            lanes.store(dual.rows, (rank, j), lanes.add_scaled(lanes.zeros(), 1 / np.sqrt(most), total))
        for j in range(size):
            dual.columns[j, rank] = dual.rows[rank, j]
            left[j] -= dual.rows[rank, j] * dual.rows[rank, j]
        dual.pivots[rank] = pivot
        rank += 1


@subroutine
def set_signal(dual: Dual, rank: int, linear: np.ndarray) -> None:
    """Find y from Aᵀb, and empty the sum."""
    lanes.keep_loops_plain()
    for k in range(rank):
        pivot = dual.pivots[k]
        rest = linear[pivot]
        for i in range(k):
            rest -= dual.columns[pivot, i] * dual.signal[i]
        dual.signal[k] = rest / dual.columns[pivot, k]
        lanes.store(dual.outer, (k, 0), lanes.zeros())
    for j in range(len(dual.counted)):
        dual.counted[j] = 0


@subroutine
def solve_dual(dual: Dual, rank: int, strength: float, x: np.ndarray, system: System) -> tuple[float, float, float]:
    """Iterate from the signs of x until they settle, leaving Bᵀz in x.

    Return how far the minimum lies below |b|² (NaN if they did not settle), |x|², and minus half its derivative by λ.
    """
    lanes.keep_loops_plain()
    _, columns, _, signal, outer, counted, flipped, signed = dual
    for step in range(MAX_STEPS):
        flips = 0
        for block in range(len(counted)):
            signs = lanes.positive(lanes.load(x, WIDTH * block))
            changes, counted[block] = signs ^ counted[block], signs
            while changes:
                lane = lanes.lowest_bit(changes)
                j, sign = WIDTH * block + lane, 2.0 * (signs >> lane & 1) - 1
                flipped[lanes.unsigned(flips)] = j
                lanes.store(signed, (flips, 0), lanes.add_scaled(lanes.zeros(), sign, lanes.load(columns, (j, 0))))
                flips, changes = flips + 1, changes & (changes - 1)
        if step > 0 and flips == 0:
            energy = length = 0.0
            for k in range(rank):
                energy += signal[k] * signal[k]
                length += system.vector[k] * system.vector[k]
            both = product(system, rank)  # |x|² + λ |z|²
            return energy - strength * both, both - strength * length, length - strength * inverse_form(system, rank)
        for k in range(rank):
            row = lanes.load(outer, (k, 0))
            for n in range(flips):
                row = lanes.add_scaled(row, columns[flipped[n], k], lanes.load(signed, (n, 0)))
            lanes.store(outer, (k, 0), row)
            lanes.store(system.given, (k, 0), row)
            system.given[k, k] += strength
            system.given[k, rank] = signal[k]
        factor(system, rank)
        solve_factored(system, rank)
        lanes.combine_rows(system.vector[:rank], dual.rows, x)
    return np.nan, np.nan, np.nan
