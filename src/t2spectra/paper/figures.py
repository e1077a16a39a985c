"""The two kinds of figure in the paper: errors against SNR, and maps side by side with region spectra."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from t2spectra.report.orientation import view_of
from t2spectra.report.styles import colour_table

METRIC_TITLES = {
    "distribution_mse": "MSE of the distribution",
    "wasserstein_ms": "Wasserstein distance (ms)",
    "mwf_squared_error": "Squared error of the MWF",
}
# Okabe and Ito's colours; a name keeps its colour from figure to figure.
_COLOURS = {"p2t2-fc": "#0072b2", "p2t2-convfc": "#56b4e9", "miml-variable": "#cc79a7", "miml": "#e69f00"}
_COLOURS |= {"default": "#009e73", "nnls:laplacian": "#999999", "nnls": "#d55e00", "truth": "black"}
_HIGHEST_MWF = 0.35


def errors_by_snr(levels: Sequence[float], errors: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Box plots of each estimator's errors, given by metric as (levels, cases)."""
    figure = Figure((11, 8.2), layout="constrained")
    width = 0.8 / len(errors)
    for ax, (metric, title) in zip(figure.subplots(3, sharex=True), METRIC_TITLES.items(), strict=True):
        for place, (name, own) in enumerate(errors.items()):
            at, colour = np.arange(len(levels)) - 0.4 + width * (place + 0.5), _colour(name)
            low, first, median, third, high = np.percentile(own[metric], [5, 25, 50, 75, 95], axis=1)
            ax.vlines(at, low, high, colour, linewidth=0.9)
            ax.bar(at, third - first, 0.85 * width, first, color=colour, label=name)
            ax.hlines(median, at - 0.42 * width, at + 0.42 * width, "white", linewidth=1.2)
            ax.plot(at, own[metric].mean(1), "o", color="black", markersize=2.5)
        ax.set(yscale="log", ylabel=title, xticks=range(len(levels)), xticklabels=[f"{snr:g}" for snr in levels])
        # Pure CSF is estimated almost exactly, and would stretch the scale over many decades.
        means = np.array([own[metric].mean(1) for own in errors.values()])
        ax.set_ylim(max(ax.dataLim.minposy / 1.3, means.min() / 30), 1.3 * ax.dataLim.ymax)
        ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel("SNR    (boxes: quartiles; whiskers: 5% and 95%; dots: means)")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=len(errors), frameon=False)
    return figure


def side_by_side(
    echo: np.ndarray,
    affine: np.ndarray,
    maps: Mapping[str, np.ndarray],
    regions: Mapping[str, np.ndarray],
    spectra: Mapping[str, Mapping[str, np.ndarray]],
    t2_ms: np.ndarray,
) -> Figure:
    """An echo with the regions' outlines, each estimator's MWF map, and `spectra[estimator][region]`.

    The slice is the one that holds most of the regions.
    """
    view = view_of(echo.shape, affine)
    index = np.sum([view.turn(region).mean((1, 2)) / region.mean() for region in regions.values()], 0).argmax()
    inside = np.isfinite(view.turn(next(iter(maps.values())))[index])
    box = np.ix_(*(np.arange(along.min(), along.max() + 1) for along in np.nonzero(inside)))
    look = {"aspect": view.size_mm[1] / view.size_mm[2], "interpolation": "nearest"}

    figure = Figure((13, 5.6), layout="constrained")
    halves = figure.add_gridspec(2, height_ratios=(1.15, 1))
    top, bottom = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    first, *others = top.subplots(1, len(maps) + 1, subplot_kw={"xticks": [], "yticks": [], "facecolor": "black"})
    first.imshow(view.turn(echo)[index][box], cmap="gray", **look)
    first.set_title("regions")
    for name, region in regions.items():
        if (shown := view.turn(region)[index][box]).any():
            rows, columns = np.nonzero(shown)
            first.contour(
                np.pad(shown, 1), [0.5], colors="#ffd700", linewidths=1, extent=_padded(shown), origin="lower"
            )
            first.text(columns.max() + 2, rows[columns.argmax()], name, color="#ffd700", fontsize=8, clip_on=True)
    first.set(xlim=(-0.5, shown.shape[1] - 0.5), ylim=(shown.shape[0] - 0.5, -0.5))
    colours = ListedColormap(colour_table("lajolla"))
    for ax, (name, mwf) in zip(others, maps.items(), strict=True):
        picture = ax.imshow(view.turn(mwf)[index][box], cmap=colours, vmin=0, vmax=_HIGHEST_MWF, **look)
        ax.set_title(name)
    top.colorbar(picture, ax=others, shrink=0.7, label="MWF", pad=0.01)

    for ax, region_name in zip(bottom.subplots(1, len(regions), squeeze=False)[0], regions, strict=True):
        for name, own in spectra.items():
            ax.plot(t2_ms, own[region_name], color=_colour(name), linewidth=1.3, label=name)
        ax.set(xscale="log", xlabel="T2 (ms)", title=f"Region {region_name}")
        ax.xaxis.set_major_formatter(ScalarFormatter())
        ax.spines[["top", "right"]].set_visible(False)
    bottom.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=len(spectra), frameon=False)
    return figure


def _padded(image: np.ndarray) -> tuple[float, float, float, float]:
    """The extent of an image with a border of one pixel."""
    return -1.5, image.shape[1] + 0.5, -1.5, image.shape[0] + 0.5


def _colour(name: str) -> str:
    return next(colour for start, colour in _COLOURS.items() if name.startswith(start))
