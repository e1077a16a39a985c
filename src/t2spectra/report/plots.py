"""Maps, spectra and decays on Matplotlib axes. Each function makes a figure unless it is given `ax`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.result import Result
from t2spectra.core.space import on_grid
from t2spectra.fitting.quality import predicted_decays
from t2spectra.fitting.regions import fitted_rows, scalar_maps
from t2spectra.report.orientation import view_of
from t2spectra.report.styles import colour_table, map_style, sample

Where = int | Sequence[int] | ArrayLike | None
_VOXELS_DRAWN = 100
_EDGES = ((0.03, 0.5), (0.97, 0.5), (0.5, 0.965), (0.5, 0.03))  # left, right, top, bottom


def plot_map(
    result: Result,
    name: str | None = None,
    index: int | None = None,
    *,
    ax: Axes | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    cmap: Any = None,
    colorbar: bool = True,
) -> Axes:
    """One slice of a map, oriented and coloured as in the report; the middle fitted slice unless `index` is given.

    Without a `name`, it is the map that the tissue leads with.
    """
    name = name or result.leads[0]
    if result.mask.ndim < 2:
        raise InputError("This result holds independent decays, and has no map. Use plot_spectrum or plot_decay.")
    if name not in (names := [*scalar_maps(result), "flags"]):
        raise InputError(f"This result has no map {name!r}. Choose one of: {', '.join(names)}.")
    view = view_of(result.mask.shape, result.affine)
    mask = view.turn(result.mask)
    if index is None:
        fitted = np.flatnonzero(mask.any((1, 2)))
        index = int(fitted[len(fitted) // 2])
    if not -len(mask) <= index < len(mask):
        raise InputError(f"There is no slice {index}. Choose one from 0 to {len(mask) - 1}.")

    style = map_style(result, name)
    scale = LogNorm if style.log and (vmin is None or vmin > 0) else Normalize
    ax = ax or _new_axes()
    picture = ax.imshow(
        np.ma.masked_where(~mask[index], view.turn(getattr(result, name))[index]),
        cmap=cmap or ListedColormap(colour_table(style.colours), style.colours),
        norm=scale(style.low if vmin is None else vmin, style.high if vmax is None else vmax),
        aspect=view.size_mm[1] / view.size_mm[2],
        origin="upper",
        interpolation="nearest",
    )
    ax.set(facecolor="black", xticks=[], yticks=[], title=OUTPUTS[name].title)
    for letter, (x, y) in zip(view.edges, _EDGES, strict=False):
        text = ax.text(x, y, letter, ha="center", va="center", color="white", weight="bold", transform=ax.transAxes)
        text.set_path_effects([withStroke(linewidth=2.5, foreground="black")])
    if colorbar:
        bar = ax.figure.colorbar(picture, ax=ax, shrink=0.8, label=OUTPUTS[name].unit)
        if scale is LogNorm:
            _plain_log_ticks(bar.ax.yaxis)
    return ax


def plot_spectrum(result: Result, where: Where = None, *, ax: Axes | None = None, **line: Any) -> Axes:
    """The T2 distribution of a voxel, or the mean of several over a faint sample of them.

    `where` is a voxel's index or a boolean array of the maps' shape; None is every voxel. `line` goes to `ax.plot`.
    """
    rows = _rows(result, where)
    ax = ax or _new_axes()
    spectra = result.voxels["distribution"]
    (mean,) = ax.plot(result.t2_ms, spectra[rows].mean(0, dtype=float), **line)
    if len(rows) > 1:
        drawn = spectra[sample(rows, _VOXELS_DRAWN)]
        ax.plot(result.t2_ms, drawn.T, color=mean.get_color(), linewidth=0.5, alpha=0.15, zorder=1)
    for cutoff_ms in result.plan.cutoffs_ms:
        ax.axvline(cutoff_ms, color="0.6", linewidth=0.8, linestyle=":")
    ax.set(xscale="log", xlim=result.t2_ms[[0, -1]], xlabel="T2 (ms)", ylabel="Fraction")
    _plain_log_ticks(ax.xaxis)
    return ax


def plot_decay(result: Result, where: Where = None, *, ax: Axes | None = None, **line: Any) -> Axes:
    """The fitted decay as a line and, unless the result was reopened, the measured one as dots.

    Several voxels are averaged. `where` and `line` are as for `plot_spectrum`.
    """
    rows = _rows(result, where)
    ax = ax or _new_axes()
    (fitted,) = ax.plot(result.echo_times_ms, predicted_decays(result, rows).mean(0, dtype=float), **line)
    if result.decays is not None:
        ax.plot(result.echo_times_ms, result.decays[rows].mean(0, dtype=float), ".", color=fitted.get_color())
    ax.set(xlabel="Echo time (ms)", ylabel="Signal")
    return ax


def _rows(result: Result, where: Where) -> np.ndarray:
    """The fitted rows of `result.voxels` that `where` picks."""
    if "distribution" not in result.voxels:
        raise InputError("This result was saved without its distributions. Fit it again without --no-distribution.")
    shape = result.mask.shape
    chosen = np.asarray(np.ones(shape, bool) if where is None else where)
    if chosen.dtype != bool:
        index, chosen = tuple(np.atleast_1d(chosen).tolist()), np.zeros(shape, bool)
        if len(index) > len(shape) or np.prod(shape[len(index) :]) > 1 or not all(map(_is_index, index, shape)):
            raise InputError(f"That is no voxel of maps of shape {shape}. Give an index, or a boolean array.")
        chosen[index] = True
    rows = fitted_rows(result)
    rows = rows[on_grid(chosen, shape, "The selection")[result.mask][rows]]
    if not len(rows):
        raise InputError("No voxel was fitted there. Choose one inside the mask.")
    return rows


def _is_index(index: Any, length: int) -> bool:
    return isinstance(index, int) and -length <= index < length


def _new_axes() -> Axes:
    return pyplot.subplots(layout="constrained")[1]


def _plain_log_ticks(axis: Any) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 6 * low else MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
