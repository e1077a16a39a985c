"""Decays from a table: a row for each under headings that name the echoes, or a column for each beside their times."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.repeats import is_one_train
from t2spectra.core.scan import Scan
from t2spectra.io.arrays import cpmg, headings
from t2spectra.io.arrays.decay_axis import FEW_DECAYS, STEADY, counts_up, rises, steadiness_of_fall
from t2spectra.io.arrays.sheet import Sheet, read_sheet
from t2spectra.io.limits import FEWEST_ECHOES
from t2spectra.io.privacy import anonymous_name
from t2spectra.io.request import Request
from t2spectra.io.results.tables import TableLayout


class _Decays(NamedTuple):
    signal: np.ndarray
    times_ms: np.ndarray | None
    names: list[str]
    place: str  # where they were found
    constants: Sequence[int] = ()  # columns that were left out


def read_table(paths: Sequence[Path], request: Request) -> Scan:
    (path,) = paths
    sheet, totals = _without_totals(_with_numeric_headings(read_sheet(path, request.sheet)))
    timing = next(iter(sheet.named(request.time_column)), sheet.time_column)
    columns = sheet.named(request.columns) or _measured_columns(sheet, totals)
    if request.time_column or request.imaginary_columns or _runs_down(sheet, columns, timing):
        signal, times, names, place, constants = _in_columns(sheet, columns, timing, request)
    else:
        signal, times, names, place, constants = _in_rows(sheet, columns, totals, request)
    if signal.shape[1] < FEWEST_ECHOES or not len(signal):
        raise InputError(f"{path} holds no decay of {FEWEST_ECHOES} or more echoes. Give a row or a column for each.")
    if request.time_unit and times is None:
        raise InputError(f"{path} states no echo times, so --time-unit does nothing. Drop it, or add --time-column.")
    if times is not None and len(set(times)) == len(times):  # misread times must not shuffle the echoes
        signal, times = signal[:, np.argsort(times)], np.sort(times)
    notes = [f"Read {len(signal)} decay(s) of {signal.shape[1]} echoes {place}."]
    if totals:
        notes.append(f"Left out as statistics of the table: {', '.join(totals)}. Rename any that is a decay.")
    if constants:
        notes.append(f"Left out {_shown(constants)}, where every row has the same value.")
    layout = TableLayout(".csv" if path.suffix.lower() == ".csv" else ".tsv", tuple(names) if any(names) else ())
    return Scan(signal, times, sources=(anonymous_name("Table", paths),), notes=tuple(notes), layout=layout)


def _with_numeric_headings(sheet: Sheet) -> Sheet:
    """Headings such as 10, 20, 30 were read as values. They rise, as no decay does, and start no column of times."""
    first, texts, known = sheet.values[0], sheet.cells(0), np.isfinite(sheet.values[0])
    if len(sheet.values) < 2 or sheet.time_column is not None or not known.any():
        return sheet
    if any(map(headings.TIME_COLUMN.fullmatch, texts)) and (np.diff(first[known]) > 0).all():
        return sheet.part(slice(1, None), texts)
    left, right = np.nan_to_num(sheet.values[:, np.flatnonzero(known)[[0, -1]]], neginf=0, posinf=0).T
    over_echoes = counts_up(first[known]) or (rises(first[known]) and left[1:].sum() > right[1:].sum())
    if not over_echoes or (len(left) > 2 and np.allclose(np.diff(left), abs(left[1] - left[0]), rtol=0.05)):
        return sheet
    plain = [f"{v:.10g}" if np.isfinite(v) and text[-1] != "s" else text for v, text in zip(first, texts, strict=True)]
    return sheet.part(slice(1, None), plain)


def _without_totals(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """Spreadsheets add totals and spreads, in the last rows or as columns. Gives the names of both."""
    totals: list[str] = []
    kept = np.ones(len(sheet.values), bool)
    for row in range(len(kept) - 1, 0, -1):
        if not headings.STATISTIC.fullmatch(name := sheet.cells(row)[0]):
            break
        if headings.is_total(name):
            totals.insert(0, name)
            kept[row] = False
    if len(sheet.number_columns) > 2:
        totals += filter(headings.is_total, sheet.headings)
    return sheet if kept.all() else sheet.part(kept), list(dict.fromkeys(totals))


def _measured_columns(sheet: Sheet, totals: list[str]) -> list[int]:
    """Those of numbers, but for totals and a count of the rows. In a few rows, weak echoes may be 0, 1, 2 too."""
    suspects = sheet.number_columns if len(sheet.values) > FEW_DECAYS else sheet.number_columns[:1]
    counts = {column for column in suspects if counts_up(sheet.values[:, column])}
    return [column for column in sheet.number_columns if column not in counts and sheet.headings[column] not in totals]


def _runs_down(sheet: Sheet, columns: list[int], timing: int | None) -> bool:
    """Whether each decay is a column. Headings such as 17 or T1 may name echoes or samples: then the values tell."""
    if len(sheet.values) < FEWEST_ECHOES or sum(map(headings.is_echo, sheet.headings)) >= FEWEST_ECHOES:
        return False
    timed = len(headings.times(sheet.headings)) >= FEWEST_ECHOES
    columns = [column for column in columns if column != timing]
    if len(columns) < FEWEST_ECHOES + (not timed):
        return True
    down, across = (steadiness_of_fall(sheet.values[:, columns[1:]], axis) for axis in (0, 1))
    beside_times = timing is not None or rises(sheet.values[:, columns[0]])
    if across <= STEADY:
        return down > max(across, 0.5) or (beside_times and not timed)
    has_names = 0 not in sheet.number_columns
    # What rises beside c1, c2, ... may be the subjects' numbers, ages or visits.
    may_be_rows = len(headings.series(sheet.headings)) > FEW_DECAYS and (timing is None or has_names)
    if (may_be_rows and down > 0.5) if beside_times else (down > STEADY and not (timed or has_names)):
        raise InputError(
            f"The values of {sheet.path} fall along both its rows and its columns, so either may be the decays. "
            "Head the echoes' columns echo1, echo2, ..., or name a column of echo times with --time-column."
        )
    return beside_times and down > 0.5


def _in_columns(sheet: Sheet, columns: list[int], timing: int | None, request: Request) -> _Decays:
    if timing is None:  # then they are what rises at either side, and a numbering only for want of those
        sides = [column for column in sheet.number_columns[:2] + columns[-1:] if rises(sheet.values[:, column])]
        timing = min(sides, key=lambda column: counts_up(sheet.values[:, column]), default=None)
    constants = [] if request.columns else _constant_columns(sheet, columns)
    left_out = {timing, *constants}
    real, imaginary = cpmg.parts(sheet, [column for column in columns if column not in left_out], request)
    signal, names, place = sheet.numbers(real).T, [sheet.headings[column] for column in real], f"down {_shown(real)}"
    if real == [0, 1] and not (names[1] or request.columns or _has_fractions(signal)):
        raise InputError(f"{sheet.path} may be two decays, or one with decimal commas. Add headings or decimal points.")
    if imaginary:
        signal = cpmg.phased(signal, sheet.numbers(imaginary).T)
        place += f", phased with the imaginary part in {_shown(imaginary)}"
    times, unit = (None, "") if timing is None else _times_in_column(sheet, timing, request)
    if timing is not None and unit:
        place += f", with times in {unit} from column {timing + 1}"
    return _Decays(signal, times, names, place, constants)


def _constant_columns(sheet: Sheet, columns: list[int]) -> list[int]:
    """Such as a region's area. Zeros are a decay with no signal, which keeps its place."""
    values = sheet.values[:, columns]
    is_constant = (values == values[0]).all(axis=0) & np.isfinite(values[0]) & (values[0] != 0)
    return np.compress(is_constant, columns).tolist()


