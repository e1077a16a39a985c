"""An image turned the way that radiologists view it."""

from dataclasses import dataclass

import numpy as np
from nibabel.orientations import io_orientation

_ENDS = ("LR", "PA", "IS")  # where each world axis runs from and to
_PLANES = ("sagittal", "coronal", "axial")
# For slices across each world axis: the world axis and direction that run down the screen, then those that run right.
_SCREEN = {0: ((2, -1), (1, -1)), 1: ((2, -1), (0, -1)), 2: ((1, -1), (0, -1))}
_THICK = 1.5  # voxels this much longer one way than the others were acquired as slices


@dataclass(frozen=True)
class Orientation:
    """Which array axes run through the slices, down the screen and to its right."""

    axes: tuple[int, ...]
    reversed: tuple[bool, ...]
    size_mm: tuple[float, ...]  # of a voxel, in the same order
    plane: str | None = None  # None where the orientation is unknown
    edges: str = ""  # the letters of the left, right, top and bottom edges

    def turn(self, volume: np.ndarray) -> np.ndarray:
        """A 2-D or 3-D array as (slices, rows, columns), without copying."""
        steps = tuple(slice(None, None, -1 if backwards else 1) for backwards in self.reversed)
        return np.atleast_3d(volume).transpose(self.axes)[steps]


def view_of(shape: tuple[int, ...], affine: np.ndarray) -> Orientation:
    """Slices keep the order of the array, so that their numbers are those that other programs show."""
    size = np.nan_to_num(np.linalg.norm(affine[:3, :3], axis=0), posinf=0)
    size[size == 0] = 1
    known = _has_orientation(affine)
    world, direction = io_orientation(affine if known else np.eye(4)).T.astype(int).tolist()
    flat = [axis for axis, length in enumerate((*shape, 1)[:3]) if length == 1]
    thick = [axis for axis in range(3) if size[axis] > _THICK * np.median(size)]
    through = (flat or thick or [world.index(2)])[-1]
    down, right = _SCREEN[world[through]]
    axes = (through, world.index(down[0]), world.index(right[0]))
    sizes = tuple(float(size[axis]) for axis in axes)
    if not known:
        return Orientation(axes, (False, True, False), sizes)
    backwards = (False, direction[axes[1]] != down[1], direction[axes[2]] != right[1])
    edges = _ENDS[right[0]][:: right[1]] + _ENDS[down[0]][:: down[1]]
    return Orientation(axes, backwards, sizes, _PLANES[world[through]], edges)


def _has_orientation(affine: np.ndarray) -> bool:
    """Bare arrays, and files written from them, carry unrotated axes with the origin in a corner voxel."""
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        return False
    axes = affine[:3, :3]
    upright = np.array_equal(axes, np.diag(np.abs(np.diag(axes))))
    return not (upright and (np.abs(affine[:3, 3]) <= np.diag(axes)).all())
