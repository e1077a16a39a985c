"""The output folder of a fit: its files, `fit.json`, and the way back to a `Result`."""

import platform
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import FLAG_MEANINGS, OUTPUTS, in_order
from t2spectra.core.parallel import Progress
from t2spectra.core.paths import expanded
from t2spectra.core.result import Result
from t2spectra.core.scan import Acquisition, Scan
from t2spectra.core.versions import FORMAT_VERSIONS, stored_version
from t2spectra.io.files import read_json, reading
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.io.nifti.writer import MapWriter, file_positions
from t2spectra.io.results import tables as result_tables
from t2spectra.io.results.plans import describe_plan, read_checks, read_plan

RECORD, PEAKS = "fit.json", "peaks.tsv"
SCALES = {"%": 100.0, "s": 0.001}  # from fractions and milliseconds to the units that a file may have instead
_BIDS_LEVELS = ("", "anat/", "ses-*/anat/", "sub-*/anat/", "sub-*/ses-*/anat/")
_LIBRARIES = ("t2spectra", "numpy", "scipy", "numba", "onnxruntime", "nibabel")


def file_name(name: str, table_extension: str | None = None) -> str:
    """The file that holds an output: an image, or a table for independent decays."""
    output = OUTPUTS[name]
    if table_extension is None:
        return f"{output.stem}.nii.gz"
    return (output.stem if output.axis else "maps") + table_extension


@dataclass(frozen=True)
class FitFiles:
    """What a fit's files are called in a folder of its own, and how its outputs are written. BIDS has other ways."""

    table_extension: str | None = None  # for independent decays, which get tables instead of images
    study_page: str | None = None  # the way from the report to the page of its study

    @staticmethod
    def of(source: Scan | Result) -> "FitFiles":
        shape = source.mask.shape if isinstance(source, Result) else source.shape
        return FitFiles(None if len(shape) >= 2 else result_tables.layout_of(source).extension)

    def name(self, file: str) -> str:
        """Of a file that holds none of `OUTPUTS`, such as the report."""
        return file

    def holding(self, output: str) -> list[str]:
        """The output's file, then any that go with it."""
        return [file_name(output, self.table_extension), *[PEAKS] * (output == "main_peak_t2_ms")]

    def unit(self, output: str) -> str:
        return OUTPUTS[output].unit

    def write(self, result: Result, folder: Path, outputs: Sequence[str], progress: Progress) -> None:
        files = {name: self.holding(name)[0] for name in in_order(outputs)}
        if "main_peak_t2_ms" in files and "distribution" in result.voxels:
            result_tables.write_peaks(result, folder / self.name(PEAKS))
        if self.table_extension:
            result_tables.write_tables(result, folder, files)
            return
        writer = MapWriter(result)
        done, total = 0, sum(result.voxels[name].size for name in files)
        for name, file in files.items():
            progress("Writing", done, total)
            writer.write(folder / file, name, unit_scale(name, self.unit(name)))
            done += result.voxels[name].size


def unit_scale(output: str, unit: str) -> float:
    return 1.0 if unit == OUTPUTS[output].unit else SCALES.get(unit, 1.0)


def describe(result: Result, names: Iterable[str] | None = None, files: FitFiles | None = None) -> dict[str, Any]:
    """The content of `fit.json`, for all the result's outputs or those named. No folder's name is in it."""
    counts, files = result.flag_counts(), files or FitFiles.of(result)
    return {
        "format_version": FORMAT_VERSIONS["fit"],
        "outputs": {
            name: {"file": files.holding(name)[0]}
            | {key: value for key, value in asdict(OUTPUTS[name]).items() if value and key != "name"}
            | {"unit": files.unit(name)}
            for name in in_order(result.voxels if names is None else names)
        },
        "flags": {
            str(flag.name).lower(): {"bit": flag.value, "meaning": meaning, "voxels": counts[flag]}
            for flag, meaning in FLAG_MEANINGS.items()
        },
        "warnings": list(result.warnings),
        "estimator": result.estimator,
        "epg": not result.protocol.irregular_times_ms,
        **describe_plan(result),
        "sources": list(result.sources),
        "acquisition": asdict(result.acquisition),
        "shape": list(result.mask.shape),
        "voxels": len(result.voxels["flags"]),
        "affine": np.asarray(result.affine).tolist(),
        "echo_times_ms": result.echo_times_ms.tolist(),
        "echo_misfit": [float(value) if np.isfinite(value) else None for value in result.echo_misfit],
        "t2_ms": result.t2_ms.tolist(),
        "versions": {"python": platform.python_version()} | _library_versions(),
    }


def _library_versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except ModuleNotFoundError:  # the GPU build of ONNX Runtime goes by another name
            versions[library] = __import__(library).__version__
    return versions


def find_record(path: Path) -> Path:
    """Of the fit in a folder; or in BIDS, of the one scan under a folder, or of the scan that a file belongs to."""
    if path.is_file():
        stems = [path.name[:end] for end in range(len(path.name), 0, -1) if path.name[end - 1] == "_"]
        found = [record for stem in [*stems, ""] if (record := path.with_name(stem + RECORD)).is_file()][:1]
    elif (path / RECORD).is_file():
        found = [path / RECORD]
    else:
        found = [record for level in _BIDS_LEVELS for record in sorted(path.glob(f"{level}sub-*_{RECORD}"))]
    if not found:
        raise InputError(f"{path} has no {RECORD}, so it holds no finished fit. Give the output folder of one.")
    if len(found) > 1:
        raise InputError(f"{path} holds the fits of {len(found)} scans. Give the record of one, such as {found[0]}.")
    return found[0]


def read_result(folder: str | Path) -> Result:
    path = find_record(expanded(Path(folder)))
    record = read_json(path)
    stored_version(record, "fit", path)
    with reading(path, "the record of a fit"):
        shape = tuple(record["shape"])
        paths = {name: path.with_name(Path(about["file"]).name) for name, about in record["outputs"].items()}
        mask, voxels, layout = (_read_images if len(shape) >= 2 else result_tables.read_tables)(paths, shape)
        for name, about in record["outputs"].items():
            if (scale := unit_scale(name, about["unit"])) != 1:
                voxels[name] /= scale
        return Result(
            mask=mask,
            voxels=voxels,
            t2_ms=np.array(record["t2_ms"]),
            plan=read_plan(record, path),
            estimator=record["estimator"],
            echo_misfit=np.array(record["echo_misfit"], float),
            affine=np.array(record["affine"]),
            acquisition=Acquisition(**record["acquisition"]),
            sources=tuple(record["sources"]),
            warnings=tuple(record["warnings"]),
            layout=layout,
            checks=read_checks(record),
        )


def _read_images(paths: dict[str, Path], shape: tuple[int, ...]) -> tuple[np.ndarray, dict[str, np.ndarray], Any]:
    files = {name: VolumeFile(path) for name, path in paths.items()}
    for file in files.values():
        if file.shape[: len(shape)] != shape:
            raise InputError(f"{file.path} has shape {file.shape}, and the fit {shape}. Restore it, or fit again.")
    mask = (np.isfinite(files["geometric_mean_t2_ms"].read(0)) | (files["flags"].read(0) != 0)).reshape(shape)
    positions = file_positions(mask)
    voxels = {}
    for name, file in files.items():
        columns = np.empty((file.count, len(positions)), np.uint8 if name == "flags" else np.float32)
        for index, column in enumerate(columns):
            column[:] = file.read(index).ravel(order="F")[positions]
        voxels[name] = columns.T if OUTPUTS[name].axis else columns[0]
    return mask, voxels, files["flags"].geometry
