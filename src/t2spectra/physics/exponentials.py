"""Decays as sums of plain exponentials, for times that fit no train and for trains too long for the phase graph."""

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 1e-6  # of the largest singular value


def exponentials(times_ms: np.ndarray, t2_ms: ArrayLike, dtype: type = float) -> np.ndarray:
    """(T2 values, echoes)."""
    exponents = np.outer(-1 / np.asarray(t2_ms, dtype), times_ms.astype(dtype))
    return np.asarray(np.exp(np.maximum(exponents, -40, out=exponents), out=exponents))  # subnormal numbers are slow


class Compression:
    """However many echoes there are, exponentials span a few dozen directions. What lies across those becomes one
    more value, which no spectrum explains, so every misfit stays as it was."""

    def __init__(self, trains: np.ndarray) -> None:
        power, directions = np.linalg.eigh(trains @ trains.T)
        kept = power > TOLERANCE**2 * power[-1]
        lengths, directions = np.sqrt(power[kept]), directions[:, kept]
        self._basis = (directions / lengths).T @ trains
        self.trains = np.pad(directions * lengths, ((0, 0), (0, 1)))

    def __call__(self, signals: np.ndarray) -> np.ndarray:
        along = signals @ self._basis.T
        return np.asarray(np.c_[along, np.linalg.norm(signals - along @ self._basis, axis=1)])

    def echoes(self, compressed: np.ndarray) -> np.ndarray:
        return np.asarray(compressed[:, :-1] @ self._basis)
