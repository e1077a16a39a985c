"""A last, light smoothing among adjacent voxels that look alike, for the noise along the directions that PCA kept."""

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import add_scaled, dot, scratch, store, unsigned
from t2spectra.core.parallel import chunks, in_threads
from t2spectra.spatial.lattice import COMPONENTS, ROWS_AT_ONCE, Lattice, load_components, no_components

# tools/calibrate_spatial.py checks these constants.
REACH = 2.2  # standard deviations of the noise, for each direction kept
LONGEST_REACH = 8.0
WIDTH = 2.0  # voxels at which a neighbour's weight falls to 1 / e
ROOM = 32  # for 27 neighbours, in whole vectors


def smooth_alike(cleaned: np.ndarray, noise: np.ndarray, lattice: Lattice, threads: int | None) -> np.ndarray:
    """Smooth the components of `local_pca`'s result."""
    smooth = np.zeros((len(cleaned), COMPONENTS), np.float32)
    reach = np.minimum(np.float32(REACH) * cleaned[:, -1], np.float32(LONGEST_REACH)) * noise
    offsets = np.argwhere(np.ones(1 + 2 * lattice.near)) - lattice.near
    closeness = np.exp(-np.square(offsets).sum(1) / WIDTH**2).astype(np.float32)

    def work(rows: slice) -> None:
        own = cleaned[rows], reach[rows], lattice.position[rows]
        _average(cleaned, lattice.row, lattice.count, offsets, closeness, *own, smooth[rows])

    list(in_threads(work, chunks(len(cleaned), ROWS_AT_ONCE), threads))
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
    shape = unsigned(row.shape[0]), unsigned(row.shape[1]), unsigned(row.shape[2])  # so that -1 lies beyond it too
    others, near, weights = scratch(ROOM, np.uint32), scratch(ROOM, np.float32), scratch(ROOM, np.float32)
    for voxel in range(len(own)):
        centre, found = load_components(own, (voxel, 0)), 0
        for n in range(len(offsets)):
            x, y, z = (
                unsigned(position[voxel, 0] + offsets[n, 0]),
                unsigned(position[voxel, 1] + offsets[n, 1]),
                unsigned(position[voxel, 2] + offsets[n, 2]),
            )
            other = row[x, y, z] if x < shape[0] and y < shape[1] and z < shape[2] else -1
            if other >= 0 and count[other] > 0:
                difference = add_scaled(load_components(values, (other, 0)), -1, centre)
                others[found], near[found], weights[found] = other, closeness[n], dot(difference, difference)
                found += 1
        per_reach = np.float32(1 / (64 * reach[voxel] ** 2 + 1e-30))
        for n in range(len(weights)):  # exp(-x) is (1 - x / 64)^64 to within 0.005, and that vectorises
            weights[n] = near[n] * max(np.float32(1) - weights[n] * per_reach, np.float32(0.5)) ** 64
        total, mean = np.float32(1e-30), no_components()
        for n in range(found):
            total, mean = total + weights[n], add_scaled(mean, weights[n], load_components(values, (others[n], 0)))
        store(smooth, (voxel, 0), add_scaled(no_components(), 1 / total, mean))
