"""Small scans with a known answer, and the files that hold them."""

import json

import h5py
import nibabel as nib
import numpy as np

from t2spectra.core.checks import Check, Grade
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import Protocol
from t2spectra.core.result import Result
from t2spectra.core.settings import Settings

OBLIQUE = np.array([[-1.1, 0.2, 0.1, 30], [0.15, 1.2, -0.4, -42], [0.05, 0.2, 2.5, 7], [0, 0, 0, 1]])
TIMES_MS = 10.0 * np.arange(1, 13)


def echoes(shape=(6, 5, 4), times_ms=TIMES_MS):
    """Single exponentials, different in every voxel."""
    rng = np.random.default_rng(1)
    amplitude, t2_ms = rng.uniform(1000, 3000, (*shape, 1)), rng.uniform(60, 120, (*shape, 1))
    return (amplitude * np.exp(-np.asarray(times_ms) / t2_ms)).astype(np.float32)


def write_nifti(path, array, affine=OBLIQUE, dtype=None, **sidecar):
    path.parent.mkdir(parents=True, exist_ok=True)
    array = np.asarray(array)
    array = array.astype(np.uint8) if array.dtype == bool else array
    nib.save(nib.Nifti1Image(array, affine, dtype=dtype or array.dtype), path)
    if sidecar:
        path.with_name(path.name.partition(".nii")[0] + ".json").write_text(json.dumps(sidecar))
    return path


def write_echo_files(folder, signal, times_ms=TIMES_MS, name="scan_e{}", numbers=None, **options):
    """A file per echo, with a sidecar unless `times_ms` is None."""
    numbers = range(1, signal.shape[-1] + 1) if numbers is None else numbers
    return [
        write_nifti(
            folder / f"{name.format(number)}.nii.gz",
            signal[..., echo],
            **options,
            **({} if times_ms is None else {"EchoTime": times_ms[echo] / 1000}),
        )
        for echo, number in enumerate(numbers)
    ]


def write_matlab_73(path, **arrays):
    """As MATLAB lays it out: HDF5 behind a 512-byte banner, axes reversed, complex numbers as pairs."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            stored = np.atleast_2d(array).T
            kind = {"float32": "single", "float64": "double", "bool": "logical"}.get(stored.real.dtype.name)
            if np.iscomplexobj(stored):
                stored = np.rec.fromarrays([stored.real, stored.imag], names="real,imag")
            dataset = file.create_dataset(name, data=stored.astype("u1") if kind == "logical" else stored)
            dataset.attrs["MATLAB_class"] = np.bytes_(kind or stored.dtype.name)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def made_up_result(mask, bins=5, **fields):
    """A result of random values, which needs no fit."""
    rng = np.random.default_rng(2)
    count = np.count_nonzero(mask)
    voxels = {name: rng.random(count, np.float32) for name, output in OUTPUTS.items() if not output.axis}
    voxels |= {"flags": rng.integers(0, 4, count, np.uint8), "distribution": rng.random((count, bins), np.float32)}
    usual = {
        "t2_ms": np.geomspace(10, 2000, bins),
        "plan": Plan(
            fields.pop("settings", Settings(myelin_cutoff_ms=40)), fields.pop("protocol", Protocol.regular(12, 10.0))
        ),
        "estimator": {"name": "made up", "t1_ms": 1000.0},
        "checks": (Check("snr", "SNR", "9", Grade.POOR, "It is made up."),),
        "echo_misfit": np.zeros(12),
    }
    return Result(mask=np.asarray(mask), voxels=voxels, **usual | fields)


def write_workbook(path, **sheets):
    """Each sheet is a list of rows."""
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path
