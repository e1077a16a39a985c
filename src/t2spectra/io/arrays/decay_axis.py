"""Which axis holds the echoes, where a file does not say."""

import numpy as np

from t2spectra.core.repeats import is_one_train

STEADY = 0.8
FEW_DECAYS = 5  # so few may fall from one to the next by chance


def steadiness_of_fall(values: np.ndarray, axis: int) -> float:
    """How the mean of a table runs along an axis: 1 if it only falls, near 0 if it wanders, -1 if it only rises."""
    profile = np.nan_to_num(np.abs(values), posinf=0).mean(axis=1 - axis)
    profile = np.array([run.mean() for run in np.array_split(profile, min(len(profile), 32))])  # or noise would tell
    return float((profile[0] - profile[-1]) / (np.abs(np.diff(profile)).sum() or 1.0))


def counts_up(values: np.ndarray) -> bool:
    """Whether these are 1, 2, 3, ... or 0, 1, 2, ...: a numbering, and no measurement."""
    return len(values) > 1 and values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values)))


def rises(values: np.ndarray) -> bool:
    """As times do, and no decay."""
    values = values[np.isfinite(values)]
    return len(values) > 2 and values[0] >= 0 and bool((np.diff(values) >= 0).all()) and is_one_train(values)


def peaks_early(image: np.ndarray) -> bool:
    """Whether most bright pixels peak at the start of the last axis, as they do along echoes and not along slices."""
    curves = np.nan_to_num(np.abs(image), posinf=0).reshape(-1, image.shape[-1])
    peaks = curves.max(axis=1)
    bright = curves[peaks >= peaks.mean(dtype=float)]
    return bool(np.mean(bright.argmax(axis=1) < max(2, image.shape[-1] / 5)) > 0.6)
