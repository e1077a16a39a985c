"""The lines of a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum


class Grade(IntEnum):
    GOOD = 0
    DOUBTFUL = 1
    POOR = 2


HEADLINES = {
    Grade.GOOD: "This scan passes every check.",
    Grade.DOUBTFUL: "Use this scan with care.",
    Grade.POOR: "Do not rely on this fit as it stands.",
}


@dataclass(frozen=True)
class Check:
    key: str
    title: str
    value: str
    grade: Grade
    finding: str
    advice: str = ""  # for when the grade is not good

    @property
    def text(self) -> str:
        return f"{self.finding} {self.advice}".strip() if self.grade else self.finding


def overall(checks: Iterable[Check]) -> Grade:
    return max((check.grade for check in checks), default=Grade.GOOD)


def graded(value: float, limits: tuple[float, float]) -> Grade:
    """`limits` are where it becomes doubtful and poor, and so tell which way is worse. NaN is doubtful."""
    if math.isnan(value):
        return Grade.DOUBTFUL
    worse = 1 if limits[1] > limits[0] else -1
    return Grade(sum(bool(worse * value > worse * limit) for limit in limits))
