"""Tells an echo time that was acquired twice from times that are wrong."""

import numpy as np
from numpy.typing import ArrayLike


def is_one_train(times_ms: ArrayLike) -> bool:
    """Whether so few times repeat that these are not several runs, and no repeat stands for a gap in an even train."""
    count, distinct = np.size(times_ms), np.unique(times_ms)
    if len(distinct) == count:
        return True
    if len(distinct) < 3 or count - len(distinct) > max(count // 4, 1):
        return False
    steps = np.diff(distinct) / np.diff(distinct).min()
    return not (np.allclose(steps, np.rint(steps), atol=0.15) and np.rint(steps).sum() + 1 == count)
