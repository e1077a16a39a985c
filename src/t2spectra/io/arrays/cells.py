"""A text file or a workbook, as rows of text."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.io.arrays.numerals import JOINT, is_number
from t2spectra.io.files import check_text_file, extension, read_text, reading
from t2spectra.io.limits import MAX_CELLS

TEXTS = (".csv", ".tsv", ".txt", ".dat", ".dps", ".asc")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_COMMENT = re.compile(r"#(\s|$|te?\d*\b|time|echo)", re.I)
_LINES_SAMPLED = 40

Rows = Iterable[tuple[int, list[str]]]  # each with its line


def read_rows(path: Path, sheet: str | None) -> tuple[dict[int, str], int, str]:
    """The rows that are not empty, by their lines from 1; the most cells in one; and the separator of a text."""
    with reading(path, "a table"):
        if extension(path) in WORKBOOKS:
            return *_joined(_workbook_rows(path, sheet), path), ""
        lines = _without_comments(read_text(path).split("\n"))
        separator = _separator(lines)
        return *_joined(_text_rows(lines, separator), path), separator


def cells_of(row: str, width: int) -> list[str]:
    """The first `width` of a row."""
    cells = row.split(JOINT, width)[:width]
    return cells + [""] * (width - len(cells))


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
    return enumerate((list(map(_as_shown, row)) for row in tables[0]), 1)


def _as_shown(cell: object) -> str:
    """An error, such as #DIV/0!, has its text as its value."""
    return f"{cell:.15g}" if type(cell) is float else str(getattr(cell, "value", cell))


def _without_comments(lines: list[str]) -> list[str]:
    """Opening comments are blanked, but for the last, which may hold the headings."""
    count = next((number for number, line in enumerate(lines) if not _COMMENT.match(line)), 0)
    return [*[""] * (count - 1), lines[count - 1].lstrip("# "), *lines[count:]] if count else lines


def _separator(lines: list[str]) -> str:
    """The one that leaves the most numbers."""
    sample = [line[:2000] for line in lines[:: len(lines) // _LINES_SAMPLED + 1] + lines[-3:]]

    def numbers(separator: str) -> int:
        return sum(is_number(cell.strip(' "')) for line in sample for cell in line.split(separator))

    separator = max("\t; |,", key=numbers)
    return ";" if separator == "," and _is_one_column(lines) else separator


def _is_one_column(lines: list[str]) -> bool:
    """Lines such as 10,5 and 21: only some have a comma, so it is a decimal mark."""
    numeric = [line for line in lines if line[:1].isdigit()]
    return all(re.fullmatch(r"\d+(,\d+)?\s*", line) for line in numeric) and any("," not in line for line in numeric)


def _text_rows(lines: Iterable[str], separator: str) -> Rows:
    if separator == " ":  # a unit belongs to the heading before it
        lines = (re.sub(r" (?=[(\[])", "\N{NO-BREAK SPACE}", " ".join(line.split())) for line in lines)
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def _joined(rows: Rows, path: Path) -> tuple[dict[int, str], int]:
    joined, width = {}, 1
    for line, cells in rows:
        row = JOINT.join(map(str.strip, cells))
        if filled := row.rstrip(JOINT):
            joined[line], width = filled, max(width, row.count(JOINT) + 1)
            if len(joined) * width > MAX_CELLS:
                raise InputError(f"{path} is past the limit of {MAX_CELLS:,} cells. Save it as a NumPy array.")
    return joined, width
