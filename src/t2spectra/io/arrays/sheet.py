"""The headings and the block of values in a text file or a workbook."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.io.arrays.headings import TIME_COLUMN, UNIT_ALONE
from t2spectra.io.files import check_text_file, extension, read_text, reading
from t2spectra.io.limits import MAX_CELLS

TEXTS = (".csv", ".tsv", ".txt", ".dat", ".dps", ".asc")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_TEXT = -math.inf  # the value of a cell that is neither a number nor missing
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "nan", "-"}
_NUMBER = {  # by its decimal mark
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+|(?=\{mark}\d))(\{mark}\d*)?(e[-+]?\d+)?( ?ms)?", re.I
    )
    for mark, other in (".,", ",.")
}
_DAMAGED_ROW = re.compile(r"(\s*(#\S+|\w*\s?\d\S*))?\s+-?\d+[.,]\d+\s*")  # a time that is no number, and a value
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})
_ROWS_AT_ONCE = 1024

Rows = Iterable[tuple[int, list[str]]]  # each with its line


@dataclass(frozen=True)
class Sheet:
    path: Path
    headings: list[str]  # empty where there are none
    lines: np.ndarray  # of each row in the file, from 1
    cells: np.ndarray  # (rows, columns) of text
    values: np.ndarray  # NaN where missing

    @cached_property
    def number_columns(self) -> list[int]:
        """Those with more numbers than text, and those with a heading or with NaN but no value."""
        numbers, texts = np.isfinite(self.values).sum(axis=0), (self.values == _TEXT).sum(axis=0)
        used = (self.cells != "").any(axis=0) | np.array(self.headings, bool)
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

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """The values of these columns, in which text is refused."""
        values = self.values.take(columns, axis=1)
        for row, column in np.argwhere(values == _TEXT)[:1]:
            cell = self.cells[row, columns[column]]
            raise InputError(f"{self.path}, line {self.lines[row]}: {cell!r} is no number. Correct it, or remove it.")
        return values

    def part(self, rows: slice | np.ndarray, headings: list[str] | None = None) -> "Sheet":
        return Sheet(self.path, headings or self.headings, self.lines[rows], self.cells[rows], self.values[rows])


def read_sheet(path: Path, name: str | None = None) -> Sheet:
    """The rows from the first that is mostly values to the last that has any. Titles may hold a number too."""
    with reading(path, "a table"):
        rows, separator = (_workbook_rows(path, name), "") if extension(path) in WORKBOOKS else _text_rows(path)
        lines, cells = _cells(rows, path)
    value = partial(_value, _decimal_mark(cells, lines, separator, path))
    values = np.fromiter(map(value, cells.flat), float, cells.size).reshape(cells.shape)
    if not np.isfinite(values).any():
        raise InputError(f"{path} holds no numbers. Give a table of them, separated by commas, semicolons or tabs.")
    counts = ((values != _TEXT) & (cells != "") & (cells != "-")).sum(axis=1)
    first = int(np.argmax(2 * counts > np.median(counts[counts > 0])))
    while first and _DAMAGED_ROW.fullmatch(" ".join(cells[first - 1])) and counts[first - 1]:
        first -= 1  # or it would pass for headings
    under = np.isfinite(values[first:]).any(axis=0)
    above = [row for row in range(first) if 2 * (cells[row, under] != "").sum() >= under.sum()]
    titles = [cells[row].tolist() for row in above if not all(map(UNIT_ALONE.fullmatch, cells[row]))]
    headings = titles[-1] if titles else [""] * len(under)
    if above and titles and titles[-1] != (units := cells[above[-1]].tolist()):
        headings = [own + f" {units[n]}" * bool(TIME_COLUMN.fullmatch(own)) for n, own in enumerate(headings)]
    kept = np.arange(len(cells)) >= (above[-1] + 1 if above else first)
    kept[np.flatnonzero(counts)[-1] + 1 :] = False
    kept &= (counts > 0) | ~np.strings.startswith(cells[:, 0], "#")
    kept &= (cells != np.array(headings, cells.dtype)).any(axis=1)
    return Sheet(path, headings, lines, cells, values).part(kept)


def _workbook_rows(path: Path, name: str | None) -> Rows:
    from python_calamine import CalamineWorkbook

    check_text_file(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        titles = dict(enumerate(book.sheet_names, 1))
        chosen = [title for title in titles.values() if name is None or name.lower() == title.lower()]
        chosen = chosen or [title for number, title in titles.items() if name == str(number)]
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen)
        tables = [sheet.to_python(skip_empty_area=False, preserve_errors=True) for sheet in sheets if sheet.start]
    tables = [rows for rows in tables if any(type(cell) is float for row in rows for cell in row)] or tables
    if len(tables) != 1:
        raise InputError(f"{path} has the sheets {', '.join(titles.values())}. Name the table's with --sheet.")
    texts = ([f"{c:.15g}" if type(c) is float else str(getattr(c, "value", c)) for c in row] for row in tables[0])
    return enumerate(texts, 1)


def _text_rows(path: Path) -> tuple[Rows, str]:
    """Split by the separator that leaves the most numbers. Of opening comments, the last may hold the headings."""
    lines = [line + "\n" for line in read_text(path).split("\n")]
    opening = next((n for n, line in enumerate(lines) if not re.match(r"#(\s|$|te?\d*\b|time|echo)", line, re.I)), 0)
    lines[:opening] = ["\n"] * (opening - 1) + [line.lstrip("# ") for line in lines[opening - 1 : opening] if opening]
    sample = [line[:2000] for line in lines[:: len(lines) // 40 + 1] + lines[-3:]]

    def numbers(separator: str) -> int:
        return sum(_is_number(cell.strip(' "\n')) for line in sample for cell in line.split(separator))

    separator = max("\t; |,", key=numbers)
    if separator == ",":  # unless it is the decimal mark of a single column, where whole numbers have none
        starts = [re.fullmatch(r"\d+(,\d+)?\s*", line) for line in lines if line[0].isdigit()]
        separator = ";" if all(starts) and not all(start and start[1] for start in starts) else ","
    if separator == " ":  # a unit belongs to the heading before it
        lines = [re.sub(r" (?=[(\[])", "\N{NO-BREAK SPACE}", " ".join(line.split())) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader), separator


def _cells(rows: Rows, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are not empty, and their lines. NumPy holds a short string in a quarter of Python's memory."""
    filled = ((line, row) for line, row in rows if any(map(str.strip, row)))
    lines: list[int] = []
    blocks, width = [np.empty((0, 1), "T")], 1
    while batch := dict(islice(filled, _ROWS_AT_ONCE)):
        lines += batch
        width = max(width, *map(len, batch.values()))
        if len(lines) * width > MAX_CELLS:
            raise InputError(f"{path} is past the limit of {MAX_CELLS:,} cells. Save it as a NumPy array.")
        blocks.append(np.strings.strip(np.array([row + [""] * (width - len(row)) for row in batch.values()], "T")))
    wide = [np.hstack([block, np.zeros((len(block), width - block.shape[1]), "T")]) for block in blocks]
    return np.array(lines), np.concatenate(wide)


