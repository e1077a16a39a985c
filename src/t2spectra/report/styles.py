"""How each map is named and coloured, on the page and in plots alike."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from t2spectra.core.outputs import OUTPUTS, in_order
from t2spectra.core.result import Result

_SAMPLE = 20_000
_BY_NAME = {"flip_angle_deg": "batlow", "snr": "oslo", "misfit": "acton"}
_BY_UNIT = {"fraction": "lajolla", "ms": "navia", "signal units": "grayC"}  # Navia is the consensus for T2


@dataclass(frozen=True)
class Style:
    colours: str  # one of Crameri's scientific colour maps
    low: float
    high: float
    log: bool = False


def measures(names: Collection[str], column: str = "{}") -> list[str]:
    """The fractions and T2s of tissue whose `column` is among `names`. The first is the one that a page leads with."""
    pattern = re.compile(re.escape(column).replace(r"\{\}", r"(mwf|[a-z][a-z0-9_]*_(?:fraction|t2_ms))"))
    return in_order(match[1] for name in names if (match := pattern.fullmatch(name)))


def short_title(name: str) -> str:
    return "MWF" if name == "mwf" else OUTPUTS[name].title


def map_style(result: Result, name: str) -> Style:
    """A window in round numbers that holds nearly all of the map."""
    unit = OUTPUTS[name].unit
    colours = _BY_NAME.get(name) or _BY_UNIT.get(unit, "batlow")
    values = sample(result.voxels[_of_interval(name)])
    if _of_interval(name) == "water_t2_ms" and "fat_fraction" in result.voxels:  # in fat it means nothing
        values = values[sample(result.voxels["fat_fraction"]) < 0.5]
    values = values[np.isfinite(values)]
    low, high = (float(value) for value in np.percentile(values, [1, 98])) if len(values) else (1.0, 1.0)
    if unit == "ms":
        return Style(colours, _rounded(low * 0.95, np.floor), _rounded(high * 1.05, np.ceil), log=True)
    if unit == "degrees":
        return Style(colours, min(10 * (low // 10), 170.0), max(10 * np.ceil(high / 10), 180.0))
    if unit == "fraction":
        return Style(colours, 0.0, float(np.clip(np.ceil(20 * high) / 20, 0.2, 1)))
    return Style(colours, 0.0, max(_rounded(high, np.ceil), 3.0 if name == "misfit" else 0.0))


def sample(values: np.ndarray, count: int = _SAMPLE) -> np.ndarray:
    """At most `count` rows, evenly spread."""
    return values if len(values) <= count else values[np.linspace(0, len(values) - 1, count).astype(np.intp)]


@cache
def colour_table(name: str) -> np.ndarray:
    """256 rows of red, green and blue, from 0 to 1."""
    # Importing cmcrameri would import Matplotlib, which takes longer than the whole report.
    package = find_spec("cmcrameri")
    assert package and package.origin
    return np.loadtxt(Path(package.origin).parent / "cmaps" / f"{name}.txt")


def _of_interval(name: str) -> str:
    """The map whose interval `name` is an end of, or else `name`."""
    return name.removesuffix("_low").removesuffix("_high")


def _rounded(value: float, towards: np.ufunc) -> float:
    """To two significant digits."""
    if value <= 0:
        return 1.0
    step = 10 ** (np.floor(np.log10(value)) - 1)
    return float(f"{towards(value / step) * step:.2g}")
