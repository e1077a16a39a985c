"""A last, light smoothing among adjacent voxels that look alike, for the noise along the directions that PCA kept."""

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.parallel import chunks, in_threads
from t2spectra.spatial.lattice import Lattice
from t2spectra.spatial.local_pca import COMPONENTS

REACH = 2.2  # standard deviations of the noise, for each direction kept
LONGEST_REACH = 8.0


def smooth_alike(cleaned: np.ndarray, noise: np.ndarray, lattice: Lattice, threads: int | None) -> np.ndarray:
    """Smooth the components of `local_pca`'s result."""
    smooth = np.zeros((len(cleaned), COMPONENTS), np.float32)
    reach = np.minimum(np.float32(REACH) * cleaned[:, -1], np.float32(LONGEST_REACH)) * noise
    offsets = np.argwhere(np.ones(1 + 2 * lattice.near)) - lattice.near
    closeness = np.exp(-np.square(offsets).sum(1) / 4).astype(np.float32)

    def work(rows: slice) -> None:
        own = cleaned[rows], reach[rows], lattice.position[rows]
        _average(cleaned, lattice.row, lattice.count, offsets, closeness, *own, smooth[rows])

    list(in_threads(work, chunks(len(cleaned), 2**15), threads))
    return smooth


@kernel
def _average(
    values: np.ndarray,
    row: np.ndarray,
    count: np.ndarray,
    offsets: np.ndarray,
    closeness: np.ndarray,
    own: np.ndarray,
    reach: np.ndarray,
    position: np.ndarray,
    smooth: np.ndarray,
) -> None:
    for voxel in range(len(own)):
        total, per_reach = np.float32(1e-30), np.float32(1 / (reach[voxel] ** 2 + 1e-30))
        for n in range(len(offsets)):
            x, y, z = (
                position[voxel, 0] + offsets[n, 0],
                position[voxel, 1] + offsets[n, 1],
                position[voxel, 2] + offsets[n, 2],
            )
            other = row[x, y, z] if 0 <= x < row.shape[0] and 0 <= y < row.shape[1] and 0 <= z < row.shape[2] else -1
            if other < 0 or count[other] == 0:
                continue
            distance = np.float32(0)
            for k in range(COMPONENTS):
                distance += (values[other, k] - own[voxel, k]) ** 2
            weight = closeness[n] * np.exp(-distance * per_reach)
            total += weight
            for k in range(COMPONENTS):
                smooth[voxel, k] += weight * values[other, k]
        for k in range(COMPONENTS):
            smooth[voxel, k] /= total
