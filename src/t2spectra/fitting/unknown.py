"""Echoes whose value is no measurement: clipped at the top of the scale, or blanked to zero."""

from dataclasses import dataclass

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.outputs import Flag
from t2spectra.core.parallel import chunks, in_threads
from t2spectra.fitting.quality import as_flags

FULL_SCALES = (4095, 32767, 65535)
LEAST_DROP = 0.015  # of the largest echo; rounding to whole numbers ends a decay with a smaller one
LEAST_COUNTS = 3  # whole numbers reach zero by chance from below this
# An echo is left out of a whole image if this share of voxels lack it; the rest then keep their neighbours.
MOSTLY_BLANKED, MOSTLY_CLIPPED = 0.1, 0.5


@dataclass(frozen=True)
class Unknown:
    """For each of the `rows` that lack an echo: which are clipped, and which blanked (rows, echoes)."""

    rows: np.ndarray
    clipped: np.ndarray
    blanked: np.ndarray

    @property
    def flags(self) -> np.ndarray:
        return as_flags({Flag.CLIPPED: self.clipped.sum(1) > 0, Flag.BLANKED: self.blanked.sum(1) > 0})

    def keep(self, echoes: list[int]) -> "Unknown":
        lacking = (self.clipped | self.blanked)[:, echoes].any(1)
        return Unknown(self.rows[lacking], self.clipped[lacking][:, echoes], self.blanked[lacking][:, echoes])

    def common(self, voxels: int) -> dict[int, str]:
        """The positions of the echoes that so many lack that none should use them, and why."""
        shares = {"blanked to zero": (self.blanked, MOSTLY_BLANKED), "clipped": (self.clipped, MOSTLY_CLIPPED)}
        return {
            int(echo): f"{why} in many voxels"
            for why, (lacking, share) in shares.items()
            for echo in np.flatnonzero(lacking.sum(0) > share * voxels)
        }


def find_unknown(decays: np.ndarray, threads: int | None = None) -> Unknown:
    peaks, has_zero = np.empty(len(decays), np.float32), np.empty(len(decays), bool)

    def scan(rows: slice) -> None:
        _peaks_and_zeros(np.ascontiguousarray(decays[rows]), peaks[rows], has_zero[rows])

    list(in_threads(scan, chunks(len(decays), 2**17), threads))
    top, at_top = _clipped(decays, peaks)
    with_zero = np.flatnonzero(has_zero & (peaks > 0) & (peaks < np.inf))
    zeros = decays[with_zero] == 0
    least = np.where(zeros, np.inf, decays[with_zero]).min(1)
    is_sudden = (least > LEAST_DROP * peaks[with_zero]) & ((least >= LEAST_COUNTS) | (least % 1 != 0))
    # One zero in mid-train is known by its neighbours, however low the train ends.
    amid = np.minimum(np.roll(decays[with_zero], 1, 1), np.roll(decays[with_zero], -1, 1)) > 20 * np.abs(least[:, None])
    # Where weak echoes are blanked, those that escaped after the first did so by their noise.
    tails = np.where(zeros[:, -1:], np.logical_or.accumulate(zeros, 1), zeros)
    zeros = (tails & is_sudden[:, None]) | (zeros & amid)

    rows = np.union1d(at_top, with_zero[zeros.any(1)])
    blanked = np.zeros((len(rows), decays.shape[1]), bool)
    blanked[np.isin(rows, with_zero)] = zeros[np.isin(with_zero, rows)]
    return Unknown(rows, (decays[rows] == top) & np.isin(rows, at_top)[:, None], blanked)


@kernel
def _peaks_and_zeros(decays: np.ndarray, peaks: np.ndarray, has_zero: np.ndarray) -> None:
    for voxel in range(len(decays)):
        peak, zeros = np.float32(0), 0
        for e in range(decays.shape[1]):
            peak = decays[voxel, e] if decays[voxel, e] > peak else peak
            zeros += decays[voxel, e] == 0
        peaks[voxel], has_zero[voxel] = peak, zeros > 0


def _clipped(decays: np.ndarray, peaks: np.ndarray) -> tuple[float, np.ndarray]:
    """The scan's highest value, and the rows that reach it if chance cannot explain how often it occurs."""
    top = np.max(peaks, initial=0, where=np.isfinite(peaks))
    rows = np.flatnonzero(peaks == top)
    reaching = decays[rows]
    copies = (reaching == reaching[:1]).all()
    whole_numbers = top == np.round(top) and top < 2**16
    just_below = np.count_nonzero(peaks == top - 1) if whole_numbers else 0
    is_normalised = len(rows) > 0.95 * np.count_nonzero(peaks > 0)
    piled_up = len(rows) >= 8 + 2 * just_below and not copies and not is_normalised
    flat_topped = ((reaching == top).sum(1) >= 3).any()
    return top, rows if top > 0 and (top in FULL_SCALES or piled_up or flat_topped) else rows[:0]