def _times_in_column(sheet: Sheet, timing: int, request: Request) -> tuple[np.ndarray | None, str]:
    stated = sheet.numbers([timing])[:, 0]
    times, unit = cpmg.in_ms(stated, headings.unit(sheet.headings[timing]), request, sheet.path)
    if (untimed := sheet.lines[~np.isfinite(stated)]).size:
        raise InputError(f"{sheet.path}, line {untimed[0]}: the echo time is missing. Add it, or remove the line.")
    if times is not None and not is_one_train(times):
        raise InputError(f"{sheet.path} repeats echo times in column {timing + 1}. Give each decay its own column.")
    return times, unit


def _in_rows(sheet: Sheet, columns: list[int], totals: list[str], request: Request) -> _Decays:
    titles = [sheet.headings[column] for column in columns] if request.columns else sheet.headings
    places = columns if request.columns else range(len(titles))
    timed, series = headings.times(titles), headings.series(titles)
    times, unit = None, ""
    if len(timed) >= (len(titles) if request.columns else max(len(series), FEWEST_ECHOES)):
        own = "ms" if any(headings.unit(titles[place]) for place in timed) else ""
        times, unit = cpmg.in_ms(np.array(list(timed.values())), own, request, sheet.path)
        echoes = [places[place] for place in (timed if unit else sorted(timed, key=timed.__getitem__))]
    elif request.columns:
        echoes = columns
    elif any(titles[column] for column in columns[1:]):
        echoes = series
    else:
        echoes = list(range(min(columns, default=0), max(columns, default=0) + 1))
    if not echoes or (not request.columns and _is_doubtful(sheet, columns, echoes)):
        raise InputError(
            f"The headings of {sheet.path} do not say which columns are echoes, or skip or repeat one. "
            "Head each with its time, such as TE10, or name them with --columns, such as 3:34."
        )
    signal = sheet.numbers(echoes)
    if (empty := np.compress(np.isnan(signal).all(axis=0), echoes)).size:
        raise InputError(f"Column {empty[0] + 1} of {sheet.path}, an echo, has no values. Leave it out with --columns.")
    others = {column for column, title in enumerate(sheet.headings) if title not in totals} - set(echoes)
    place = f"across {_shown(echoes)}" + (f", with times in {unit} from the headings" if unit else "")
    return _Decays(signal, times, sheet.names(sorted(others)), place)


def _is_doubtful(sheet: Sheet, columns: list[int], echoes: list[int]) -> bool:
    """An echo whose heading is lost or mistyped must not pass for a name, nor a subject's number for an echo."""
    first, last, titles = min(echoes), max(echoes), sheet.headings
    if last > first and not titles[last]:
        return bool((2 * np.abs(sheet.values[:, first]) < np.abs(sheet.values[:, first + 1])).all())
    others = set(columns) - set(echoes)
    return any(first < n < last or headings.is_echo(titles[n]) or (n > last and not titles[n]) for n in others)


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values[np.isfinite(values)] % 1).any())


def _shown(columns: Sequence[int]) -> str:
    """Counted from 1, as --columns takes them."""
    runs = np.split(np.add(columns, 1), np.flatnonzero(np.abs(np.diff(columns)) != 1) + 1)
    spans = [f"{run[0]}:{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs if len(run)]
    return f"column{'s' * (len(columns) > 1)} {','.join(spans[:12])}{',...' * (len(spans) > 12)}"
