"""The errors of several estimators on the same cases, and the tables that are made of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from t2spectra.paper.figures import METRIC_TITLES
from t2spectra.paper.page import Claim, TextTable
from t2spectra.paper.published import SIGNIFICANT
from t2spectra.workflows.candidates import Candidate
from t2spectra.workflows.evaluate import METRICS, Errors, p_lower, summary

MAIN = "p2t2-fc"


@dataclass(frozen=True)
class Comparison:
    levels: Sequence[float]
    errors: dict[str, Errors]  # by estimator: each of `METRICS` and "mwf_correlation", a row for each level
    retrained: Sequence[dict[str, Errors]] = ()  # of some estimators, trained again from seeds 1, 2, ...

    @classmethod
    def of(
        cls,
        levels: Sequence[float],
        errors_of: Callable[[Candidate], Errors],
        candidates: Sequence[Candidate],
        retrained: Sequence[dict[str, Candidate]] = (),
    ) -> "Comparison":
        errors = {each.name: errors_of(each) for each in candidates}
        return cls(levels, errors, [{name: errors_of(each) for name, each in again.items()} for again in retrained])

    @property
    def trainings(self) -> list["Comparison"]:
        return [Comparison(self.levels, self.errors | again) for again in ({}, *self.retrained)]

    def at(self, name: str, metric: str, levels: Sequence[float] | None = None) -> np.ndarray:
        return self.errors[name][metric][[self.levels.index(snr) for snr in levels or self.levels]].astype(float)

    def mean(self, name: str, metric: str, levels: Sequence[float] | None = None) -> float:
        return float(self.at(name, metric, levels).mean())

    def ratio(self, name: str, other: str, metric: str, levels: Sequence[float] | None = None) -> float:
        return self.mean(name, metric, levels) / self.mean(other, metric, levels)

    def changes(self, name: str, other: str, metric: str, levels: Sequence[float]) -> list[float]:
        """By what share `name` errs more than `other`, in each training."""
        return [each.ratio(name, other, metric, levels) - 1 for each in self.trainings]

    def p(self, other: str, metric: str, levels: Sequence[float] | None = None) -> float:
        """Of P2T2-FC erring less. A case is the same tissue at every level, so it counts once."""
        return p_lower(self.at(MAIN, metric, levels).mean(0), self.at(other, metric, levels).mean(0))

    def wins(self, paper: str, other: str, metric: str, levels: Sequence[float]) -> Claim:
        """That P2T2-FC errs significantly less than `other` at each of these levels, in every training."""
        won = [snr for snr in levels if all(each.p(other, metric, [snr]) < SIGNIFICANT for each in self.trainings)]
        changes = ", ".join(f"{span(self.changes(MAIN, other, metric, [snr]))} at {snr:g}" for snr in levels)
        always = f", in all {len(self.trainings)} trainings," if self.retrained else ""
        ours = f"Against {other}: {changes}. Lower with p < 1e-4{always} at {len(won)} of {len(levels)} levels."
        return Claim(paper, ours, len(won) == len(levels))

    def tables(self) -> list[TextTable]:
        return [
            TextTable(
                title,
                ["SNR", *self.errors],
                [
                    [f"{snr:g}", *(figure(self.mean(name, metric, [snr])) for name in self.errors)]
                    for snr in self.levels
                ],
            )
            for metric, title in (METRIC_TITLES | {"mwf_correlation": "Correlation of the MWF with the truth"}).items()
        ]

    def scores(self, experiment: str) -> list[dict[str, Any]]:
        shown = [(name, name, self) for name in self.errors]
        for seed, (again, training) in enumerate(zip(self.retrained, self.trainings[1:], strict=True), 1):
            shown += [(f"{name}-seed{seed}", name, training) for name in again]
        rows = []
        for snr in self.levels:
            for title, name, own in shown:
                row: dict[str, Any] = {"experiment": experiment, "snr": snr, "estimator": title}
                for metric in METRICS:
                    row |= summary(metric, own.at(name, metric, [snr])[0], own.at(MAIN, metric, [snr])[0])
                rows.append(row | {"mwf_correlation": own.mean(name, "mwf_correlation", [snr])})
        return rows


def span(changes: Sequence[float]) -> str:
    """The least and the greatest, in percent."""
    return " to ".join(dict.fromkeys(f"{change:+.1%}" for change in (min(changes), max(changes))))


def figure(value: float) -> str:
    if abs(value) < 0.1:
        return f"{value:.5f}"
    return f"{value:#.3g}".rstrip(".") if value < 999 else f"{value:.0f}"


def p_value(p: float) -> str:
    return "< 1e-4" if p < SIGNIFICANT else f"{p:.2g}"
