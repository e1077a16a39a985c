"""The values of a table's cells, whichever decimal mark and thousands separator they were written with."""

import math
import re
from pathlib import Path

import msgspec
import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import chunks

JOINT = "\x1f"  # between the cells of a row; a string for each cell would take ten times the file's size
TEXT = -math.inf  # the value of a cell that is neither a number nor missing
_BLANK = {"", "-"}
_MISSING = {*_BLANK, "na", "n/a", "#n/a", "null", "none"}
_NUMBER = {  # by its decimal mark
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+|(?=\{mark}\d))(\{mark}\d*)?(e[-+]?\d+)?( ?ms)?", re.I
    )
    for mark, other in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})
_ROWS_AT_ONCE = 256


def is_number(cell: str, marks: str = ".,") -> bool:
    return any(_NUMBER[mark].fullmatch(cell.translate(_TYPOGRAPHY)) for mark in marks)


def decimal_mark(rows: dict[int, str], separator: str, path: Path) -> str:
    """The mark that suits every number of these rows, by line. Where both do and it matters, there is no guessing."""

    def first_number(pattern: str, unreadable_with: str = "") -> str:
        has_it = re.compile(pattern).search
        cells = ((line, cell) for line, row in rows.items() if has_it(row) for cell in filter(has_it, row.split(JOINT)))
        found = ((line, cell) for line, cell in cells if is_number(cell) and not is_number(cell, unreadable_with))
        return next((f"line {line} ({cell})" for line, cell in found), "")

    if not (doubtful := first_number("[.,]" if separator == ";" else ",")):
        return "."
    point = first_number(r"\.|,\d{3},", unreadable_with=",")
    comma = first_number(r",|\.\d{3}\.", unreadable_with=".")
    if point and comma:
        fault = f"has a decimal comma on {comma} and a decimal point on {point}"
    elif point or comma:
        return "." if point else ","
    else:
        fault = f"may have a decimal mark or a thousands separator on {doubtful}"
    raise InputError(f"{path} {fault}. Save it with commas between cells, decimal points, and no thousands separators.")


def values_of(rows: list[str], width: int, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value, which is NaN if it is missing and `TEXT` for other words; and whether it is blank."""
    values, is_blank = np.empty((len(rows), width)), np.zeros((len(rows), width), bool)
    for block in chunks(len(rows), _ROWS_AT_ONCE):
        text = JOINT.join(row + JOINT * (width - 1 - row.count(JOINT)) for row in rows[block])
        if mark == ",":
            text = text.replace(".", "'").replace(",", ".")
        # Python would read 1_2 as twelve, and -inf would pass for text.
        cells = text.lower().replace("_", "?").replace("-inf", "inf").split(JOINT)
        for column in range(width):
            own = cells[column::width]
            try:
                values[block, column] = msgspec.convert(own, list[float], strict=False)  # quicker than float or NumPy
            except msgspec.ValidationError:
                values[block, column] = [_value(cell) for cell in own]
                is_blank[block, column] = [cell in _BLANK for cell in own]
    return values, is_blank


def _value(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        if is_number(cell, "."):
            return float(re.sub(r"[^\de+.-]", "", cell.translate(_TYPOGRAPHY)))
        return math.nan if cell in _MISSING else TEXT
