"""Decays from a CSV or TSV table: a row for each, or a column for each beside one of echo times."""

import re
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.io.arrays.decay_axis import FEW_DECAYS, STEADY, steadiness_of_fall
from t2spectra.io.arrays.sheet import Sheet, read_sheet
from t2spectra.io.echo_times import TIME_COLUMN, counts_up, ms_per_unit, time_column
from t2spectra.io.limits import FEWEST_ECHOES
from t2spectra.io.results.tables import TableLayout

_NUMBER = r"(\d+(?:[.,p]\d+)?)"
_TIME_WITH_UNIT = re.compile(rf"{_NUMBER}[\s_(\[]*(?:ms|msec|s|sec)\b", re.IGNORECASE)
_TIME_HEADING = re.compile(rf"(?:te|t|time|echo[\s_-]*time)?[\s_=:-]*{_NUMBER}", re.IGNORECASE)
_ECHO_HEADING = re.compile(r"(?:echo|e|s|signal)[\s_#-]*\d+", re.IGNORECASE)
_PLAINLY_AN_ECHO = re.compile(rf"(?:te|echo)[\s_#=:-]*{_NUMBER}", re.IGNORECASE)  # T1 or S1 may be a tube or a sample
_QUANTITY = re.compile(r"[TRBMS][012](?![.,]?\d)", re.IGNORECASE)
_SUMMARY = re.compile(
    r"((grand )?totals?|sum|count|min(imum)?|max(imum)?|s\.?d|sem|std|st(d|andard)?\.? ?dev(iation)?)[.:]?",
    re.IGNORECASE,
)
_MEAN = re.compile(r"(mean|average|median)[.:]?", re.IGNORECASE)

Decays = tuple[np.ndarray, np.ndarray | None, list[str]]  # the signal, its echo times, and the decays' names


def read_table(path: Path) -> Scan:
    sheet, notes = _without_summaries(_with_numeric_headings(read_sheet(path)))
    signal, times, names = _in_columns(sheet) if _runs_down(sheet) else _in_rows(sheet)
    if signal.shape[1] < FEWEST_ECHOES:
        raise InputError(
            f"{path} has {signal.shape[1]} echo(es) a decay. Give a row for each decay and a column for each echo."
        )
    layout = TableLayout(".csv" if path.suffix.lower() == ".csv" else ".tsv", tuple(names) if any(names) else ())
    return Scan(signal, times, sources=(path.name,), notes=notes, layout=layout)


def _with_numeric_headings(sheet: Sheet) -> Sheet:
    """Headings such as 10, 20, 30 or 1, 2, 3 were read as the first row of values."""
    if len(sheet.values) < 2 or time_column(sheet) is not None:
        return sheet
    columns = range(len(sheet.places))
    texts, first = sheet.texts(0, columns), sheet.values[0]
    known = np.isfinite(first)
    below = np.nan_to_num(sheet.values[1:, known]).sum(axis=0)
    # No decay rises steadily, as times and numberings do.
    over_echoes = _rises(first[known]) and (below[0] > below[-1] or counts_up(first[known]))
    over_decays = any(map(TIME_COLUMN.fullmatch, texts)) and (np.diff(first[known]) > 0).all()
    if not (over_echoes or over_decays):
        return sheet
    headings = [f"{first[n]:.10g}" if known[n] else texts[n] if sheet.is_text[0, n] else "" for n in columns]
    return replace(sheet, headings=headings).part(range(1, len(sheet.rows)), columns)


def _without_summaries(sheet: Sheet) -> tuple[Sheet, tuple[str, ...]]:
    """Spreadsheets add totals and spreads, in columns or in the last rows. Those are no decays, though a mean is."""
    upward = ((row, sheet.texts(row, [0])[0]) for row in reversed(range(len(sheet.rows))))
    footer = takewhile(lambda named: _SUMMARY.fullmatch(named[1]) or _MEAN.fullmatch(named[1]), upward)
    rows = {row: name for row, name in footer if _SUMMARY.fullmatch(name)}
    columns = {column: name for column in sheet.number_columns if _SUMMARY.fullmatch(name := sheet.headings[column])}
    if len(rows) == len(sheet.rows):
        rows = {}
    if set(sheet.number_columns) <= {*columns, time_column(sheet)}:
        columns = {}
    if not rows and not columns:
        return sheet, ()
    names = ", ".join(dict.fromkeys([*rows.values(), *columns.values()]))
    kept = sheet.part(
        [row for row in range(len(sheet.rows)) if row not in rows],
        [column for column in range(len(sheet.places)) if column not in columns],
    )
    return kept, (f"Left out as statistics of the table: {names}. Rename any that is a decay.",)


def _runs_down(sheet: Sheet) -> bool:
    """Whether each decay is a column: by the headings or, where they do not tell, by the way the values fall."""
    columns, timing = sheet.number_columns, time_column(sheet)
    echoes = [heading for heading in sheet.headings if _PLAINLY_AN_ECHO.match(heading)]
    if len(sheet.values) < FEWEST_ECHOES or len(echoes) >= FEWEST_ECHOES:
        return False
    # Bare numbers in the headings may be times or, above all if they count up, number the echoes or the decays.
    stated = np.array([time for time in map(_heading_time_ms, sheet.headings) if time is not None])
    if len(stated) < FEWEST_ECHOES:
        if timing is not None or len(columns) <= FEWEST_ECHOES:
            return True
    elif timing is None and (not counts_up(stated) or len(sheet.values) <= FEW_DECAYS):
        return False
    down, across = (steadiness_of_fall(sheet.values[:, columns[1:]], axis) for axis in (0, 1))
    if timing is not None and down > 0.5 and not counts_up(sheet.values[:, timing]):
        return True
    if min(down, across) > STEADY and not any(map(_ECHO_HEADING.fullmatch, sheet.headings)):
        # Both ways fall. A first column that rises is then the echo times, unless it only counts the rows.
        first = sheet.values[:, columns[0]]
        if _rises(first) and not counts_up(first):
            return True
        raise InputError(
            f"The values of {sheet.path} fall along both its rows and its columns, so either may be the decays. "
            "Head the echoes' columns echo1, echo2, ..., or add a column headed TE."
        )
    return down > max(across, 0.5) and across <= STEADY


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values[np.isfinite(values)] % 1).any())


