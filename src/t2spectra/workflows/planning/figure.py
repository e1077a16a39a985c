"""A forecast's picture."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from t2spectra.workflows.planning.power import DESIGNS, chance_in_one

if TYPE_CHECKING:
    from t2spectra.workflows.planning.forecast import Forecast


def draw_forecast(forecast: "Forecast") -> Figure:
    question = forecast.question
    assert question.effect_percent
    size, is_loss = abs(question.effect_percent), question.effect_percent < 0
    effects = np.linspace(size / 4, min(3 * size, 100) if is_loss else 3 * size, 45)
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    alone, *groups = axes = figure.subplots(1, 1 + len(DESIGNS))
    for number, prospect in enumerate(forecast.prospects):
        in_one = np.array([chance_in_one(effects, visit, question.alpha) for visit in prospect.visit_percent])
        people = [np.array([prospect.people(design, effect) for effect in effects], float).T for design in DESIGNS]
        colour, dashes = f"C{number}", ("-", "--", ":")[number // 10 % 3]
        for ax, (typical, *ends) in zip(axes, [in_one, *people], strict=True):
            label = str(prospect.candidate) if ax is alone else None
            ax.plot(effects, typical, color=colour, linestyle=dashes, label=label)
            ax.fill_between(effects, *ends, color=colour, alpha=0.15, linewidth=0)
    alone.set(title="One person, scanned twice", ylabel="Chance of finding it", ylim=(0, 1.01))
    alone.yaxis.set_major_formatter(PercentFormatter(1))
    alone.axhline(question.power, color="0.5", linewidth=0.8, linestyle=":")
    for ax, design in zip(groups, DESIGNS, strict=True):
        ax.set(title=design.words, ylabel="People" if design.groups == 1 else "People in each group", yscale="log")
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        ax.yaxis.set_major_formatter("{x:,.0f}")
    for ax in axes:
        ax.axvline(size, color="0.5", linewidth=0.8, linestyle=":")
        ax.set(xlabel=f"True {'loss' if is_loss else 'rise'} (%)", xlim=(0, effects[-1]))
        ax.spines[["top", "right"]].set_visible(False)
    figure.suptitle(forecast.asked)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
