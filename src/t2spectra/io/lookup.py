"""Lookup tables, which give the names of labels."""

import csv
import re
from os import PathLike
from pathlib import Path
from xml.etree import ElementTree

from t2spectra.core.errors import InputError
from t2spectra.core.paths import expanded
from t2spectra.io.files import check_text_file, extension, read_text, reading

_LABEL_COLUMNS = ("index", "label", "id", "idx", "no", "number", "value")
_NAME_COLUMNS = ("name", "label name", "region", "structure", "label")
_MOST_TITLES = 50  # lines above the header
_SEPARATORS = "\t,;|"
_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,18}([.,]0{0,2})?")  # 1,000 could be a thousand
_ITK_SNAP_COLUMNS = 8  # index, three of colour, opacity, two of visibility, then the name
_EXPECTED = "Give a table with 'index' and 'name' columns (BIDS), or lines of 'number name R G B A' (FreeSurfer)."

Line = tuple[int, str]


def read_label_names(path: str | PathLike[str]) -> dict[int, str]:
    """Read a BIDS `dseg.tsv` (or the same as CSV), a FreeSurfer colour table, ITK-SNAP labels or FSL's XML."""
    path = expanded(Path(path))
    if extension(path) == ".xml":
        return _fsl_names(path)
    lines = _lines(path)
    names: dict[int, str] = {}
    for number, label, name in _headed_entries(lines) or _bare_entries(lines):
        if not _WHOLE_NUMBER.fullmatch(label):
            raise InputError(f"{path.name}, line {number}: the label {label!r} is not a whole number. {_EXPECTED}")
        value = int(re.split("[.,]", label)[0])
        if name and name.lower() != "n/a" and names.setdefault(value, name) != name:
            raise InputError(
                f"{path.name}, line {number}: label {value} is named both {names[value]!r} and {name!r}. Keep one."
            )
    if not names:
        raise InputError(f"{path.name} names no label. {_EXPECTED}")
    return names


def _fsl_names(path: Path) -> dict[int, str]:
    """Only a Label atlas lists its image's values. The others count volumes from 0, and their summary images from 1."""
    check_text_file(path)
    with reading(path, "an FSL atlas description"):
        atlas = ElementTree.parse(path)
        kind = atlas.findtext("header/type", "").strip().lower()
        names = {
            int(label.attrib["index"]) + (kind != "label"): " ".join((label.text or "").split())
            for label in atlas.iterfind("data/label")
        }
    if not kind or not any(names.values()):
        raise InputError(f"{path.name} has no atlas <type> or no <label>. Give the XML file that comes with the atlas.")
    return {value: name for value, name in names.items() if name}


def _lines(path: Path) -> list[Line]:
    """The numbered lines that are neither empty nor comments."""
    numbered = enumerate(read_text(path).split("\n"), 1)
    return [(n, line) for n, line in numbered if line.strip(_SEPARATORS + ' "\xa0')[:1] not in ("", "#")]


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
    return [" ".join(cell.split()) for cell in cells]


def _headed_entries(lines: list[Line]) -> list[tuple[int, str, str]]:
    """Line number, label and name of each row under a header; nothing if there is no header."""
    for position, (_, line) in enumerate(lines[:_MOST_TITLES]):
        for separator in _SEPARATORS + " ":
            header = [cell.lower().replace("_", " ").rstrip(".:") for cell in _cells(line, separator)]
            label = next((header.index(title) for title in _LABEL_COLUMNS if title in header), None)
            name = next((header.index(title) for title in _NAME_COLUMNS if title in header), None)
            if label is None or name is None or label == name:
                continue
            rows = ((n, _cells(row, separator) + [""] * len(header)) for n, row in lines[position + 1 :] if row != line)
            entries = [(number, cells[label], cells[name]) for number, cells in rows]
            # A title such as "Name of each label" can pass for a header, but has no labels below it.
            if any(_WHOLE_NUMBER.fullmatch(label) for _, label, _ in entries):
                return entries
    return []


def _bare_entries(lines: list[Line]) -> list[tuple[int, str, str]]:
    """The same from lines that start with their label. Titles may stand above them."""
    entries: list[tuple[int, str, str]] = []
    for number, line in lines:
        after_label = re.match(r'[\s,;]*"?[+-]?\d+(?:\.\d*)?"? *([,;|]?)', line)
        separator = (after_label and after_label[1]) or " "
        label, *rest = [cell for cell in _cells(line, separator) if cell] or [""]
        if label.lower() == "index":  # a header with no column of names: the next column could hold anything
            return []
        if not entries and not _WHOLE_NUMBER.fullmatch(label):
            continue
        if len(rest) == _ITK_SNAP_COLUMNS - 1 and all(cell.isdigit() for cell in rest[:3]):
            rest = rest[-1:]
        elif len(rest) > 4 and all(cell.isdigit() for cell in rest[-4:]):
            rest = rest[:-4]
        entries.append((number, label, " ".join(rest) if separator == " " else "".join(rest[:1])))
    return entries
