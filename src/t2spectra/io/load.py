"""One loader before every input format."""

import glob
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.scan import Scan
from t2spectra.io import echo_times
from t2spectra.io.arrays import named as arrays
from t2spectra.io.files import check_file, extension
from t2spectra.io.nifti import volumes
from t2spectra.io.nifti.grouping import holds_scan, pick_series
from t2spectra.io.nifti.series import read_series
from t2spectra.io.results.folder import RECORD, file_name

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_PARREC = (".par", ".rec")
_TABLES = (".csv", ".tsv", ".txt")
_WHOLE_SCAN_FILES = (*arrays.EXTENSIONS, *_TABLES, *_PARREC)


def load(
    path: Paths,
    *,
    echo_times_ms: Any = None,
    echo_spacing_ms: float | None = None,
    first_echo_ms: float | None = None,
    series: str | int | None = None,
    variable: str | None = None,
    lazy: bool = False,
) -> Scan:
    """Read a scan from a file, several files or a folder: NIfTI, DICOM, PAR/REC, MATLAB, NumPy, CSV or TSV.

    Echo times come from the headers, unless `echo_times_ms` (numbers, or a text or JSON file) or `echo_spacing_ms`
    (with `first_echo_ms`, if that differs) give them. `series` chooses among several scans in a folder, and
    `variable` among the arrays of a MATLAB or .npz file. With `lazy`, images are read an echo at a time, as needed.
    """
    if echo_times_ms is not None and echo_spacing_ms is not None:
        raise InputError("Both echo times and an echo spacing were given. Give one of the two.")
    echo_times.check_spacing(echo_spacing_ms, first_echo_ms)
    times = None if echo_times_ms is None else echo_times.given_times_ms(echo_times_ms)
    given = echo_times.what_is_given(times, echo_spacing_ms)
    named = map(Path, [path] if isinstance(path, str | os.PathLike) else path)
    paths = list(dict.fromkeys(match for pattern in named for match in _matches(pattern)))
    scan = _read(paths, None if series is None else str(series), variable, lazy, given)
    return echo_times.with_times(scan, times, echo_spacing_ms, first_echo_ms)


def _matches(path: Path) -> list[Path]:
    """Neither Python nor the shells of Windows expand the * in a file's name. As in a shell, it skips hidden files."""
    if "*" not in path.name or os.path.lexists(path):
        return [path]
    return sorted(path.parent / name for name in glob.iglob(path.name, root_dir=path.parent)) or [path]  # noqa: PTH207


def _read(paths: list[Path], series: str | None, variable: str | None, lazy: bool, given: echo_times.Given) -> Scan:
    if not paths:
        raise InputError("No input was given. Name a file, the files of all echoes, or a folder.")
    for path in paths:
        if not path.exists() or (len(paths) == 1 and not path.is_dir()):
            check_file(path)
    if variable is not None and extension(paths[0]) not in arrays.EXTENSIONS:
        raise InputError(f"{paths[0]} is no MATLAB or NumPy file, so it has no variable {variable!r}. Drop --variable.")
    if len(paths) == 1 and paths[0].is_file() and extension(paths[0]) in _WHOLE_SCAN_FILES:
        return _read_whole(paths[0], series, variable, lazy)

    return _read_among(paths, series, lazy, given)


def _read_among(paths: list[Path], series: str | None, lazy: bool, given: echo_times.Given) -> Scan:
    """Find the scan among files and folders. Only DICOM is looked for in subfolders."""
    files = _files(paths, "*")
    listed = files == paths
    images = _nifti_files(files)
    if not images or not (listed or holds_scan(images)):
        if headers := [file for file in files if extension(file) == ".par"]:
            return _read_whole(_one_of(headers, series), None, None, lazy)
        from t2spectra.io.scanner.dicom import is_dicom, read_dicom

        if any(map(is_dicom, files := _files(paths, "**/*"))):
            return read_dicom(files, series, lazy)
    if images:
        chosen, sidecars, notes = pick_series(images, series, listed)
        scan = read_series(chosen, sidecars, lazy=lazy, given=given)
        return replace(scan, notes=notes + scan.notes)
    if known := [
        file for file in files if extension(file) in (*arrays.EXTENSIONS, ".csv", ".tsv", *volumes.EXTENSIONS)
    ]:
        raise InputError(f"{paths[0]} is not one scan. Name the single file or folder that is, such as {known[0]}.")
    raise InputError(
        f"{paths[0]} holds no scan of a known kind. Give NIfTI, DICOM, PAR/REC, MATLAB, NumPy, CSV or TSV; "
        "unpack an archive first, and save a spreadsheet as CSV."
    )


def _read_whole(path: Path, series: str | None, variable: str | None, lazy: bool) -> Scan:
    """A format in which one file holds the scan."""
    if extension(path) in arrays.EXTENSIONS:
        return arrays.read_array_scan(path, variable)
    if extension(path) in _PARREC:
        from t2spectra.io.scanner.parrec import read_parrec

        return read_parrec(path, series, lazy)
    from t2spectra.io.arrays.tables import read_table

    return read_table(path)


def _files(paths: list[Path], pattern: str) -> list[Path]:
    """Files, and those of folders: but for hidden ones, which macOS strews, and the outputs of a fit saved there."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        outputs = set(map(file_name, OUTPUTS)) if (path / RECORD).exists() else set()
        found = (file for file in path.glob(pattern) if not file.name.startswith(".") and file.name not in outputs)
        files += sorted(file for file in found if not file.is_dir())
    return files


def _nifti_files(files: list[Path]) -> list[Path]:
    """Of a .hdr and .img pair, one stands for both. An .img with no .hdr may be DICOM."""
    listed = set(files)

    def stands(file: Path) -> bool:
        header = file.with_suffix(".HDR" if file.suffix.isupper() else ".hdr")
        return extension(file) != ".img" or (header not in listed and header.exists())

    return [file for file in files if extension(file) in volumes.EXTENSIONS and stands(file)]


def _one_of(files: list[Path], series: str | None) -> Path:
    matches = [file for file in files if series is None or series.lower() in file.name.lower()]
    if len(matches) != 1:
        raise InputError(f"There are {len(files)} series, each with its PAR file. Give the file of one.")
    return matches[0]
