"""A scan's own images and those that come with it, and which space each is in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.volume import Volume
from t2spectra.core.errors import InputError
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Scan
from t2spectra.io.maps import Kind, interpreted, is_placed, on_same_affine, read_map
from t2spectra.io.nifti.geometry import Geometry, is_placeholder, same_place, spatial_shape

MNI_CODE = 4  # of a NIfTI header's sform
# The corners of the grids of MNI space: FSL's, SPM's and Colin27's; ICBM152 2009a and b; 2009c.
MNI_BOXES = np.array([[-90, -126, -72, 90, 90, 108], [-98, -134, -72, 98, 98, 116], [-96, -132, -78, 96, 96, 114]])


@dataclass(frozen=True, eq=False)
class Image:
    title: str  # opens a refusal
    values: np.ndarray
    geometry: Geometry | None

    @classmethod
    def read(cls, path: Path, scan: Scan, what: str, kind: Kind = "labels") -> "Image":
        title = f"The {what} {path}"
        values, geometry = read_map(path, scan, kind, title)
        if np.iscomplexobj(values):
            raise InputError(f"{title} holds complex numbers. Give real ones.")
        return cls(title, values if np.isfinite(values).all() else np.nan_to_num(values, posinf=0, neginf=0), geometry)

    @property
    def is_placed(self) -> bool:
        return self.geometry is not None and self.geometry.is_stated and not is_placeholder(self.geometry.affine)

    @property
    def is_probability(self) -> bool:
        inside = self.values[self.values != 0]
        return bool(len(inside) and inside.max() < 1.01 and np.abs(inside - np.rint(inside)).max() > 0.01)

    @property
    def in_mni(self) -> bool:
        return self.geometry is not None and looks_like_mni(self.geometry, self.values.shape)

    def is_on(self, scan: Scan) -> bool:
        """Whether it goes with the scan voxel for voxel."""
        return self.geometry is None or not self.is_placed or not is_placed(scan) or on_same_affine(self.geometry, scan)

    def shares_grid(self, other: "Image") -> bool:
        return (
            self.geometry is not None
            and other.geometry is not None
            and same_place(self.geometry.affine_mm, other.geometry.affine_mm, self.values.shape)
        )

    def labels(self) -> np.ndarray:
        """A probability map is one region, where it reaches a half."""
        if self.is_probability:
            return (self.values >= 0.5).astype(np.uint8)
        return interpreted(self.values, "labels", self.title)

    def volume(self, values: np.ndarray) -> Volume:
        if self.geometry is None or not self.is_placed or not abs(np.linalg.det(self.geometry.affine)) > 0:
            raise InputError(f"{self.title} states no position. Give it as NIfTI or MGZ, with its original header.")
        return Volume(values.reshape(spatial_shape(values.shape)), self.geometry.affine_mm)


def looks_like_mni(geometry: Geometry, shape: tuple[int, ...]) -> bool:
    corners = apply_affine(geometry.affine_mm, [[0, 0, 0], np.array(spatial_shape(shape)) - 1])
    box = np.r_[corners.min(0), corners.max(0)]
    return bool(geometry.fields["sform_code"] == MNI_CODE or (np.abs(MNI_BOXES - box).max(1) <= 2.5).any())


def has_size(scan: Scan) -> bool:
    """Scripts that know no geometry write 1 mm voxels that start at 0, or in Julia and MATLAB at 1."""
    from_one = scan.affine - np.outer([1, 1, 1, 0], [0, 0, 0, 1])
    return is_placed(scan) and not (is_placeholder(scan.affine) or is_placeholder(from_one))


def contrasts_of(scan: Scan) -> Contrasts:
    """From its echoes. A scan that states no voxel size gets a likely one."""
    if scan.echo_times_ms is None:
        raise InputError("The echo times are unknown. Give --echo-spacing or --echo-times.")
    times_ms = np.asarray(scan.echo_times_ms, float)
    if times_ms.shape != (scan.echoes,):
        raise InputError(f"There are {times_ms.size} echo times for {scan.echoes} echoes. Give one for each.")
    Protocol.from_echo_times(times_ms)  # refuses times in the wrong unit
    contrasts = Contrasts.of_echoes(scan.signal, times_ms, scan.affine)
    return contrasts if has_size(scan) else contrasts.with_guessed_size()
