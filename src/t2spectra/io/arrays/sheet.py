"""The block of numbers in a text file, as spreadsheets and people write one."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import chunks
from t2spectra.io.files import read_text, reading
from t2spectra.io.limits import check_size

_DELIMITERS = ("\t", ";", ",", "|", " ")
_SAMPLE_ROWS = 50
_ROWS_AT_ONCE = 256
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-", "nan"}
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?(\s*ms)?", re.IGNORECASE)
_WRITTEN_WITH = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?(e[-+]?\d+)?(\s*ms)?", re.IGNORECASE)
    for mark, other in (".,", ",.")
}
_UNIT = re.compile(r"[(\[].*[)\]]|-?|m?s|a\.?u\.?|units?", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})
_DIGIT_GAP = re.compile(r"(?<=\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}\b)")

_JOINT = "\x1f"


class Row(NamedTuple):
    line: int
    joined: str  # a string for each cell would take ten times the file's size

    @property
    def cells(self) -> list[str]:
        return list(map(str.strip, self.joined.split(_JOINT)))

    @property
    def is_missing_values(self) -> bool:
        """A decay that was not measured: marks such as NaN, perhaps after its name."""
        cells = self.cells
        marks = sum(bool(cell.strip("-")) and cell.lower() in _MISSING for cell in cells)
        return 2 * marks > len(cells) > 1


@dataclass(frozen=True)
class Sheet:
    """The rows from the first to the last that hold numbers, without empty rows and columns."""

    path: Path
    headings: list[str]  # the row above them; empty cells if there is none
    rows: list[Row]
    places: list[int]  # of each column among a row's cells
    values: np.ndarray  # (rows, columns); NaN for a missing value or text
    is_text: np.ndarray

    def texts(self, row: int, columns: Iterable[int]) -> list[str]:
        places = [self.places[column] for column in columns]
        cells = self.rows[row].joined.split(_JOINT, max(places, default=0) + 1)
        return [cell.strip() for cell in _pick(cells, places)]

    def numbers(self, columns: list[int]) -> np.ndarray:
        """The values of these columns, in which text is refused."""
        if (stray := np.argwhere(self.is_text[:, columns])).size:
            row, column = stray[0, 0], columns[stray[0, 1]]
            raise InputError(
                f"{self.path}, line {self.rows[row].line}: {self.texts(row, [column])[0]!r} is no number. "
                "Correct it, or remove the line."
            )
        return self.values.take(columns, axis=1)

    def part(self, rows: Sequence[int], columns: Sequence[int]) -> "Sheet":
        values, is_text = (table[list(rows)].take(columns, axis=1) for table in (self.values, self.is_text))
        headings, places = [self.headings[n] for n in columns], [self.places[n] for n in columns]
        return Sheet(self.path, headings, [self.rows[n] for n in rows], places, values, is_text)

    @cached_property
    def number_columns(self) -> list[int]:
        return np.flatnonzero(np.isfinite(self.values).sum(axis=0) > self.is_text.sum(axis=0)).tolist()


def read_sheet(path: Path) -> Sheet:
    text = read_text(path).translate(_TYPOGRAPHY)
    with reading(path, "a table"):
        delimiter = max(_DELIMITERS, key=lambda delimiter: _plainness(text, delimiter))
        rows = list(_rows(text, delimiter))
    if delimiter == "," and _is_one_column_of_decimals(rows):
        rows = [Row(row.line, ",".join(row.cells)) for row in rows]
    values, is_text = _parse(rows, _decimal_mark(rows, delimiter, path), path)
    counts = np.isfinite(values).sum(axis=1)
    if not counts.any():
        raise InputError(f"{path} holds no numbers. Give a table of them, separated by commas, semicolons or tabs.")
    first, headings = _top_of_table(rows, counts, is_text.sum(axis=1))
    last = next(index for index in reversed(range(len(rows))) if counts[index] or rows[index].is_missing_values)
    repeats = {row.joined for row in rows[:first] if row.cells == headings}
    kept = [index for index in range(first, last + 1) if rows[index].joined not in repeats]
    places = np.flatnonzero((~np.isnan(values) | is_text)[kept].any(axis=0)).tolist()
    every = range(values.shape[1])
    return Sheet(path, _pick(headings, every), rows, list(every), values, is_text).part(kept, places)


def _pick(cells: list[str], places: Iterable[int]) -> list[str]:
    return [cells[place] if place < len(cells) else "" for place in places]


def _top_of_table(rows: list[Row], counts: np.ndarray, words: np.ndarray) -> tuple[int, list[str]]:
    """The first row of values, and the headings. A title may hold a number too, but fewer than a row of values."""
    first = int(np.argmax(2 * counts > np.median(counts[counts > 0])))
    while first and rows[first - 1].is_missing_values:
        first -= 1
    width = len(rows[first].cells)
    worded = [
        index for index in range(first) if words[index] >= 2 * counts[index] and 2 * len(rows[index].cells) > width
    ]
    if not worded:
        return first, []
    headings = rows[worded[-1]].cells
    if len(worded) > 1 and all(_UNIT.fullmatch(cell) for cell in headings):
        pairs = zip_longest(rows[worded[-2]].cells, headings, fillvalue="")
        headings = [f"{name} {unit}" if unit.strip("()[]") == "s" else name for name, unit in pairs]
    return worded[-1] + 1, headings


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    for line, joined in _joined_lines(text, delimiter):
        joined = joined.rstrip()  # which takes empty cells too, as the joint counts as white space
        if (start := joined.partition(_JOINT)[0].strip()).startswith("#") and not _SPREADSHEET_ERROR.fullmatch(start):
            if _JOINT not in joined or delimiter == " ":
                continue
            joined = joined.lstrip("# \t")  # NumPy writes its headings as a comment
        if joined:
            yield Row(line, joined)


def _joined_lines(text: str, delimiter: str) -> Iterator[tuple[int, str]]:
    if delimiter != " " and '"' not in text:  # there is then no need to take each line apart
        return enumerate(text.replace(delimiter, _JOINT).split("\n"), 1)
    reader = csv.reader((line + "\n" for line in text.split("\n")), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, _JOINT.join(cells)) for cells in reader)


def _plainness(text: str, delimiter: str) -> int:
    """How far numbers outnumber other cells, if the file's start is split at this delimiter."""
    sample = [row.cells for row in islice(_rows(text[: 2**16], delimiter), _SAMPLE_ROWS)]
    found = [[_is_number(cell) for cell in cells if cell] for cells in sample]
    return sum(2 * sum(row) - len(row) for row in found if any(row)) if any(map(any, found)) else -(2**31)


