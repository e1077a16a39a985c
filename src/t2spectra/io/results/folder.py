"""The output folder of a fit: its files, `fit.json`, and the way back to a `Result`."""

import platform
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import FLAG_MEANINGS, OUTPUTS
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.protocol import Protocol
from t2spectra.core.result import Result
from t2spectra.core.scan import Acquisition
from t2spectra.core.settings import Settings
from t2spectra.io.files import read_json, reading, write_json
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.io.nifti.writer import MapWriter, file_positions
from t2spectra.io.results import tables as result_tables

RECORD = "fit.json"
FORMAT_VERSION = 1
_LIBRARIES = ("t2spectra", "numpy", "scipy", "numba", "onnxruntime", "nibabel")


def file_name(name: str, table_extension: str | None = None) -> str:
    """The file that holds an output: an image, or a table for independent decays."""
    output = OUTPUTS[name]
    if table_extension is None:
        return f"{output.stem}.nii.gz"
    return (output.stem if output.axis else "maps") + table_extension


def output_files(result: Result, names: Iterable[str] | None = None) -> dict[str, str]:
    """The file of each output that the result has, or of those named."""
    table_extension = None if result.mask.ndim >= 2 else result_tables.layout_of(result).extension
    wanted = set(result.voxels if names is None else names)
    return {name: file_name(name, table_extension) for name in OUTPUTS if name in wanted}


def write_outputs(result: Result, folder: Path, names: Iterable[str], progress: Progress = no_progress) -> None:
    files = output_files(result, names)
    if result.mask.ndim < 2:
        result_tables.write_tables(result, folder, files)
        return
    writer = MapWriter(result)
    done, total = 0, sum(result.voxels[name].size for name in files)
    for name, file in files.items():
        progress("Writing", done, total)
        writer.write(folder / file, name)
        done += result.voxels[name].size


def describe(result: Result, names: Iterable[str] | None = None) -> dict[str, Any]:
    """The content of `fit.json`, for all the result's outputs or those named. No folder's name is in it."""
    counts = result.flag_counts()
    return {
        "format_version": FORMAT_VERSION,
        "outputs": {
            name: {"file": file}
            | {key: value for key, value in asdict(OUTPUTS[name]).items() if value and key != "name"}
            for name, file in output_files(result, names).items()
        },
        "flags": {
            str(flag.name).lower(): {"bit": flag.value, "meaning": meaning, "voxels": counts[flag]}
            for flag, meaning in FLAG_MEANINGS.items()
        },
        "warnings": list(result.warnings),
        "estimator": result.estimator,
        "epg": not result.protocol.irregular_times_ms,
        "settings": result.settings.recorded(),
        "sources": list(result.sources),
        "acquisition": asdict(result.acquisition),
        "shape": list(result.mask.shape),
        "voxels": len(result.voxels["mwf"]),
        "affine": np.asarray(result.affine).tolist(),
        "protocol": asdict(result.protocol),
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


def write_record(result: Result, folder: Path, names: Iterable[str]) -> None:
    """Write `fit.json`, which also lists the folder's files, so that an overwrite knows which are its own."""
    record = describe(result, names) | {"files": sorted(path.name for path in folder.iterdir())}
    write_json(folder / RECORD, record)


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} has no {RECORD}, so it holds no finished fit. Give the output folder of one.")
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{path} was not written by t2spectra. Give the output folder of a fit.")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {record['format_version']}, and this t2spectra reads up to "
            f"{FORMAT_VERSION}. Upgrade t2spectra."
        )
    return record


def open_result(folder: str | Path) -> Result:
    """Read a saved fit again. It has the outputs that were saved, and not the measured decays."""
    folder = Path(folder)
    record = read_record(folder)
    with reading(folder / RECORD, "the record of a fit"):
        shape = tuple(record["shape"])
        paths = {name: folder / Path(about["file"]).name for name, about in record["outputs"].items()}
        mask, voxels, layout = (_read_images if len(shape) >= 2 else result_tables.read_tables)(paths, shape)
        protocol: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in record["protocol"].items()
        }
        return Result(
            mask=mask,
            voxels=voxels,
            t2_ms=np.array(record["t2_ms"]),
            protocol=Protocol(**protocol),
            settings=Settings(**record["settings"]),
            estimator=record["estimator"],
            echo_misfit=np.array(record["echo_misfit"], float),
            affine=np.array(record["affine"]),
            acquisition=Acquisition(**record["acquisition"]),
            sources=tuple(record["sources"]),
            warnings=tuple(record["warnings"]),
            layout=layout,
        )


def _read_images(paths: dict[str, Path], shape: tuple[int, ...]) -> tuple[np.ndarray, dict[str, np.ndarray], Any]:
    files = {name: VolumeFile(path) for name, path in paths.items()}
    for file in files.values():
        if file.shape[: len(shape)] != shape:
            raise InputError(f"{file.path} has shape {file.shape}, and the fit {shape}. Restore it, or fit again.")
    mask = (np.isfinite(files["mwf"].read(0)) | (files["flags"].read(0) != 0)).reshape(shape)
    positions = file_positions(mask)
    voxels = {}
    for name, file in files.items():
        columns = np.empty((file.count, len(positions)), np.uint8 if name == "flags" else np.float32)
        for index, column in enumerate(columns):
            column[:] = file.read(index).ravel(order="F")[positions]
        voxels[name] = columns.T if OUTPUTS[name].axis else columns[0]
    return mask, voxels, files["mwf"].geometry
