"""A T2 grid with its named windows, and the maps that summarise a distribution on it."""

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.plan import Plan

LEAST_PEAK = 0.005  # of the signal; smaller ones are left out of a table


class Spectrum:
    """The parts of a T2 grid that a tissue names. A bin at a cutoff is in the lower part."""

    def __init__(self, t2_ms: np.ndarray, plan: Plan) -> None:
        cutoffs_ms, windows = plan.cutoffs_ms, plan.tissue.windows
        if cutoffs_ms and not t2_ms[0] <= cutoffs_ms[0] < t2_ms[-1]:
            raise InputError(
                f"The {windows[0].words} cutoff, {cutoffs_ms[0]:g} ms, is outside the T2 grid ({t2_ms[0]:g} to "
                f"{t2_ms[-1]:g} ms). Choose one inside it, or another grid with --method nnls and --t2-min or --t2-max."
            )
        if len(cutoffs_ms) > 1 and cutoffs_ms[1] <= cutoffs_ms[0]:
            raise InputError(
                f"The {windows[2].words} cutoff, {cutoffs_ms[1]:g} ms, must be above the {windows[0].words} cutoff, "
                f"{cutoffs_ms[0]:g} ms. "
                + ("Raise it with --free-water-cutoff." if plan.tissue.is_brain else "Lower --cutoff.")
            )
        self.t2_ms, self._plan = t2_ms, plan
        # A pool is its own window, wherever it lies.
        self.ends = [] if plan.settings.method == "pools" else [bins_up_to(t2_ms, cutoff) for cutoff in cutoffs_ms]
        self._windows = windows if self.ends else ()
        member = np.searchsorted(self.ends, range(len(t2_ms)), "right") == np.arange(len(self.ends) + 1)[:, None]
        self._moments = np.r_[member, member * np.log(t2_ms)].T.astype(np.float32, order="C")

    def maps(self, distribution: np.ndarray) -> dict[str, np.ndarray]:
        """Each window's fraction and mean T2 (NaN if it is empty), from (voxels, bins)."""
        fraction, log_t2 = np.ascontiguousarray((distribution @ self._moments).T).reshape(2, len(self.ends) + 1, -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean_t2 = np.exp(log_t2 / fraction)
        maps = {"geometric_mean_t2_ms": np.exp(log_t2.sum(0))}
        for window, share, t2_ms in zip(self._windows, np.minimum(fraction, 1), mean_t2, strict=False):
            maps |= {window.fraction: share, window.t2: t2_ms}
        if not self._plan.tissue.windows or "main_peak_t2_ms" in self._plan.tissue.leads:
            shares, t2_ms, _ = peaks(distribution, self.t2_ms)
            maps["main_peak_t2_ms"] = t2_ms[np.arange(len(shares)), shares.argmax(1)].astype(np.float32)
        return maps

    def named_interval(self, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        """From that of the share below the first cutoff: the first window's, and the second's if it is the last."""
        ends = [(low, high), (1 - high, 1 - low)][: 2 if len(self._windows) == 2 else 1]
        return {
            f"{window.fraction}_{end}": values
            for window, pair in zip(self._windows, ends, strict=False)
            for end, values in zip(("low", "high"), pair, strict=True)
        }


def peaks(distribution: np.ndarray, t2_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut (rows, bins) at its valleys. Gives each peak's share, mean T2 and spread in log T2, as (rows, peaks)."""
    bins, log_t2 = np.nan_to_num(distribution), np.log(t2_ms)
    rises = np.diff(bins, axis=1, prepend=0) > 0
    number = np.cumsum(rises & ~np.pad(rises, ((0, 0), (1, 0)))[:, :-1], axis=1).clip(1) - 1
    most = int(number.max()) + 1
    cells = (number + most * np.arange(len(bins))[:, None]).ravel()
    share, first, second = (
        np.bincount(cells, (bins * log_t2**power).ravel(), most * len(bins)).reshape(-1, most) for power in range(3)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return share, np.exp(first / share), np.sqrt((second / share - (first / share) ** 2).clip(0))


def share_in(distribution: np.ndarray, bins: slice) -> np.ndarray:
    """Each row's sum over these bins. As a product, it takes a third of the time."""
    part = distribution[:, bins]
    return np.asarray(part @ np.ones(part.shape[1], part.dtype))


def bins_up_to(t2_ms: np.ndarray, cutoff_ms: float) -> int:
    """How many bins count as at or below the cutoff, whatever the grid's rounding."""
    return int(np.searchsorted(t2_ms, cutoff_ms * (1 + 1e-9)))
