"""Many small non-negative problems, each with a matrix of its own."""

import numpy as np

from t2spectra.core import lanes
from t2spectra.core.compiled import kernel
from t2spectra.solvers.active_set import ActiveSet, minimise
from t2spectra.solvers.cholesky import System


def nonnegative_amounts(atoms: np.ndarray, signals: np.ndarray, ridge: float = 0.0) -> np.ndarray:
    """For each problem, the x >= 0 that minimises |x @ atoms - signal|² + ridge |x|².

    `atoms` is (problems, amounts, values), and `signals` (problems, values).
    """
    size = atoms.shape[1]
    hessians = lanes.padded(atoms @ atoms.mT + ridge * np.eye(size))
    amounts = np.einsum("pav,pv->pa", atoms, signals, dtype=float, order="C")
    _minimise_each(hessians, amounts, ActiveSet.of_size(size), System.of_size(size))
    return amounts


@kernel
def _minimise_each(hessians: np.ndarray, values: np.ndarray, active: ActiveSet, system: System) -> None:
    """Each row of `values` is a linear term, which its solution replaces."""
    lanes.keep_loops_plain()
    for problem in range(len(values)):
        for j in range(values.shape[1]):
            active.linear[j], active.x[j] = values[problem, j], 0.0
        minimise(hessians[problem], active, system, lanes.boolean(False))
        for j in range(values.shape[1]):
            values[problem, j] = active.x[j]