def _is_number(cell: str, marks: str = ".,") -> bool:
    return any(_NUMBER[mark].fullmatch(cell.translate(_TYPOGRAPHY)) for mark in marks)


def _decimal_mark(cells: np.ndarray, lines: np.ndarray, separator: str, path: Path) -> str:
    """The mark that suits every number. Where both do and it matters, there is no guessing."""

    def first(sign: str, but_not: str = "") -> str:
        found = ((lines[row], cells[row, column]) for row, column in np.argwhere(np.strings.find(cells, sign) >= 0))
        return next((f"line {n} ({c})" for n, c in found if _is_number(c) and not _is_number(c, but_not)), "")

    if not (doubtful := first(",") or (separator == ";" and first("."))):
        return "."
    point, comma = (first(own, other) or first(other, other) for own, other in (".,", ",."))
    if bool(point) != bool(comma):
        return "." if point else ","
    fault = f"has a decimal comma on {comma} and a decimal point on {point}"
    fault = fault if point else f"may have a decimal mark or a thousands separator on {doubtful}"
    raise InputError(f"{path} {fault}. Save it with commas between cells, decimal points, and no thousands separators.")


def _value(mark: str, cell: str) -> float:
    try:
        # Python would read 1_2 as twelve.
        value = float(cell if mark == "." and "_" not in cell else "")
    except ValueError:
        if not _is_number(cell, mark):
            return math.nan if cell.lower() in _MISSING else _TEXT
        value = float(re.sub(rf"[^\deE+{mark}-]", "", cell.translate(_TYPOGRAPHY)).replace(",", "."))
    return math.inf if value == _TEXT else value
