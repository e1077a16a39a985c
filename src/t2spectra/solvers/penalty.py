"""The penalty |L x|², for a banded L."""

from typing import NamedTuple

import numpy as np

from t2spectra.core.lanes import integer, keep_loops_plain, subroutine
from t2spectra.solvers.active_set import ActiveSet

PEAK_WIDTH = 1 / 14  # of the columns
FREE = 1e-9  # stands in for the zero singular values of L


class Penalty(NamedTuple):
    gram: np.ndarray  # LᵀL
    reach: int  # of its band, on each side of the diagonal
    is_identity: bool
    log_discount: float  # how much less it charges for a smooth peak than the identity does

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Penalty":
        gram = np.ascontiguousarray(matrix.T @ matrix, float)
        size = len(gram)
        rows, columns = np.nonzero(gram)
        peak = np.exp(-(((np.arange(size) - size // 2) / (PEAK_WIDTH * size)) ** 2))
        discount = (peak @ peak) / (peak @ gram @ peak)
        return cls(gram, int((rows - columns).max()), np.array_equal(gram, np.eye(size)), float(np.log(discount)))


def generalised_singular_values(matrices: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Those of each A L⁻¹. A direction that L does not charge for gets a very large one."""
    _, scales, directions = np.linalg.svd(penalty)
    scales = np.maximum(np.pad(scales, (0, len(directions) - len(scales))), FREE)
    return np.linalg.svd(matrices @ (directions.T / scales), compute_uv=False)


@subroutine
def penalise(penalty: Penalty, strength: float, gram: np.ndarray, hessian: np.ndarray) -> None:
    """Make `hessian`, which equals `gram` outside the band, AᵀA + λ LᵀL."""
    keep_loops_plain()
    for j in range(len(gram)):
        for k in range(max(j - penalty.reach, 0), j + 1):
            hessian[j, k] = hessian[k, j] = gram[j, k] + strength * penalty.gram[j, k]


@subroutine
def measure_roughness(penalty: Penalty, active: ActiveSet, count: int, slopes: np.ndarray) -> float:
    """Return |L x|², and leave LᵀL x in `slopes`, for the `count` positive columns."""
    keep_loops_plain()
    x, total = active.x, 0.0
    for n in range(count):
        j, slope = integer(active.columns[n]), 0.0
        for k in range(max(j - penalty.reach, 0), min(j + penalty.reach + 1, len(penalty.gram))):
            slope += penalty.gram[j, k] * x[k]
        slopes[n] = slope
        total += slope * x[j]
    return total
