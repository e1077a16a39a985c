"""Images of another grid brought onto the scan's, with the share of each voxel that they fill."""

from collections.abc import Callable, Iterator

import numpy as np

from t2spectra.anatomy.volume import Volume
from t2spectra.core.parallel import chunks

MOST_STEPS = 4  # points along each side of a voxel
PointMap = Callable[[np.ndarray], np.ndarray]


def carry_mean(source: Volume, grid: Volume, outside: float = 0) -> np.ndarray:
    """The mean of `source` over each voxel of `grid` that is not zero: of a mask, the share that it fills."""
    source = source.holding(source.data.astype(np.float32, copy=False))
    means = [values.mean(0) for values in _samples(source, grid, None, outside)]
    return _spread(np.concatenate(means), grid)


def carry_labels(source: Volume, grid: Volume, to_source: PointMap | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The label that fills most of each voxel of `grid` that is not zero, and the share that it fills."""
    labels, shares = [], []
    for values in _samples(source, grid, to_source, 0):
        votes = np.full(values.shape, len(values), np.uint8)
        mixed = (values != values[0]).any(0)
        votes[:, mixed] = [(values[:, mixed] == row).sum(0) for row in values[:, mixed]]
        # A tie goes to a region rather than to the background.
        labels.append(np.take_along_axis(values, (2 * votes + (values != 0)).argmax(0)[None], 0)[0])
        shares.append(votes.max(0) / np.float32(len(values)))
    return _spread(np.concatenate(labels), grid), _spread(np.concatenate(shares), grid)


def _samples(source: Volume, grid: Volume, to_source: PointMap | None, outside: float) -> Iterator[np.ndarray]:
    """(points in a voxel, voxels), in chunks of voxels."""
    steps = np.ceil(grid.voxel_mm / source.voxel_mm.min() - 0.01).clip(1, MOST_STEPS).astype(int)
    offsets = ((np.indices(steps).reshape(3, -1).T + 0.5) / steps - 0.5) @ grid.affine[:3, :3].T
    centres = grid.points(grid.data != 0)
    if to_source is not None and len(centres):  # it is smooth enough to act alike on the offsets in every voxel
        middle = centres.mean(0)
        offsets = (to_source(middle + 20 * offsets) - to_source(middle - 20 * offsets)) / 40
        centres = to_source(centres)
    for part in chunks(max(len(centres), 1), 500_000 // len(offsets)):
        yield source.at((centres[part] + offsets[:, None]).reshape(-1, 3), outside).reshape(len(offsets), -1)


def _spread(values: np.ndarray, grid: Volume) -> np.ndarray:
    image = np.zeros(grid.data.shape, values.dtype)
    image[grid.data != 0] = values
    return image