def _rises(values: np.ndarray) -> bool:
    return len(values) >= FEWEST_ECHOES and bool((np.diff(values) > 0).all())


def _in_columns(sheet: Sheet) -> Decays:
    columns = sheet.number_columns
    timing = time_column(sheet)
    # Beside the decays there may be a column that counts the echoes, and one of times with or without a heading.
    columns = [column for column in columns if column != timing and not counts_up(sheet.values[:, column])]
    if timing is None and len(columns) > 1 and _rises(sheet.values[:, columns[0]]):
        timing = columns.pop(0)
    if timing is None and len(columns) == 2 and not any(sheet.headings) and not _has_fractions(sheet.values):
        raise InputError(
            f"{sheet.path} may be two decays, or one with decimal commas. Add headings, or use decimal points."
        )
    if not columns:
        raise InputError(f"{sheet.path} holds no decay. Give a row for each, with a column for each echo.")
    times = None if timing is None else sheet.numbers([timing])[:, 0] * ms_per_unit(sheet.headings[timing])
    if times is not None and len(np.unique(times)) < len(times):
        raise InputError(
            f"{sheet.path} repeats echo times in its column {sheet.headings[timing or 0]!r}. "
            "Give each decay a column of its own, beside one column of times."
        )
    signal, names = sheet.numbers(columns).T, [sheet.headings[column] for column in columns]
    if times is None or counts_up(times):
        return signal, None, names
    return signal[:, np.argsort(times)], np.sort(times), names


def _in_rows(sheet: Sheet) -> Decays:
    sheet = _without_digits_in_quantities(sheet)
    headings = sheet.headings
    stated = np.array([_heading_time_ms(heading) for heading in headings], float)
    timed = np.flatnonzero(np.isfinite(stated)).tolist()
    numbered = [column for column, heading in enumerate(headings) if _ECHO_HEADING.fullmatch(heading)]
    times = None
    if len(timed) >= FEWEST_ECHOES:
        # Times that repeat are wrong or misread, and must not shuffle echoes for which the user gives the true ones.
        columns = timed if len(set(stated[timed])) < len(timed) else sorted(timed, key=lambda column: stated[column])
        times = None if counts_up(stated[columns]) else stated[columns]
        _check_none_untimed(sheet, columns)
    elif len(numbered) >= FEWEST_ECHOES:
        numbers = {column: int(re.sub(r"\D", "", headings[column])) for column in numbered}
        columns = sorted(numbers, key=numbers.__getitem__)
        if np.ptp(np.diff(sorted(numbers.values()))):
            raise InputError(
                f"The echo numbers in the headings of {sheet.path} skip or repeat, or a column is empty. "
                "Head each column with its echo time instead, such as TE10."
            )
    else:
        columns = _unnamed_echo_columns(sheet)
    others = [column for column in range(len(headings)) if column not in columns]
    names = [" ".join(filter(None, sheet.texts(row, others))) for row in range(len(sheet.rows)) if others]
    return sheet.numbers(columns), times, names


def _without_digits_in_quantities(sheet: Sheet) -> Sheet:
    """A column headed T2, B1 or S0 is no echo, unless it is one of a series such as S0, S1, S2."""
    initials = Counter(heading[0].upper() for heading in sheet.headings if re.match(r"\D\d", heading))
    headings = [
        heading[0] if _QUANTITY.match(heading) and initials[heading[0].upper()] < FEWEST_ECHOES else heading
        for heading in sheet.headings
    ]
    return replace(sheet, headings=headings)


def _check_none_untimed(sheet: Sheet, timed: list[int]) -> None:
    """A column of measurements whose time is lost or mistyped must not pass for the decays' names."""
    for column in set(sheet.number_columns) - set(timed):
        among_echoes = min(timed) < column < max(timed)
        unworded = not re.fullmatch(r"\D+", sheet.headings[column])
        if (among_echoes or unworded) and _has_fractions(sheet.values[:, column]):
            raise InputError(
                f"Column {column + 1} of {sheet.path} is headed {sheet.headings[column]!r}, which is no echo time. "
                "Correct the heading, or remove the column."
            )


def _unnamed_echo_columns(sheet: Sheet) -> list[int]:
    """The columns of numbers, but for one that counts the rows and any headed unlike the echoes'."""
    columns = sheet.number_columns
    with_digit = [column for column in columns if re.search(r"\d", sheet.headings[column])]
    if len(with_digit) >= FEWEST_ECHOES:
        return with_digit
    return columns[1:] if columns and counts_up(sheet.values[:, columns[0]]) else columns


def _heading_time_ms(heading: str) -> float | None:
    found = _TIME_WITH_UNIT.search(heading) or _TIME_HEADING.fullmatch(heading)
    return float(re.sub("[,pP]", ".", found[1])) * ms_per_unit(heading) if found else None