def _is_one_column_of_decimals(rows: list[Row]) -> bool:
    """Lines such as 10,5 and 21: only some have a comma, so it separates no columns."""
    if any(row.joined.count(_JOINT) > 1 for row in rows):
        return False
    numeric = [row.cells for row in rows if _is_number(row.cells[0])]
    return {len(cells) for cells in numeric} == {1, 2} and all("".join(cells).isdigit() for cells in numeric)


def _is_number(cell: str) -> bool:
    cell = _DIGIT_GAP.sub("", cell) if cell.count(" ") < 2 else cell
    return bool(_NUMBER_LIKE.fullmatch(cell)) and any(form.fullmatch(cell) for form in _WRITTEN_WITH.values())


def _decimal_mark(rows: list[Row], delimiter: str, path: Path) -> str:
    """The mark that suits every number of the file. Where both do and it matters, there is no guessing."""
    if delimiter != ";" and not any("," in row.joined for row in rows):
        return "."

    def first_number(suspect: Callable[[str], object], test: Callable[[str], object]) -> tuple[int, str] | None:
        cells = ((row.line, cell) for row in rows if suspect(row.joined) for cell in row.cells if suspect(cell))
        return next(((line, cell) for line, cell in cells if test(_DIGIT_GAP.sub("", cell)) and _is_number(cell)), None)

    def ruling_out(mark: str, other: str) -> tuple[int, str] | None:
        """Such a number has the other mark, or this one twice."""
        twice = re.compile(rf"\{mark}\d\d\d\{mark}")
        return first_number(
            lambda text: other in text or twice.search(text), lambda cell: not _WRITTEN_WITH[mark].fullmatch(cell)
        )

    against = {".": ruling_out(".", ","), ",": ruling_out(",", ".")}
    if against["."] and against[","]:
        (line, cell), (other_line, other) = against["."], against[","]
        raise InputError(
            f"{path} has a decimal comma on line {line} ({cell}) and a decimal point on line {other_line} ({other}). "
            "Use one of the two throughout."
        )
    if against["."] or against[","]:
        return "," if against["."] else "."
    if doubtful := first_number(lambda text: "," in text or (delimiter == ";" and "." in text), bool):
        raise InputError(
            f"{path}, line {doubtful[0]}: {doubtful[1]} may have a decimal mark or a thousands separator. "
            "Save the table with commas between cells, decimal points, and no thousands separators."
        )
    return "."


def _parse(rows: list[Row], decimal_mark: str, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's value, and whether it is text."""
    thousands = "." if decimal_mark == "," else ","
    shape = len(rows), 1 + max((row.joined.count(_JOINT) for row in rows), default=0)
    check_size((max(shape[0], 1), shape[1]), path)
    values, is_text = np.full(shape, np.nan), np.zeros(shape, bool)
    for part in chunks(len(rows), _ROWS_AT_ONCE):
        lines = [row.joined.replace(thousands, "").replace(",", ".") for row in rows[part]]
        plain, numbers = _plain_columns(lines)
        values[part, plain] = numbers
        if not (others := [place for place in range(shape[1]) if place not in plain]):
            continue
        for index, line in enumerate(lines, part.start):
            cells = line.split(_JOINT, others[-1] + 1)
            for place in others:
                if place < len(cells):
                    values[index, place], is_text[index, place] = _value(cells[place].strip())
    return values, is_text


def _plain_columns(lines: list[str]) -> tuple[list[int], np.ndarray]:
    """The places and values of the columns that NumPy can read by itself, which is far quicker than cell by cell."""
    places = [place for place, cell in enumerate(lines[-1].split(_JOINT)) if _is_number(cell.strip())]
    if places and all(lines):  # NumPy would pass over an empty line
        with suppress(ValueError):
            return places, np.loadtxt(lines, delimiter=_JOINT, comments=None, usecols=places, ndmin=2)
    return [], np.empty((len(lines), 0))


def _value(cell: str) -> tuple[float, bool]:
    """A cell's number, and whether it is text."""
    with suppress(ValueError):
        return float(cell.replace("_", "?")), False  # Python would read 1_2 as twelve
    if _is_number(cell) and cell.count(".") < 2:
        return float(_DIGIT_GAP.sub("", cell).lower().removesuffix("ms")), False
    return np.nan, cell.lower() not in _MISSING
