"""Where an image lies: the only part of a NIfTI header that reaches the outputs."""

from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np

_PLACING_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_SPACE_UNIT_BITS = 0b111
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns; any other code is read as mm
_LONGEST_NIFTI1_AXIS = 32767
_SAME_PLACE_VOXELS = 0.05  # headers round their positions


@dataclass(frozen=True, eq=False)
class Geometry:
    """The `layout` of a scan read from NIfTI."""

    affine: np.ndarray  # in the header's own unit
    fields: dict[str, Any]
    pixdim: np.ndarray  # the qform's handedness, then the voxel sizes
    unit_code: int
    nifti2: bool = False

    @classmethod
    def of_image(cls, image: Any) -> "Geometry":
        header = image.header
        if not isinstance(header, nib.Nifti1Header):
            geometry = cls.of_affine(image.affine)
            # Plain Analyze stores no position: nibabel makes one up from the shape.
            if isinstance(header, nib.AnalyzeHeader) and np.allclose(image.affine, header.get_base_affine()):
                geometry.fields.update(qform_code=0, sform_code=0)
            return geometry
        return cls(
            header.get_best_affine(),
            {name: header[name].copy() for name in _PLACING_FIELDS},
            header["pixdim"][:4].copy(),
            int(header["xyzt_units"]) & _SPACE_UNIT_BITS,
            isinstance(header, nib.Nifti2Header),
        )

    @classmethod
    def of_affine(cls, affine_mm: np.ndarray) -> "Geometry":
        image = nib.Nifti1Image(np.zeros((1, 1, 1), np.uint8), affine_mm)
        code = "aligned" if is_placeholder(affine_mm) else "scanner"
        image.set_qform(affine_mm, code)
        image.set_sform(affine_mm, code)
        image.header.set_xyzt_units("mm")
        return cls.of_image(image)

    @property
    def affine_mm(self) -> np.ndarray:
        return np.diag([_MM_PER_UNIT.get(self.unit_code, 1.0)] * 3 + [1.0]) @ self.affine

    @property
    def is_stated(self) -> bool:
        """Whether the header places the image at all."""
        return bool(self.fields["qform_code"] or self.fields["sform_code"])

    def header(self, shape: tuple[int, ...], dtype: np.dtype, title: str = "") -> bytes:
        """All that precedes the voxels in a `.nii` file on this grid."""
        header = nib.Nifti2Header() if self.nifti2 or max(shape) > _LONGEST_NIFTI1_AXIS else nib.Nifti1Header()
        header.set_data_shape(shape)
        header.set_data_dtype(dtype)
        header.set_slope_inter(1, 0)
        for name, value in self.fields.items():
            header[name] = value
        header["pixdim"][:4] = self.pixdim
        header["xyzt_units"] = self.unit_code
        header["descrip"] = title
        header.set_data_offset(header.single_vox_offset)
        return header.binaryblock.ljust(header.single_vox_offset, b"\0")


def is_placeholder(affine: np.ndarray) -> bool:
    """The identity, which arrays and scripts give for want of a position."""
    return np.array_equal(affine, np.eye(4))


def spatial_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Three axes, the missing ones of length 1."""
    return (*shape, 1, 1, 1)[:3]


def same_place(affine: np.ndarray, other: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether both affines put every voxel of this shape at the same position."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(spatial_shape(shape)) - 1)
    apart = np.linalg.norm(nib.affines.apply_affine(affine - other, corners), axis=1).max()
    return bool(apart <= _SAME_PLACE_VOXELS * nib.affines.voxel_sizes(affine).min())
