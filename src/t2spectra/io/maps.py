"""Masks, labels and B1 maps, brought onto a scan's grid."""

from pathlib import Path
from typing import Literal

import nibabel as nib
import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.paths import expanded
from t2spectra.core.scan import Scan
from t2spectra.core.space import on_grid
from t2spectra.io.arrays import named as arrays
from t2spectra.io.files import check_file, extension
from t2spectra.io.nifti import volumes
from t2spectra.io.nifti.geometry import Geometry, is_placeholder, same_place, spatial_shape

Kind = Literal["mask", "labels", "b1"]

TITLES = {"mask": "mask", "labels": "label image", "b1": "B1 map"}
_IMAGE_EXTENSIONS = (*volumes.EXTENSIONS, ".mgz", ".mgh")
_LEAST_OVERLAP = 0.5


def load_map(
    path: str | Path, scan: Scan, kind: Kind, *, voxelwise: bool = False
) -> tuple[np.ndarray, tuple[str, ...]]:
    """An array of `scan.shape`, and notes on what was done to it.

    A mask is boolean and labels are integers, 0 outside the file's field of view. B1 is NaN there and in holes.
    With `voxelwise`, a file of the scan's shape is taken voxel for voxel, wherever its header places it.
    """
    if kind not in TITLES:
        raise InputError(f"The kind of map is {kind!r}. Choose one of: {', '.join(TITLES)}.")
    path = expanded(Path(path))
    title = f"The {TITLES[kind]} {path}"
    values, geometry = read_map(path, scan, kind, title)
    return on_scan(interpreted(values, kind, title), geometry, scan, kind, title, voxelwise)


def on_scan(
    values: np.ndarray, geometry: Geometry | None, scan: Scan, kind: Kind, title: str, voxelwise: bool
) -> tuple[np.ndarray, tuple[str, ...]]:
    """`load_map` for values that were already read."""
    note = ""
    if geometry is None or not geometry.is_stated or not is_placed(scan):
        values = on_grid(values, scan.shape, title)
    elif on_same_affine(geometry, scan):
        values = on_grid(values, scan.shape, f"{title} has the scan's affine but")
    elif voxelwise:
        values = on_grid(values, scan.shape, f"{title} is to be taken voxel for voxel, but")
        note = "was matched to the scan voxel for voxel, as asked, although its header places it elsewhere"
    elif is_placeholder(geometry.affine) and values.shape == spatial_shape(scan.shape):
        values, note = values.reshape(scan.shape), "states no position, and was matched to the scan voxel for voxel"
    else:
        values = _resampled(values, geometry.affine_mm, scan, title)
        note = f"was resampled onto the scan's grid ({'linear' if kind == 'b1' else 'nearest neighbour'})"
    if not (values > 0).any():
        raise InputError(f"{title} is empty on the scan's grid. Check that it belongs to this scan.")
    notes = (f"The {TITLES[kind]} {note}.",) if note else ()
    return values, notes


def read_map(path: Path, scan: Scan, kind: Kind, title: str) -> tuple[np.ndarray, Geometry | None]:
    check_file(path)
    if extension(path) in arrays.EXTENSIONS:
        return arrays.read_map(path, scan.shape, kind), None
    if extension(path) not in _IMAGE_EXTENSIONS:
        raise InputError(f"{title} is of an unknown kind. Give NIfTI, MGZ, MATLAB or NumPy.")
    file = volumes.VolumeFile(path)
    if file.count > 1:
        raise InputError(f"{title} holds {file.count} volumes. Give a file with one.")
    return file.read(0), file.geometry


def interpreted(values: np.ndarray, kind: Kind, title: str) -> np.ndarray:
    if np.iscomplexobj(values):
        raise InputError(f"{title} holds complex numbers. Give real ones.")
    usable = np.isfinite(values)
    if kind == "b1":
        return np.where(usable & (values > 0), values, np.nan).astype(np.float32)
    values = np.where(usable, values, 0)
    if kind == "mask":
        # Scaled integers bring a zero back as nearly zero.
        return values > 1e-4 * np.clip(float(values.max()), 0, 1)
    whole = np.rint(values)
    if (error := np.abs(values - whole)).max() > 0.01:
        raise InputError(
            f"{title} holds values such as {values.flat[error.argmax()]:g}. Labels are whole numbers: "
            "threshold a probability map, and resample labels by nearest neighbour."
        )
    return whole.astype(np.int32 if float(np.abs(whole).max()) < 2**31 else np.int64)


def is_placed(scan: Scan) -> bool:
    """Whether the scan has a position: arrays, tables and plain Analyze files have none."""
    return scan.layout.is_stated if isinstance(scan.layout, Geometry) else not is_placeholder(scan.affine)


def on_same_affine(geometry: Geometry, scan: Scan) -> bool:
    if same_place(scan.affine, geometry.affine_mm, scan.shape):
        return True
    # Tools that copy an affine often drop its unit.
    return isinstance(scan.layout, Geometry) and same_place(scan.layout.affine, geometry.affine, scan.shape)


def _resampled(values: np.ndarray, affine: np.ndarray, scan: Scan, title: str) -> np.ndarray:
    from scipy.ndimage import affine_transform

    shape = spatial_shape(scan.shape)
    overlap = _overlap(np.linalg.pinv(scan.affine) @ affine, values.shape, shape)
    if overlap < _LEAST_OVERLAP:
        raise InputError(
            f"{title} and the scan overlap by only {overlap:.0%}. "
            "Check that it belongs to this scan, and register it to the scan if it was made in another space."
        )
    to_map = (np.linalg.pinv(affine) @ scan.affine)[:3]

    def sample(array: np.ndarray, order: int) -> np.ndarray:
        sampled = affine_transform(array, to_map, output_shape=shape, order=order, mode="grid-constant")
        return sampled.reshape(scan.shape)

    if values.dtype.kind != "f":
        return sample(values, 0)
    # Weighting by what is known keeps holes and edges from pulling their neighbours toward zero.
    known = np.isfinite(values)
    total, weight = sample(np.nan_to_num(values), 1), sample(known.astype(np.float32), 1)
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=sample(known, 0))


def _overlap(to_scan: np.ndarray, map_shape: tuple[int, ...], scan_shape: tuple[int, ...]) -> float:
    """The share of the smaller field of view that lies in the larger, axis by axis.

    So a whole-head map covers a single slice, and a cropped one still counts as inside the scan.
    """
    corners = nib.affines.apply_affine(to_scan, np.indices((2, 2, 2)).reshape(3, -1).T * map_shape - 0.5) + 0.5
    low, high = corners.min(axis=0), corners.max(axis=0)
    shared = np.maximum(np.minimum(high, scan_shape) - np.maximum(low, 0), 0)
    return float(np.prod(shared / np.maximum(np.minimum(high - low, scan_shape), 1e-9)))
