"""MATLAB and NumPy files: named arrays, with no geometry."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.core.space import long_axes
from t2spectra.io.arrays.decay_axis import FEW_DECAYS, STEADY, peaks_early, steadiness_of_fall
from t2spectra.io.files import reading
from t2spectra.io.limits import check_size
from t2spectra.io.privacy import anonymous_name
from t2spectra.io.request import Request

EXTENSIONS = (".mat", ".npy", ".npz")
_NUMBER_KINDS = "biufc"
_MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")
_TIMES_NAME = re.compile(r"(.*\.)?(tes?|echo_?times?)(_?ms)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Variable:
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]

    @property
    def rank(self) -> int:
        """The number of axes, but 0 for a scalar and 1 for a vector, both of which have two in MATLAB."""
        long = len(long_axes(self.shape))
        return len(self.shape) if long > 1 else long


def read_array_scan(paths: Sequence[Path], request: Request) -> Scan:
    """The named variable, or else the one with the most axes; and echo times from one named like `TE`."""
    (path,), variable = paths, request.variable
    variables = _variables(path)
    timings = [name for name in variables if _TIMES_NAME.fullmatch(name)]
    if variable is None:
        ranks = {name: found.rank for name, found in variables.items() if found.rank and name not in timings}
        best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
        variable = best[0] if len(best) == 1 else None
    if variable not in variables:
        problem = (
            f"has no numeric array {variable!r}" if variable else "does not have one array that is plainly the echoes"
        )
        raise InputError(f"{path} {problem}. It holds {_listing(variables)}. Name one with --variable.")
    signal = _read(path, variables[variable])
    if signal.dtype == bool or signal.ndim > 4 or signal.size < 2:
        raise InputError(
            f"{path} holds {signal.dtype} of shape {signal.shape}. Echoes are numbers on the last of 1 to 4 axes."
        )
    if signal.ndim == 2 and 1 in signal.shape:  # MATLAB has no vectors
        signal = signal.ravel()
    _check_decays(signal, path)
    timings = [name for name in timings if long_axes(variables[name].shape) == signal.shape[-1:]]
    times = _read(path, variables[timings[0]]).ravel().astype(float) if len(timings) == 1 else None
    kind = "MATLAB file" if path.suffix.lower() == ".mat" else "NumPy file"
    return Scan(signal, times, sources=(anonymous_name(kind, paths),))


def _check_decays(signal: np.ndarray, path: Path) -> None:
    """With fewer than four axes, an array may as well be a mask, one echo, or transposed."""
    if signal.ndim < 4 and ((signal == 0) | (signal == 1)).all():
        raise InputError(
            f"{path} holds only 0 and 1, like a mask. Give the echoes as the input, and a mask with --mask."
        )
    if signal.ndim == 3 and not peaks_early(signal):
        raise InputError(
            f"{path} has shape {signal.shape}, and does not decay along its last axis: it is a single echo, or its "
            "axes are swapped. Give all echoes, on the last axis."
        )
    if signal.ndim == 2 and len(signal) > FEW_DECAYS:
        down, across = (steadiness_of_fall(signal, axis) for axis in (0, 1))
        if down > STEADY and across < STEADY / 2:
            raise InputError(
                f"{path} has shape {signal.shape}, and decays down its columns: the axes look swapped. "
                "Transpose it, to a row for each decay."
            )


def read_map(path: Path, shape: tuple[int, ...], kind: str) -> np.ndarray:
    """The file's only array, or the one of this shape, or the one of those with `kind` in its name."""
    variables = _variables(path)
    fitting = [name for name, found in variables.items() if long_axes(found.shape) == long_axes(shape)]
    for names in (list(variables), fitting, [name for name in fitting if kind.removesuffix("s") in name.lower()]):
        if len(names) == 1:
            return _read(path, variables[names[0]])
    raise InputError(
        f"{path} does not have one array of shape {shape} that is plainly the {kind}. It holds {_listing(variables)}. "
        f"Name the variable '{kind}', or save it alone."
    )


def _listing(variables: dict[str, _Variable]) -> str:
    return ", ".join(f"{name} {found.shape}" for name, found in variables.items() if found.rank) or "scalars"


def _read(path: Path, variable: _Variable) -> np.ndarray:
    check_size(variable.shape, path)
    with reading(path, "a MATLAB or NumPy file"):
        return variable.read()


def _variables(path: Path) -> dict[str, _Variable]:
    """The numeric arrays of a file, from its headers alone."""
    lister = {".mat": _matlab_variables, ".npy": _npy_variables, ".npz": _npz_variables}[path.suffix.lower()]
    with reading(path, "a MATLAB or NumPy file"):
        variables = {name: found for name, found in lister(path).items() if math.prod(found.shape)}
    if not variables:
        raise InputError(f"{path} holds no plain numeric array. Save the array by itself, not in a cell or an object.")
    return variables


def _matlab_variables(path: Path) -> dict[str, _Variable]:
    from scipy.io import matlab

    if matlab.matfile_version(str(path))[0] == 2:
        return _hdf5_variables(path)

    def read(name: str) -> np.ndarray:
        return matlab.loadmat(str(path), variable_names=[name])[name]

    variables: dict[str, _Variable] = {}
    for name, shape, kind in matlab.whosmat(str(path)):
        if kind == "struct" and shape == (1, 1):  # its fields are known only once read; the format holds it to 4 GB
            variables |= {field: _Variable(array.shape, array.view) for field, array in _fields(name, read(name))}
        elif _MATLAB_NUMBERS.fullmatch(kind) and not name.startswith("__"):
            variables[name] = _Variable(shape, partial(read, name))
    return variables


def _fields(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """The numeric arrays of a struct, and of the structs in it."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in _NUMBER_KINDS:
        yield name, value
    elif value.size == 1:
        for field in value.dtype.names or ():
            yield from _fields(f"{name}.{field}", value[field].item())


def _hdf5_variables(path: Path) -> dict[str, _Variable]:
    """Version 7.3 is HDF5, with the axes reversed and complex numbers as pairs."""
    import h5py

    def read(name: str) -> np.ndarray:
        with h5py.File(path) as file:
            array = file[name][()].T
        return array["real"] + 1j * array["imag"] if array.dtype.names else array

    def visit(name: str, item: h5py.HLObject) -> None:
        kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        plain = isinstance(item, h5py.Dataset) and not name.startswith("#") and "MATLAB_empty" not in item.attrs
        if plain and _MATLAB_NUMBERS.fullmatch(kind):
            variables[name.replace("/", ".")] = _Variable(item.shape[::-1], partial(read, name))

    variables: dict[str, _Variable] = {}
    with h5py.File(path) as file:
        file.visititems(visit)
    return variables


def _npy_variables(path: Path) -> dict[str, _Variable]:
    with path.open("rb") as stream:
        return {"array": _Variable(_numeric_shape(stream), lambda: np.asarray(np.load(path, mmap_mode="c")))}


def _npz_variables(path: Path) -> dict[str, _Variable]:
    def read(name: str) -> np.ndarray:
        with np.load(path) as archive:
            return archive[name]

    variables = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                variables[member.removesuffix(".npy")] = _Variable(_numeric_shape(stream), partial(read, member))
    return variables


def _numeric_shape(stream: IO[bytes]) -> tuple[int, ...]:
    """The shape in a .npy header; an empty one unless it holds numbers."""
    npy = np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = header(stream)
    return shape if dtype.kind in _NUMBER_KINDS else (0,)
