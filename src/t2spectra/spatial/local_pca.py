"""Local PCA: in each patch, keep the directions in which voxels differ by more than noise could make them.

An edge or a lesion is such a direction, so it stays sharp while all others are averaged over the patch.
"""

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.parallel import chunks, in_threads
from t2spectra.spatial.lattice import Lattice

COMPONENTS = 12  # fixed, so that the kernels unroll; shorter trains are padded with zeros
STRIDE = 3
BAND = 24  # voxels along the first axis, for each job
RAMP = 0.15  # of the edge; a step there would let rounding change the result
MEAN_NOISE = 0.4  # the share of a patch mean's noise that the coarser scales leave


def above_noise(eigenvalues: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """Gains of 0 up to the Marchenko-Pastur edge, and of 1 from just past it.

    `eigenvalues` of a covariance are in units of the noise's variance; `aspect` is dimensions over samples. Shrinking
    what is kept would fade lesions for no gain, since overlapping patches and the network each shrink it already.
    """
    return np.clip((eigenvalues / (1 + np.sqrt(aspect)) ** 2 - 1) / RAMP, 0, 1)


def noise_left(kept: np.ndarray, patch_voxels: np.ndarray | float) -> np.ndarray:
    """The share of the noise's variance that remains along a direction which was not kept.

    A patch's mean and each kept direction are themselves measured with noise; and where very many directions are
    kept, hardly any is spared. The constants are fitted to random shapes.
    """
    return np.minimum(0.35 * (kept + 0.1) / patch_voxels + (kept / 8.5) ** 4, 1)


def patch_radius(lattice: Lattice) -> np.ndarray:
    return lattice.near * (2 if lattice.near.all() else 3)


def local_pca(
    values: np.ndarray, variance: np.ndarray, lattice: Lattice, dimensions: float, threads: int | None
) -> np.ndarray:
    """Denoised `values` (rows, COMPONENTS), with one more column: the dimensions of noise that each row kept.

    A row's noise variance is `variance` over its count. `dimensions` is the number of components in use, raised
    where correlated noise makes the voxels of a patch count for fewer.
    """
    radius = patch_radius(lattice)
    strides = np.where(lattice.near, STRIDE, 1)
    cleaned = np.zeros((len(values), COMPONENTS + 1), np.float32)
    cells, _ = lattice.coarser(strides)
    centres = cells.position * strides + strides // 2

    def work(band: slice) -> None:
        """Patches that reach into two bands are worked out for each, so no thread writes another's rows."""
        own = centres[slice(*np.searchsorted(centres[:, 0], [band.start - radius[0], band.stop + radius[0]]))]
        boxes = np.c_[np.maximum(own - radius, 0), np.minimum(own + radius + 1, lattice.row.shape)]
        means = np.zeros((len(own), COMPONENTS), np.float32)
        covariances, samples = np.zeros((len(own), COMPONENTS, COMPONENTS), np.float32), np.zeros(len(own), np.float32)
        _patch_moments(values, variance, lattice.count, lattice.row, boxes, means, covariances, samples)
        eigenvalues, directions = np.linalg.eigh(covariances)
        aspect = np.float32(dimensions) / np.maximum(samples - 1, 0.01)[:, None]
        # Fewer voxels than dimensions cannot show what is noise; then only the mean is left to shrink towards.
        gains = np.where(samples[:, None] > 2, above_noise(eigenvalues, aspect), 1)
        kept = gains.sum(1) + MEAN_NOISE * aspect[:, 0].clip(max=1)
        filters = (directions * gains[:, None]) @ directions.swapaxes(1, 2)
        boxes[:, 0], boxes[:, 3] = np.maximum(boxes[:, 0], band.start), np.minimum(boxes[:, 3], band.stop)
        rows = slice(*np.searchsorted(lattice.position[:, 0], [band.start, band.stop]))
        weights = np.full(rows.stop - rows.start, 1e-30, np.float32)
        _blend(values, lattice.row, boxes, means, filters, kept, rows.start, cleaned, weights)
        cleaned[rows] /= weights[:, None]

    extent = lattice.row.shape[0]
    list(in_threads(work, chunks(extent, BAND if len(values) > 2**13 else extent), threads))
    return cleaned


@kernel
def _patch_moments(
    values: np.ndarray,
    variance: np.ndarray,
    count: np.ndarray,
    row: np.ndarray,
    boxes: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Each box's mean, its covariance in units of its noise, and its number of voxels."""
    members, centred = np.empty(128, np.int32), np.empty((COMPONENTS, 128), np.float32)
    for patch in range(len(boxes)):
        found, total, noise = 0, np.float32(1e-30), np.float32(1e-30)
        for x in range(boxes[patch, 0], boxes[patch, 3]):
            for y in range(boxes[patch, 1], boxes[patch, 4]):
                for z in range(boxes[patch, 2], boxes[patch, 5]):
                    voxel = row[x, y, z]
                    if voxel >= 0 and count[voxel] > 0:
                        members[found] = voxel
                        found, total, noise = found + 1, total + count[voxel], noise + variance[voxel]
                        for k in range(COMPONENTS):
                            means[patch, k] += count[voxel] * values[voxel, k]
        samples[patch] = found
        for k in range(COMPONENTS):
            means[patch, k] /= total
        for n in range(found):
            scale = np.float32(np.sqrt(count[members[n]] / noise * found / max(found - 1, 1)))
            for k in range(COMPONENTS):
                centred[k, n] = (values[members[n], k] - means[patch, k]) * scale
        for j in range(COMPONENTS):
            for k in range(j + 1):
                product = np.float32(0)
                for n in range(found):
                    product += centred[j, n] * centred[k, n]
                covariances[patch, j, k] = covariances[patch, k, j] = product


@kernel
def _blend(
    values: np.ndarray,
    row: np.ndarray,
    boxes: np.ndarray,
    means: np.ndarray,
    filters: np.ndarray,
    kept: np.ndarray,
    first_row: int,
    cleaned: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add each patch's estimate to its voxels. The less noise a patch kept, the more it counts."""
    centred = np.empty(COMPONENTS, np.float32)
    for patch in range(len(boxes)):
        weight = np.float32(1 / (0.3 + kept[patch]))
        for x in range(boxes[patch, 0], boxes[patch, 3]):
            for y in range(boxes[patch, 1], boxes[patch, 4]):
                for z in range(boxes[patch, 2], boxes[patch, 5]):
                    voxel = row[x, y, z]
                    if voxel < 0:
                        continue
                    for k in range(COMPONENTS):
                        centred[k] = values[voxel, k] - means[patch, k]
                    for j in range(COMPONENTS):
                        estimate = means[patch, j]
                        for k in range(COMPONENTS):
                            estimate += filters[patch, j, k] * centred[k]
                        cleaned[voxel, j] += weight * estimate
                    cleaned[voxel, COMPONENTS] += weight * kept[patch]
                    weights[voxel - first_row] += weight
