"""The headings and the block of values in a text file or a workbook."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.io.arrays.cells import cells_of, read_rows
from t2spectra.io.arrays.headings import TIME_COLUMN, UNIT_ALONE
from t2spectra.io.arrays.numerals import JOINT, TEXT, decimal_mark, values_of

_DAMAGED_ROW = re.compile(r"(\s*(#\S+|\w*\s?\d\S*))?\s+-?\d+[.,]\d+\s*")  # a time that is no number, and a value


@dataclass(frozen=True)
class Sheet:
    path: Path
    headings: list[str]  # empty where there are none
    lines: np.ndarray  # of each row in the file, from 1
    rows: np.ndarray  # of text, for `cells_of`
    values: np.ndarray  # (rows, columns); NaN where missing
    is_blank: np.ndarray

    @cached_property
    def number_columns(self) -> list[int]:
        """Those with more numbers than text, and those with a heading or with NaN but no value."""
        numbers, texts = np.isfinite(self.values).sum(axis=0), (self.values == TEXT).sum(axis=0)
        used = ~self.is_blank.all(axis=0) | np.array(self.headings, bool)
        return np.flatnonzero((numbers > texts) | (used & (texts == 0))).tolist()

    @cached_property
    def time_column(self) -> int | None:
        return next((column for column in self.number_columns if TIME_COLUMN.fullmatch(self.headings[column])), None)

    def named(self, listed: str | None) -> list[int]:
        """The columns in a list such as "genu,c1:c16,20". A number counts from 1, even if a heading has it too."""
        known = {heading.lower(): column for column, heading in reversed(list(enumerate(self.headings))) if heading}
        known |= {str(column + 1): column for column in range(len(self.headings))}
        columns: list[int] = []
        for item in map(str.strip, listed.lower().split(",")) if listed is not None else ():
            ends = [known.get(end.strip(), -1) for end in ([item] if item in known else item.split(":", 1))]
            if min(ends) < 0:
                raise InputError(f"{self.path} has no column {item!r}. Give a heading, a number from 1, or FIRST:LAST.")
            step = 1 if ends[-1] >= ends[0] else -1
            columns += range(ends[0], ends[-1] + step, step)
        return list(dict.fromkeys(columns))

    def cells(self, row: int) -> list[str]:
        return cells_of(self.rows[row], len(self.headings))

    def names(self, columns: Sequence[int]) -> list[str]:
        """For each row, its text in these columns."""
        width = max(columns, default=-1) + 1
        rows = (cells_of(row, width) for row in self.rows)
        return [" ".join([cells[column] for column in columns if cells[column]]) for cells in rows]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """The values of these columns, in which text is refused."""
        values = self.values.take(columns, axis=1)
        for row, column in np.argwhere(values == TEXT)[:1]:
            cell = self.cells(row)[columns[column]]
            raise InputError(f"{self.path}, line {self.lines[row]}: {cell!r} is no number. Correct it, or remove it.")
        return values

    def part(self, rows: slice | np.ndarray, headings: list[str] | None = None) -> "Sheet":
        arrays = (array[rows] for array in (self.lines, self.rows, self.values, self.is_blank))
        return Sheet(self.path, headings or self.headings, *arrays)


def read_sheet(path: Path, name: str | None = None) -> Sheet:
    """The rows from the first that is mostly values to the last that has any. Titles may hold a number too."""
    by_line, width, separator = read_rows(path, name)
    rows = list(by_line.values())
    values, is_blank = values_of(rows, width, decimal_mark(by_line, separator, path))
    if not np.isfinite(values).any():
        raise InputError(f"{path} holds no numbers. Give a table of them, separated by commas, semicolons or tabs.")
    counts = ((values != TEXT) & ~is_blank).sum(axis=1)
    first = int(np.argmax(2 * counts > np.median(counts[counts > 0])))
    while first and counts[first - 1] and _DAMAGED_ROW.fullmatch(rows[first - 1].replace(JOINT, " ")):
        first -= 1  # or it would pass for headings

    # A title fills fewer of the columns than headings and units do.
    under = np.flatnonzero(np.isfinite(values[first:]).any(axis=0))
    top = (cells_of(row, width) for row in rows[:first])
    above = {row: cells for row, cells in enumerate(top) if 2 * sum(bool(cells[n]) for n in under) >= len(under)}
    headings = _headings(list(above.values())) or [""] * width

    start, last = max(above, default=first - 1) + 1, np.flatnonzero(counts)[-1]
    repeat = JOINT.join(headings).rstrip(JOINT)
    kept = [n for n in range(start, last + 1) if rows[n] != repeat and (counts[n] or not rows[n].startswith("#"))]
    whole = Sheet(path, headings, np.array(list(by_line)), np.array(rows, object), values, is_blank)
    return whole.part(np.array(kept, int))


def _headings(rows: list[list[str]]) -> list[str] | None:
    """The last of the rows above the values that is no row of units. A heading of times is given its unit."""
    headings = next((row for row in reversed(rows) if not all(map(UNIT_ALONE.fullmatch, row))), None)
    if headings is None or headings == rows[-1]:
        return headings
    return [
        f"{own} {unit}" if TIME_COLUMN.fullmatch(own) else own for own, unit in zip(headings, rows[-1], strict=True)
    ]
