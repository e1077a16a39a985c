"""A picture of a fitted phantom beside its truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from t2spectra.core.result import Result
from t2spectra.report.plots import plot_map


def write_comparison(result: Result, true_mwf: np.ndarray, path: Path) -> None:
    """`true_mwf` has a value for each row of `result.voxels`."""
    voxels = result.voxels
    panels = {
        "True MWF": true_mwf,
        "Fitted MWF": voxels["mwf"],
        "Width of its 90% interval": voxels["mwf_high"] - voxels["mwf_low"],
    }
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    *fractions, last = figure.subplots(1, len(panels) + 1)
    for ax, (title, values) in zip(fractions, panels.items(), strict=True):
        shown = replace(result, voxels=voxels | {"mwf": values})
        plot_map(shown, ax=ax, vmin=0, vmax=0.35, colorbar=ax is fractions[-1]).set_title(title)
    plot_map(result, "geometric_mean_t2_ms", ax=last)
    figure.savefig(path, dpi=100)
