"""Echo times that the user gives: a list, a file or a spacing."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.paths import expanded
from t2spectra.core.protocol import first_times
from t2spectra.core.repeats import is_one_train
from t2spectra.core.scan import Scan
from t2spectra.io.arrays.decay_axis import counts_up
from t2spectra.io.arrays.headings import MS_PER_UNIT, unit
from t2spectra.io.arrays.sheet import read_sheet
from t2spectra.io.files import read_json
from t2spectra.io.nifti.sidecar import check_seconds, stated_times_ms
from t2spectra.io.request import Given

SHORTEST_SPACING_MS = 0.05
_TYPED_LIST = re.compile(r"([\d.,;\s\[\]+-]|(?<=[\d\s\]])ms)+")


def given_times_ms(given: Any) -> np.ndarray:
    """Times from numbers, from text such as "10,20,30", or from the text or JSON file that `given` names."""
    if isinstance(given, str) and _TYPED_LIST.fullmatch(given):
        given = re.findall(r"[\d.+-]+", given)
    elif isinstance(given, str | os.PathLike):
        path = expanded(Path(given))
        if not os.path.exists(path):  # noqa: PTH110 (a long mistyped list is too long a name for Path)
            raise InputError(
                f"The echo times {given} are neither a list of numbers nor a file. Write them like 10,20,30."
            )
        return _from_json(path) if path.suffix.lower() == ".json" else _from_text(path)
    return _numbers(given, "The echo times")


def _numbers(values: Any, title: str) -> np.ndarray:
    try:
        return np.asarray(values, float).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"{title} must be a list of numbers, in ms: {error}.") from error


def _from_json(path: Path) -> np.ndarray:
    """A list in ms, or `echo_times_ms` as in `fit.json`, or `EchoTime` in seconds as in BIDS."""
    content = read_json(path)
    if not isinstance(content, dict):
        return _numbers(content, f"The echo times in {path}")
    if "echo_times_ms" in content:
        return _numbers(content["echo_times_ms"], f"The echo times in {path}")
    times = stated_times_ms(content, path)
    if len(times) < 2:
        raise InputError(f'{path} lists no echo times. Write [10, 20, ...] in ms, or {{"EchoTime": [0.01, ...]}} in s.')
    check_seconds(times, path)
    return times


def _from_text(path: Path) -> np.ndarray:
    sheet = read_sheet(path)
    timing = sheet.time_column
    columns = sheet.number_columns
    if timing is not None and (timing + 1 not in columns or sheet.headings[timing + 1]):  # or it has decimal commas
        columns = [timing]
    if len(columns) == 2 and counts_up(sheet.values[:, columns[0]]):
        columns = columns[1:]
    times = sheet.numbers(columns).ravel()
    if len(columns) > 1:
        times = times[~np.isnan(times)]  # the last row of a wrapped list is short
    if timing is None and counts_up(times) and any(sheet.headings):
        raise InputError(f"{path} only counts the echoes. Add their times in ms, in a column headed TE.")
    if len(columns) > 1 and len(sheet.values) > 1 and (np.diff(times) <= 0).any():
        raise InputError(
            f"{path} has {len(columns)} columns of numbers, and it is unclear which are echo times. "
            "Head their column TE, or give one time on each line, with a point as the decimal mark."
        )
    return times if timing is None else times * MS_PER_UNIT.get(unit(sheet.headings[timing]), 1.0)


def what_is_given(times_ms: Any, spacing_ms: float | None) -> Given:
    return "times" if times_ms is not None else "spacing" if spacing_ms is not None else None


def with_times(scan: Scan, times_ms: ArrayLike | None, spacing_ms: float | None, first_ms: float | None = None) -> Scan:
    """The user's times or spacing win over the header's, with a note where they differ."""
    if spacing_ms is not None:
        times_ms = _spaced_times_ms(scan, spacing_ms, first_ms)
    stated, notes = scan.echo_times_ms, scan.notes
    if times_ms is None:
        if stated is not None and is_one_train(stated) and (again := stated[1:][np.diff(stated) == 0]).size:
            notes += (f"The echo time {again[0]:g} ms is stated more than once, and was taken to be acquired so.",)
        return replace(scan, notes=notes)
    times_ms = np.asarray(times_ms)
    if stated is not None and len(stated) == len(times_ms) and not np.allclose(stated, times_ms, rtol=0.01):
        given, own = first_times(times_ms, 3), first_times(stated, 3)
        notes += (f"The given echo times ({given} ms) were used instead of the header's ({own} ms).",)
    return replace(scan, echo_times_ms=times_ms, notes=notes)


def _spaced_times_ms(scan: Scan, spacing_ms: float, first_ms: float | None) -> np.ndarray:
    """Without a first time, a header that agrees with the spacing keeps its own: it knows of a late or missing echo."""
    stated = scan.echo_times_ms
    if first_ms is None and stated is not None and len(stated) > 1:
        gaps = np.diff(np.unique(stated))
        if is_one_train(stated) and np.isclose(gaps[gaps < 1.5 * gaps.min()].mean(), spacing_ms, rtol=0.01):
            return stated
    return (spacing_ms if first_ms is None else first_ms) + spacing_ms * np.arange(scan.echoes, dtype=float)


def check_spacing(spacing_ms: float | None, first_ms: float | None) -> None:
    if spacing_ms is None and first_ms is not None:
        raise InputError(
            "A first echo time goes with a spacing. Add --echo-spacing, or give all times with --echo-times."
        )
    for title, value in (("echo spacing", spacing_ms), ("first echo time", first_ms or None)):  # a decay may start at 0
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"The {title} is {value:g}. It must be a positive number of milliseconds (ms).")
        if value is not None and value < SHORTEST_SPACING_MS:
            raise InputError(
                f"The {title}, {value:g}, looks like seconds. Give it in milliseconds (ms): {1000 * value:g}."
            )
