"""The outputs of independent decays, as tables with a row for each decay."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.parallel import chunks
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.io.tsv import as_text, write_table

DELIMITERS = {".tsv": "\t", ".csv": ","}
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class TableLayout:
    """The `layout` of decays read from a table."""

    extension: str = ".tsv"
    names: tuple[str, ...] = ()  # of the decays, if the table gave any


def layout_of(source: Scan | Result) -> TableLayout:
    return source.layout if isinstance(source.layout, TableLayout) else TableLayout()


def write_tables(result: Result, folder: Path, files: dict[str, str]) -> None:
    """`files` gives each output's table. Rows follow the input's, with NaN for a decay outside the mask."""
    layout = layout_of(result)
    count, delimiter = result.mask.size, DELIMITERS[layout.extension]
    decays = _first_cells(layout.names, delimiter) if len(layout.names) == count else range(1, count + 1)
    for file in dict.fromkeys(files.values()):
        names = [name for name in files if files[name] == file]
        blocks = [result.expand(result.voxels[name]).reshape(count, -1) for name in names]
        headings = [heading for name in names for heading in _headings(result, name)]
        with (folder / file).open("w", encoding="utf-8", newline="") as stream:
            stream.write(delimiter.join(["decay", *headings]) + "\n")
            for rows in chunks(count, _ROWS_AT_ONCE):
                lines = _lines(np.hstack([block[rows] for block in blocks], dtype=float), delimiter, "flags" in names)
                stream.writelines(f"{name}{delimiter}{line}\n" for name, line in zip(decays[rows], lines, strict=True))


def peak_rows(result: Result) -> list[dict[str, Any]]:
    """`result.peaks()`, with the decays' names if they have any."""
    names, rows = layout_of(result).names, result.peaks()
    return [row | {"decay": names[row["decay"] - 1]} for row in rows] if len(names) == result.mask.size else rows


def write_peaks(result: Result, path: Path) -> None:
    write_table(path, peak_rows(result))


def _first_cells(names: tuple[str, ...], delimiter: str) -> list[str]:
    """Names as they are written: on one line, and in quotes where they need them."""
    cells = io.StringIO()
    csv.writer(cells, delimiter=delimiter).writerows([as_text(" ".join(name.splitlines()))] for name in names)
    return cells.getvalue().splitlines()


def _lines(values: np.ndarray, delimiter: str, has_integers: bool) -> list[str]:
    """Each row as text, to seven digits. A JSON encoder writes numbers four times as fast as Python formats them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = 10 ** np.clip(6 - np.floor(np.log10(np.abs(values))), 0, 60)
    text = msgspec.json.encode((np.rint(values * scale) / scale).tolist()).decode()
    if has_integers:
        text = text.replace(".0,", ",").replace(".0]", "]")
    return [line.replace(",", delimiter) for line in text[2:-2].replace("null", "nan").split("],[")]


def read_tables(
    paths: dict[str, Path], shape: tuple[int, ...]
) -> tuple[np.ndarray, dict[str, np.ndarray], TableLayout]:
    """The mask, its rows of each output and the layout, from what `write_tables` wrote."""
    outputs = {}
    for path in dict.fromkeys(paths.values()):
        with path.open(encoding="utf-8", newline="") as stream:
            delimiter = DELIMITERS[path.suffix]
            headings = stream.readline().rstrip().split(delimiter)[1:]
            row = np.dtype([("decay", object), ("values", np.float32, (len(headings),))])
            read = np.loadtxt(stream, row, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
        decays, table = tuple(read["decay"]), read["values"]
        for name in (name for name in paths if paths[name] == path):
            outputs[name] = table if OUTPUTS[name].axis else table[:, headings.index(name)]
    outputs["flags"] = outputs["flags"].astype(np.uint8)
    fitted = np.isfinite(outputs["geometric_mean_t2_ms"]) | (outputs["flags"] != 0)
    layout = TableLayout(paths["flags"].suffix, decays)
    return fitted.reshape(shape), {name: rows[fitted] for name, rows in outputs.items()}, layout


def _headings(result: Result, name: str) -> list[str]:
    axis = OUTPUTS[name].axis
    return [f"{time:.6g}_ms" for time in getattr(result, axis)] if axis else [name]
