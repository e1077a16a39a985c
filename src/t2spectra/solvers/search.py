"""Which of a smooth sequence of matrices fits each signal best, under non-negative least squares."""

import numpy as np

from t2spectra.core import lanes
from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import subroutine
from t2spectra.solvers.active_set import ActiveSet, minimise
from t2spectra.solvers.cholesky import TINY, System
from t2spectra.solvers.spans import ridge_spans

GUESS_RANK = 8
GUESS_RIDGE = 1e-3  # of the largest singular value


class MatrixSearch:
    """Over `matrices` (count, rows, columns), in order."""

    def __init__(self, matrices: np.ndarray) -> None:
        self._matrices = lanes.padded(matrices)
        self._grams = lanes.padded(matrices.swapaxes(1, 2) @ matrices)
        vectors, values, _ = np.linalg.svd(matrices, full_matrices=False)
        spans = ridge_spans(vectors, values, GUESS_RIDGE * values.max())
        self._spans = np.ascontiguousarray(spans[..., :GUESS_RANK].transpose(1, 2, 0), np.float32)

    def locate(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each signal's best position in the sequence, which is fractional, and its solution at the nearest matrix.

        The search goes downhill from where ridge regression, which is linear and so costs little, fits best.
        """
        signals = np.ascontiguousarray(signals, float)
        seen = np.tensordot(signals.astype(np.float32), self._spans, 1)
        positions = np.einsum("skm,skm->sm", seen, seen).argmax(1).astype(float)
        order = positions.argsort()  # so that a matrix stays in the processor's cache
        count, size = self._grams.shape[:2]
        x = np.empty((len(signals), size))
        active, system = ActiveSet.of_size(size), System.of_size(size)
        _descend(self._matrices, self._grams, signals, active, system, np.empty(count), order, positions, x)
        return positions, x


@kernel
def _descend(
    matrices: np.ndarray,
    grams: np.ndarray,
    signals: np.ndarray,
    active: ActiveSet,
    system: System,
    gains: np.ndarray,
    order: np.ndarray,
    positions: np.ndarray,
    x: np.ndarray,
) -> None:
    """`low` and `high` are the nearest matrices that fit worse than `best`, or lie just outside the sequence."""
    lanes.keep_loops_plain()
    count, size = len(grams), x.shape[1]
    for v in order:
        for j in range(size):
            x[v, j] = 0.0
        best = tried = lanes.integer(positions[v])
        low, high = -1, count
        while high - low > 2 or tried == best:
            for j in range(size):
                active.x[j] = x[v, j]
            lanes.combine_rows(signals[v], matrices[tried], active.linear)
            gains[tried] = minimise(grams[tried], active, system, lanes.boolean(False))[0]
            if tried == best or gains[tried] > gains[best]:
                best, tried = tried, best
                for j in range(size):
                    x[v, j] = active.x[j]
            low = tried if tried < best else low
            high = tried if tried > best else high
            positions[v], tried = _next(gains, low, best, high)


@subroutine
def _next(gains: np.ndarray, low: int, best: int, high: int) -> tuple[float, int]:
    """Where the peak of `gains` seems to be, and which matrix to try: ever further out until it is bracketed."""
    below, above = best - low, high - best
    if low < 0 or high == len(gains):
        if high == len(gains) and above > 1:
            return float(best), min(best + (2 * below if low >= 0 else 1), high - 1)
        if low < 0 and below > 1:
            return float(best), max(best - (2 * above if high < len(gains) else 1), 0)
        return float(best), best + 1 if above > below else best - 1
    rise, fall = (gains[best] - gains[low]) / below, (gains[best] - gains[high]) / above
    peak = best + (rise * above - fall * below) / (2 * (rise + fall) + TINY)
    peak = peak if low < peak < high else float(best)
    nearest = int(peak + 0.5)
    if low < nearest < high and nearest != best:
        return peak, nearest
    return peak, best + 1 if below == 1 or (above > 1 and peak > best) else best - 1
