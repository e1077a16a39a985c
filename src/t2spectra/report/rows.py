"""Rows of a study's tables, whose values may be numbers or the text that a file gave."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.report.packing import Packed, pack_measure
from t2spectra.report.styles import measures

MAX_REGIONS = 200

Row = Mapping[str, Any]


def text_of(row: Row, name: str) -> str | None:
    text = "" if row.get(name) is None else str(row[name]).strip()
    return None if text.lower() in ("", "n/a", "nan") else text


def value_of(row: Row, name: str) -> float:
    try:
        return float(row[name])
    except (KeyError, TypeError, ValueError):
        return math.nan


@dataclass(frozen=True)
class ByRegion:
    """A long table made wide: each array has a row for each region and a place for each scan or visit."""

    names: list[str]
    voxels: np.ndarray
    columns: dict[str, np.ndarray]  # only those that hold a number
    left_out: int  # regions past `MAX_REGIONS`

    def packed(self, measure: str, forms: Mapping[str, str]) -> dict[str, Packed]:
        """Those of a measure's columns that the table has. `forms` gives each a key, and how its name is made."""
        columns = {key: self.columns.get(form.format(measure)) for key, form in forms.items()}
        return {
            key: pack_measure(values, OUTPUTS[measure].unit) for key, values in columns.items() if values is not None
        }

    def at(self, name: str, column: str, places: list[int]) -> np.ndarray:
        if name not in self.names or column not in self.columns:
            return np.full(len(places), np.nan)
        return self.columns[column][self.names.index(name), places]


def by_region(rows: Iterable[Row], forms: Mapping[str, str], place_of: Callable[[Row], int], places: int) -> ByRegion:
    """A region is known by its name, as its label can differ between scans; by both, where labels share a name.

    Its size is read, and for every measure the column of each of `forms`.
    """
    rows = iter(rows)
    first = list(islice(rows, 1))
    own = {name for row in first for form in forms.values() for name in measures(row, form)}  # a lab's own tissue's
    columns = ["voxels", *(form.format(name) for name in measures({*OUTPUTS, *own}) for form in forms.values())]
    found: dict[str, list[tuple[int, str | None, np.ndarray]]] = {}
    left_out = set()
    for row in chain(first, rows):
        label = text_of(row, "label")
        name = text_of(row, "name") or f"label {label}"
        if name in found or len(found) < MAX_REGIONS:
            values = np.array([value_of(row, column) for column in columns])
            found.setdefault(name, []).append((place_of(row), label, values))
        else:
            left_out.add(name)

    regions: dict[str, np.ndarray] = defaultdict(lambda: np.full((places, len(columns)), np.nan))
    for name, entries in found.items():
        labels_in_places = {entry[:2] for entry in entries}
        shared = len(labels_in_places) > len({place for place, _ in labels_in_places})
        for place, label, values in entries:
            regions[f"{name} ({label})" if shared else name][place] = values
    names = list(regions)[:MAX_REGIONS]
    wide = np.array([regions[name] for name in names]).reshape(len(names), places, len(columns))
    known = {column: wide[..., i] for i, column in enumerate(columns) if np.isfinite(wide[..., i]).any()}
    return ByRegion(names, wide[..., 0], known, len(left_out) + len(regions) - len(names))
