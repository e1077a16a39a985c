"""One loader before every input format."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.paths import expanded
from t2spectra.core.scan import Scan
from t2spectra.core.settings import as_typed
from t2spectra.io import echo_times
from t2spectra.io.arrays import cells, named
from t2spectra.io.files import check_file, extension
from t2spectra.io.nifti import volumes
from t2spectra.io.nifti.grouping import holds_scan, nifti_files
from t2spectra.io.request import Request
from t2spectra.io.results.folder import RECORD, file_name
from t2spectra.io.scanner.find import is_dicom, reconstructions

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Columns = str | int | Sequence[str | int]


@dataclass(frozen=True)
class _Input:
    """The files and folders that the user named."""

    paths: list[Path]

    @cached_property
    def files(self) -> list[Path]:
        return self.search("*")

    def search(self, pattern: str) -> list[Path]:
        """Files, and those of folders: but for hidden ones, which macOS strews, and the outputs of a fit there."""
        files = []
        for path in self.paths:
            outputs = set(map(file_name, OUTPUTS)) if (path / RECORD).exists() else set()
            found = (file for file in path.glob(pattern) if not file.name.startswith(".") and file.name not in outputs)
            files += sorted(file for file in found if not file.is_dir()) if path.is_dir() else [path]
        return files


def _lone_file(extensions: tuple[str, ...], source: _Input) -> list[Path]:
    first, *others = source.paths
    return [first] if not others and first.is_file() and extension(first) in extensions else []


def _bruker(source: _Input) -> list[Path]:
    return [folder for path in source.paths for folder in reconstructions(path)]


def _nifti(source: _Input) -> list[Path]:
    """Loose images, such as masks, do not hide the scanner's export that they lie beside."""
    images = nifti_files(source.files)
    loose = images and source.files != source.paths and not holds_scan(images)
    return [] if loose and any(find(source) for find in (_bruker, _parrec, _dicom)) else images


def _parrec(source: _Input) -> list[Path]:
    return _lone_file((".rec",), source) or [file for file in source.files if extension(file) == ".par"]


def _dicom(source: _Input) -> list[Path]:
    files = source.search("**/*")
    return files if any(map(is_dicom, files)) else []


@dataclass(frozen=True)
class Reader:
    kind: str
    find: Callable[[_Input], list[Path]]  # what it would read of the input; nothing if that is of another kind
    function: str  # of those paths and a `Request`. By name, so that its libraries are imported only if it is used.
    options: tuple[str, ...] = ()  # any other would do nothing, and is refused


_OF_TABLES = ("columns", "imaginary_columns", "time_column", "time_unit")
READERS = (  # the first that finds something reads it
    Reader("a .npy array", partial(_lone_file, (".npy",)), "arrays.named:read_array_scan"),
    Reader(
        "a MATLAB or .npz file", partial(_lone_file, named.EXTENSIONS), "arrays.named:read_array_scan", ("variable",)
    ),
    Reader("a text table", partial(_lone_file, cells.TEXTS), "arrays.tables:read_table", _OF_TABLES),
    Reader("a workbook", partial(_lone_file, cells.WORKBOOKS), "arrays.tables:read_table", (*_OF_TABLES, "sheet")),
    Reader("NIfTI", _nifti, "nifti.grouping:read_nifti", ("series",)),
    Reader("Bruker ParaVision", _bruker, "scanner.bruker:read_bruker", ("series",)),
    Reader("PAR/REC", _parrec, "scanner.parrec:read_parrec", ("series",)),
    Reader("DICOM", _dicom, "scanner.dicom:read_dicom", ("series",)),
)


def load(
    path: Paths,
    *,
    echo_times_ms: Any = None,
    echo_spacing_ms: float | None = None,
    first_echo_ms: float | None = None,
    series: str | int | None = None,
    variable: str | None = None,
    sheet: str | int | None = None,
    columns: Columns | None = None,
    imaginary_columns: Columns | None = None,
    time_column: str | int | None = None,
    time_unit: str | None = None,
    lazy: bool = False,
) -> Scan:
    """Read a scan from a file, several files or a folder: NIfTI, DICOM, PAR/REC, Bruker, MATLAB, NumPy or a table.

    Echo times come from the headers, unless `echo_times_ms` (numbers, or a text or JSON file) or `echo_spacing_ms`
    (with `first_echo_ms`, if that differs) give them. `series` chooses among several scans in a folder, `variable`
    among the arrays of a MATLAB or .npz file, and `sheet` in a workbook. A table's `columns` of signal,
    `imaginary_columns` and `time_column` are named by heading or counted from 1, as in "c1:c16" or [3, 5]; its
    `time_unit` is "s", "ms" or "us". With `lazy`, images are read an echo at a time, as needed.
    """
    if echo_times_ms is not None and echo_spacing_ms is not None:
        raise InputError("Both echo times and an echo spacing were given. Give one of the two.")
    echo_times.check_spacing(echo_spacing_ms, first_echo_ms)
    times = None if echo_times_ms is None else echo_times.given_times_ms(echo_times_ms)
    options = _given(
        series=series,
        variable=variable,
        sheet=sheet,
        columns=columns,
        imaginary_columns=imaginary_columns,
        time_column=time_column,
        time_unit=time_unit,
    )
    source = _Input(_paths(path))
    reader, found = _reader(source)
    for option in sorted(options.keys() - reader.options):
        flag = "--" + option.replace("_", "-")
        raise InputError(f"{source.paths[0]} is {reader.kind}, for which {flag} would do nothing. Drop that option.")
    request = Request(lazy, echo_times.what_is_given(times, echo_spacing_ms), source.files == source.paths, **options)
    scan: Scan = resolve_name(f"t2spectra.io.{reader.function}")(found, request)
    if not lazy and isinstance(scan.signal, volumes.EchoStack):
        scan = replace(scan, signal=np.asarray(scan.signal))
    return echo_times.with_times(scan, times, echo_spacing_ms, first_echo_ms)


def _given(**options: Any) -> dict[str, str]:
    return {name: as_typed(value) for name, value in options.items() if value is not None}


def _paths(named: Paths) -> list[Path]:
    patterns = (expanded(Path(path)) for path in ([named] if isinstance(named, str | os.PathLike) else named))
    paths = list(dict.fromkeys(match for pattern in patterns for match in _matches(pattern)))
    if not paths:
        raise InputError("No input was given. Name a file, the files of all echoes, or a folder.")
    for path in paths:
        if not path.exists() or (len(paths) == 1 and not path.is_dir()):
            check_file(path)
    return paths


def _matches(path: Path) -> list[Path]:
    """Neither Python nor the shells of Windows expand the * in a file's name. As in a shell, it skips hidden files."""
    if "*" not in path.name or os.path.lexists(path):
        return [path]
    return sorted(path.parent / name for name in glob.iglob(path.name, root_dir=path.parent)) or [path]  # noqa: PTH207


def _reader(source: _Input) -> tuple[Reader, list[Path]]:
    for reader in READERS:
        if found := reader.find(source):
            return reader, found
    first, readable = source.paths[0], (*named.EXTENSIONS, ".csv", ".tsv", *cells.WORKBOOKS, *volumes.EXTENSIONS)
    if known := [file for file in source.search("**/*") if extension(file) in readable]:
        raise InputError(f"{first} is not one scan. Name the single file or folder that is, such as {known[0]}.")
    raise InputError(
        f"{first} holds no scan of a known kind. Give NIfTI, DICOM, PAR/REC, Bruker, MATLAB, NumPy or a workbook. "
        "Unpack an archive first, and give a table of text the ending .txt."
    )
