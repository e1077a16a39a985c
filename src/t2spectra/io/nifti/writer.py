"""Writes NIfTI files: the outputs of a fit, straight from its fitted voxels, or whole arrays."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.parallel import chunks
from t2spectra.core.result import Result
from t2spectra.io.nifti.compression import Block, write_gzip
from t2spectra.io.nifti.geometry import Geometry, spatial_shape

_BLOCK_VOXELS = 2**19
_VALUES_AT_ONCE, _ROWS_IN_CACHE = 6_000_000, 2**11


class MapWriter:
    """Writes any of one result's outputs on the input's exact grid. No full array is ever built."""

    def __init__(self, result: Result, threads: int | None = None) -> None:
        self._result = result
        self._threads = threads or result.settings.threads
        self._shape = spatial_shape(result.mask.shape)
        self._geometry = geometry_of(result)
        positions = file_positions(result.mask)
        runs = chunks(result.mask.size, _BLOCK_VOXELS)
        run_of_row = (positions // _BLOCK_VOXELS).astype(np.uint16)
        # Rows stay in their own order within a run, so that memory is read forwards.
        order = np.argsort(run_of_row, kind="stable").astype(np.uint32)
        rows = np.split(order, np.bincount(run_of_row, minlength=len(runs)).cumsum())
        # For each run of the file's voxels: its length, which of them were fitted, and their rows in the result.
        self._runs = [
            (run.stop - run.start, positions[own] - run.start, own) for run, own in zip(runs, rows, strict=False)
        ]

    def write(self, path: Path, name: str, scale: float = 1.0) -> None:
        """Write `scale` times an output to a `.nii.gz` file."""
        values = self._result.voxels[name]
        dtype = np.dtype(np.float32) if values.dtype.kind == "f" else values.dtype
        header: Block = partial(self._geometry.header, self._shape + values.shape[1:], dtype, OUTPUTS[name].title)
        blocks = (partial(_block, column, dtype, scale, *run) for column in _columns(values) for run in self._runs)
        write_gzip(path, chain([header], blocks), self._threads)


def geometry_of(result: Result) -> Geometry:
    """The input's own, unless it was no NIfTI file or the affine has changed since."""
    mirrored = isinstance(result.layout, Geometry) and np.array_equal(result.layout.affine_mm, result.affine)
    return result.layout if mirrored else Geometry.of_affine(result.affine)


def write_image(path: Path, image: np.ndarray, geometry: Geometry) -> None:
    """Write a whole array to a `.nii.gz` file."""
    header: Block = partial(geometry.header, image.shape, image.dtype)
    write_gzip(path, [header, *(partial(np.ravel, part, "F") for part in np.moveaxis(image, -1, 0))])


def file_positions(mask: np.ndarray) -> np.ndarray:
    """For each voxel of `array[mask]`, its place in a NIfTI volume, whose first axis runs fastest."""
    return np.arange(mask.size, dtype=np.uint32).reshape(mask.shape, order="F")[mask]


def _columns(values: np.ndarray) -> Iterator[np.ndarray]:
    """Each in one piece of memory. A few are copied at once, as each pass over the rows is slow however few."""
    table = values.reshape(len(values), -1)
    for some in chunks(table.shape[1], max(_VALUES_AT_ONCE // len(table), 2)):
        columns = np.empty((some.stop - some.start, len(table)), table.dtype)
        for rows in chunks(len(table), _ROWS_IN_CACHE):
            columns[:, rows] = table[rows, some].T
        yield from columns


def _block(
    column: np.ndarray, dtype: np.dtype, scale: float, length: int, fitted: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    block = np.full(length, np.nan if dtype.kind == "f" else 0, dtype)
    values = column.take(rows)
    block[fitted.astype(np.intp)] = values if scale == 1 else values * scale
    return block
