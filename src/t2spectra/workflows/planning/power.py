"""The power of two-sided t-tests, and the people that they need."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy import special

MOST_PEOPLE = 1_000_000


@dataclass(frozen=True)
class Design:
    name: str
    words: str
    groups: int
    is_repeated: bool  # if so, each person gives a difference, from which their own level drops out

    def deviation(self, visit: float, people: float) -> float:
        """Of what each person gives, from the standard deviations of a visit and between people."""
        return float(np.hypot(visit, visit if self.is_repeated else people))

    def power(self, count: int, size: float, alpha: float) -> float:
        """With `count` people a group, for an effect of `size` deviations. Only its own direction is a finding."""
        freedom, shift = self.groups * (count - 1), size * np.sqrt(count / self.groups)
        critical = special.stdtrit(freedom, 1 - alpha / 2)
        missed = special.nctdtr(freedom, shift, critical)
        return float(1 - missed if np.isfinite(missed) else shift > critical)  # it is NaN far out in a tail

    def people(self, size: float, alpha: float, power: float) -> int | None:
        """The fewest in each group; None if over `MOST_PEOPLE`."""
        counts = range(2, MOST_PEOPLE + 1)
        index = bisect_left(counts, power, key=lambda count: self.power(count, size, alpha))
        return counts[index] if index < len(counts) else None


DESIGNS = (
    Design("paired", "One group, scanned twice", 1, True),
    Design("trial", "Two groups, scanned twice", 2, True),
    Design("unpaired", "Two groups, scanned once", 2, False),
)


def smallest_change(visit: float, alpha: float, power: float) -> float:
    """That two visits of one person show with this chance, where the deviation of a visit is known."""
    return float((special.ndtri(1 - alpha / 2) + special.ndtri(power)) * np.sqrt(2) * visit)


def chance_in_one(effect: np.ndarray | float, visit: float, alpha: float) -> np.ndarray:
    return np.asarray(special.ndtr(np.abs(effect) / (np.sqrt(2) * visit) - special.ndtri(1 - alpha / 2)))
