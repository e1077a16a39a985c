"""The errors of several estimators on the same cases, and the tables that are made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from t2spectra.paper.figures import METRIC_TITLES
from t2spectra.paper.page import Claim, TextTable
from t2spectra.paper.published import SIGNIFICANT
from t2spectra.workflows.evaluate import METRICS, Errors, p_lower, summary

MAIN = "p2t2-fc"


@dataclass(frozen=True)
class Comparison:
    levels: Sequence[float]
    errors: dict[str, Errors]  # by estimator: each of `METRICS` and "mwf_correlation", a row for each level

    def at(self, name: str, metric: str, levels: Sequence[float] | None = None) -> np.ndarray:
        return self.errors[name][metric][[self.levels.index(snr) for snr in levels or self.levels]].astype(float)

    def mean(self, name: str, metric: str, levels: Sequence[float] | None = None) -> float:
        return float(self.at(name, metric, levels).mean())

    def ratio(self, name: str, other: str, metric: str, levels: Sequence[float] | None = None) -> float:
        return self.mean(name, metric, levels) / self.mean(other, metric, levels)

    def p(self, other: str, metric: str, levels: Sequence[float] | None = None) -> float:
        """Of P2T2-FC erring less. A case is the same tissue at every level, so it counts once."""
        return p_lower(self.at(MAIN, metric, levels).mean(0), self.at(other, metric, levels).mean(0))

    def wins(self, paper: str, other: str, metric: str, levels: Sequence[float]) -> Claim:
        """That P2T2-FC errs significantly less than `other` at each of these levels."""
        won = [snr for snr in levels if self.p(other, metric, [snr]) < SIGNIFICANT]
        changes = ", ".join(f"{self.ratio(MAIN, other, metric, [snr]) - 1:+.1%} at {snr:g}" for snr in levels)
        ours = f"Against {other}: {changes}. Lower with p < 1e-4 at {len(won)} of {len(levels)} levels."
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
        rows = []
        for snr in self.levels:
            for name in self.errors:
                row: dict[str, Any] = {"experiment": experiment, "snr": snr, "estimator": name}
                for metric in METRICS:
                    row |= summary(metric, self.at(name, metric, [snr])[0], self.at(MAIN, metric, [snr])[0])
                rows.append(row | {"mwf_correlation": self.mean(name, "mwf_correlation", [snr])})
        return rows


def figure(value: float) -> str:
    return f"{value:.5f}" if abs(value) < 0.1 else f"{value:#.3g}".rstrip(".") if value < 999 else f"{value:.0f}"


def p_value(p: float) -> str:
    return "< 1e-4" if p < SIGNIFICANT else f"{p:.2g}"
