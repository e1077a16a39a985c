"""A 3-D image together with its place in the scanner."""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads `ndimage` on first use, which a plain mask never makes
from nibabel.affines import apply_affine, from_matvec


@dataclass(frozen=True, eq=False)
class Volume:
    """`affine` takes indices to mm. Points are always (n, 3), in mm to the right, the front and the top."""

    data: np.ndarray
    affine: np.ndarray

    @property
    def voxel_mm(self) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    def holding(self, data: np.ndarray) -> "Volume":
        """Other values on the same grid."""
        return Volume(data, self.affine)

    def moved(self, matrix: np.ndarray) -> "Volume":
        return Volume(self.data, matrix @ self.affine)

    def points(self, where: np.ndarray | None = None) -> np.ndarray:
        """The centres of all voxels, or of those in `where`, in the order of `data[where]`."""
        indices = np.indices(self.data.shape).reshape(3, -1).T if where is None else np.argwhere(where)
        return np.asarray(apply_affine(self.affine, indices))

    def indices(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(apply_affine(np.linalg.inv(self.affine), points))

    def covers(self, points: np.ndarray) -> np.ndarray:
        return self._holds(self.indices(points).T)

    def _holds(self, indices: np.ndarray) -> np.ndarray:
        x, y, z = (np.abs(row - (size - 1) / 2) <= size / 2 for row, size in zip(indices, self.data.shape, strict=True))
        return np.asarray(x & y & z)

    def at(self, points: np.ndarray, outside: float = 0) -> np.ndarray:
        """Floats are interpolated linearly; labels and masks take the nearest voxel."""
        order = int(self.data.dtype.kind == "f")
        indices = self.indices(points).T
        values = scipy.ndimage.map_coordinates(self.data, indices, order=order, mode="nearest")
        values[~self._holds(indices)] = outside
        return np.asarray(values)

    def on(self, grid: "Volume", outside: float = 0) -> np.ndarray:
        """The values at the centres of another grid's voxels."""
        matrix, shape = (np.linalg.inv(self.affine) @ grid.affine)[:3], grid.data.shape
        order = int(self.data.dtype.kind == "f")
        values = scipy.ndimage.affine_transform(self.data, matrix, output_shape=shape, order=order, mode="nearest")
        covered = np.ones(self.data.shape, bool)
        covered = scipy.ndimage.affine_transform(covered, matrix, output_shape=shape, order=0, mode="grid-constant")
        values[~covered] = outside
        return np.asarray(values)

    def coarse(self, mm: float) -> "Volume":
        """Blurred alike along every axis that is fine enough, and thinned to voxels of up to `mm`."""
        steps = np.maximum(mm / self.voxel_mm + 0.01, 1).astype(int)
        data = self.data.astype(np.float32, copy=False)
        for axis, (step, size) in enumerate(zip(steps, self.voxel_mm, strict=True)):
            if size < mm:
                data = scipy.ndimage.gaussian_filter1d(data, 0.42 * np.sqrt((mm / size) ** 2 - 1), axis, mode="nearest")
                data = data.take(np.arange(0, data.shape[axis], step), axis)
        return Volume(data, self.affine @ np.diag([*steps, 1]))

    def cropped(self, margin: int = 1) -> "Volume":
        """The box around all that is not zero."""
        box = _box(self.data != 0, margin)
        return Volume(self.data[box], self.affine @ from_matvec(np.eye(3), [side.start for side in box]))


def _box(mask: np.ndarray, margin: int) -> tuple[slice, ...]:
    (box,) = scipy.ndimage.find_objects(mask.view(np.uint8))
    return tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)


def blur(image: np.ndarray, sigma_mm: float, voxel_mm: np.ndarray) -> np.ndarray:
    """A Gaussian blur; a wide one is made of three boxes, whose cost does not grow with their width."""
    image = image.astype(np.float32)
    for axis, sigma in enumerate(sigma_mm / voxel_mm):
        if image.shape[axis] > 1 and sigma < 5:
            scipy.ndimage.gaussian_filter1d(image, sigma, axis, output=image, mode="nearest", truncate=3)
        elif image.shape[axis] > 1:
            for _ in range(3):
                scipy.ndimage.uniform_filter1d(image, 2 * round(sigma) + 1, axis, output=image, mode="nearest")
    return image


def local_mean(image: np.ndarray, weight: np.ndarray, sigma_mm: float, voxel_mm: np.ndarray) -> np.ndarray:
    """The weighted mean around each voxel. Far from any weight it is that of the whole image."""
    weighted = np.where(weight > 0, image, 0) * weight
    overall = np.float32(weighted.sum(dtype=float) / max(weight.sum(dtype=float), 1e-9))
    return np.asarray((blur(weighted, sigma_mm, voxel_mm) + 1e-4 * overall) / (blur(weight, sigma_mm, voxel_mm) + 1e-4))


def distance_mm(target: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """From each voxel's centre to that of the nearest voxel of `target`; infinite if there is none."""
    if target.all() or not target.any():
        return np.full(target.shape, 0 if target.all() else np.inf, np.float32)
    box = _box(~target, 1)  # no voxel beyond it is the nearest to any
    nearest = scipy.ndimage.distance_transform_edt(~target[box], voxel_mm, return_distances=False, return_indices=True)
    squares = np.zeros(target.shape, np.float32)  # SciPy's own sum takes five times the memory
    for axis, own in enumerate(np.indices(nearest.shape[1:], np.int32, sparse=True)):
        squares[box] += np.square((nearest[axis] - own).astype(np.float32) * np.float32(voxel_mm[axis]))
    return np.asarray(np.sqrt(squares))


def of_nearest(image: np.ndarray, known: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """Each voxel with the value of the nearest that is `known`."""
    nearest = scipy.ndimage.distance_transform_edt(~known, voxel_mm, return_distances=False, return_indices=True)
    return np.asarray(image[tuple(nearest)])


def some(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` rows, in order; the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
