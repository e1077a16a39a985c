"""What each protocol can show, from its rehearsals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.question import Candidate, Question
from t2spectra.workflows.planning.power import DESIGNS, MOST_PEOPLE, Design, chance_in_one, smallest_change
from t2spectra.workflows.planning.rehearse import Rehearsal

LEAST_SLOPE = 1e-6  # stands for a fit that does not follow the change, or moves against it
ENDS = ("", "_low", "_high")  # of the names of a figure and its range
_SPREADS = ("voxel_error", "voxel_scatter", "region_error", "region_scatter")


@dataclass(frozen=True)
class Prospect:
    """Of one protocol. Its `question` is settled, and percentages are of the true baseline."""

    candidate: Candidate
    question: Question
    rehearsals: tuple[Rehearsal, ...]

    def _each(self, figure: str) -> np.ndarray:
        return np.array([getattr(one, figure) for one in self.rehearsals])

    def _mean_and_sd(self, figure: str) -> dict[str, float]:
        return {figure: float(self._each(figure).mean()), f"{figure}_sd": float(self._each(figure).std(ddof=1))}

    def _scatter_percent(self, scanners: np.ndarray) -> float:
        """A region's scatter on these scanners, as the true change that would move the fit as far."""
        assert self.question.baseline
        slope = np.fmax(self._each("slope")[scanners].mean(), LEAST_SLOPE)
        return float(100 * _rms(self._each("region_scatter")[scanners]) / slope / self.question.baseline)

    def _with_visits(self, scatter_percent: float) -> float:
        return float(np.hypot(scatter_percent, self.question.between_visits_percent or 0))

    @cached_property
    def visit_percent(self) -> tuple[float, float, float]:
        """The deviation of one visit, then its 90% range: a jackknife over the scanners, on a log scale."""
        count = len(self.rehearsals)
        scatter = self._scatter_percent(np.ones(count, bool))
        without_one = [self._scatter_percent(kept) for kept in ~np.eye(count, dtype=bool)]
        error = np.sqrt(count - 1) * np.log(without_one).std()
        factor = np.exp(special.stdtrit(count - 1, 0.95) * error)
        return self._with_visits(scatter), self._with_visits(scatter / factor), self._with_visits(scatter * factor)

    def people(self, design: Design, effect_percent: float) -> list[int | None]:
        """In each group, then its range."""
        asked = self.question
        deviations = (design.deviation(visit, asked.between_people_percent or 0) for visit in self.visit_percent)
        return [design.people(abs(effect_percent) / each, asked.alpha, asked.power) for each in deviations]

    def row(self) -> dict[str, Any]:
        asked = self.question
        assert asked.effect_percent
        row = asdict(self.candidate) | {"measure": asked.measure, "baseline": asked.baseline}
        row |= self._mean_and_sd("bias") | {name: _rms(self._each(name)) for name in _SPREADS}
        row |= self._mean_and_sd("slope")
        worst = self._with_visits(max(map(self._scatter_percent, np.eye(len(self.rehearsals), dtype=bool))))
        for end, visit in zip((*ENDS, "_worst"), (*self.visit_percent, worst), strict=True):
            row[f"smallest_change_percent{end}"] = smallest_change(visit, asked.alpha, asked.power)
        row["effect_percent"] = asked.effect_percent
        row["chance_in_one_person"] = float(chance_in_one(asked.effect_percent, self.visit_percent[0], asked.alpha))
        for design in DESIGNS:
            counts = self.people(design, asked.effect_percent)
            row |= {f"people_{design.name}{end}": count for end, count in zip(ENDS, counts, strict=True)}
        return row | {"poor_fits": int(np.sum(self._each("verdict") == "poor")), "scanners": len(self.rehearsals)}

    def answer(self) -> str:
        row = self.row()
        smallest, low, high = (row[f"smallest_change_percent{end}"] for end in ENDS)
        size = abs(row["effect_percent"])
        change = f"{'loss' if row['effect_percent'] < 0 else 'rise'} of {size:g}%"
        if not row["slope"] > 0.1 or row["people_paired"] is None:
            return f"{self.candidate}: No. The fit hardly follows a {change}: it keeps {row['slope']:.0%} of it."
        opening = "Yes, even" if high <= size else "Not" if low > size else "Perhaps"
        poor = f" But {row['poor_fits']} of {row['scanners']} simulated fits were judged poor."
        paired, unpaired = (people_text(row[f"people_{name}"]) for name in ("paired", "unpaired"))
        return (
            f"{self.candidate}: {opening} in one person. Two visits would show a {change} with a chance of "
            f"{min(row['chance_in_one_person'], 0.99):.0%}, and the smallest change that they show reliably is "
            f"{smallest:.1f}%. A study needs {paired} people scanned twice, or two groups of {unpaired} scanned once."
            f"{poor if row['poor_fits'] else ''}"
        )


@dataclass(frozen=True, repr=False)
class Forecast:
    """What `plan_study` gives. As text, it is the question and each protocol's answer."""

    question: Question  # with the tissue's defaults filled in
    tissue: str
    prospects: Sequence[Prospect]

    def table(self) -> list[dict[str, Any]]:
        """The rows of `plan.tsv`; `pandas.DataFrame` takes them as they are."""
        return [prospect.row() for prospect in self.prospects]

    def figure(self) -> Any:
        """A Matplotlib figure: the chance in one person, and the people that each design needs, against the effect."""
        from t2spectra.workflows.planning.figure import draw_forecast

        return draw_forecast(self)

    @property
    def asked(self) -> str:
        question = self.question
        assert question.measure and question.effect_percent
        output, where = OUTPUTS[question.measure], "white matter" if self.tissue == "brain" else "tissue"
        return (
            f"Can I see the {output.words} {'fall' if question.effect_percent < 0 else 'rise'} by "
            f"{abs(question.effect_percent):g}%, from {question.baseline:.3g}{' ms' * (output.unit == 'ms')}, "
            f"in {question.region_voxels} voxel{'s' * (question.region_voxels > 1)} of {where}?"
        )

    @property
    def assumptions(self) -> str:
        question = self.question
        return (
            f"This takes one scanner, and one calibration for all scans. People differ by "
            f"{question.between_people_percent:g}%, and each visit by {question.between_visits_percent:g}% more than "
            f"is simulated. Tests are two-sided at {question.alpha:g}, with a power of {100 * question.power:g}%. "
            f"Ranges (90%) are what {question.scanners} simulated scanners leave open."
        )

    def __str__(self) -> str:
        return "\n\n".join([self.asked, *(prospect.answer() for prospect in self.prospects)])

    def __repr__(self) -> str:
        return f"<Forecast of {self.question.measure}: {len(self.prospects)} protocol(s)>"


def people_text(count: int | None) -> str:
    return f"{count:,}" if count else f"over {MOST_PEOPLE:,}"


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))
