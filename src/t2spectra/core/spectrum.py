"""A T2 grid with its named windows, and the maps that summarise a distribution on it."""

import numpy as np

from t2spectra.core.errors import InputError


class Spectrum:
    """The myelin, intra/extracellular and free water parts of a T2 grid. A bin at a cutoff is in the lower part."""

    def __init__(self, t2_ms: np.ndarray, myelin_cutoff_ms: float, free_water_cutoff_ms: float) -> None:
        if not t2_ms[0] <= myelin_cutoff_ms < t2_ms[-1]:
            raise InputError(
                f"The myelin cutoff, {myelin_cutoff_ms:g} ms, is outside the T2 grid ({t2_ms[0]:g} to {t2_ms[-1]:g} "
                "ms). Choose one inside it, or another grid with --method nnls and --t2-min or --t2-max."
            )
        if free_water_cutoff_ms <= myelin_cutoff_ms:
            raise InputError(
                f"The free water cutoff, {free_water_cutoff_ms:g} ms, must be above the myelin cutoff, "
                f"{myelin_cutoff_ms:g} ms. Raise it with --free-water-cutoff."
            )
        self.t2_ms = t2_ms
        self.myelin_bins = bins_up_to(t2_ms, myelin_cutoff_ms)
        window = np.searchsorted(
            [self.myelin_bins, bins_up_to(t2_ms, free_water_cutoff_ms)], range(len(t2_ms)), "right"
        )
        member = window == np.arange(3)[:, None]
        self._moments = np.r_[member, member * np.log(t2_ms)].T.astype(np.float32, order="C")

    def maps(self, distribution: np.ndarray) -> dict[str, np.ndarray]:
        """Each window's fraction and mean T2 (NaN if it is empty), from (voxels, bins)."""
        fraction, log_t2 = np.ascontiguousarray((distribution @ self._moments).T).reshape(2, 3, -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean_t2 = np.exp(log_t2 / fraction)
        fraction = np.minimum(fraction, 1)
        return {
            **dict(zip(("mwf", "ie_fraction", "free_water_fraction"), fraction, strict=True)),
            **dict(zip(("myelin_t2_ms", "ie_t2_ms", "free_water_t2_ms"), mean_t2, strict=True)),
            "geometric_mean_t2_ms": np.exp(log_t2.sum(0)),
        }


def bins_up_to(t2_ms: np.ndarray, cutoff_ms: float) -> int:
    """How many bins count as at or below the cutoff, whatever the grid's rounding."""
    return int(np.searchsorted(t2_ms, cutoff_ms * (1 + 1e-9)))
