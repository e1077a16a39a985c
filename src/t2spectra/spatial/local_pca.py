"""Local PCA: in each patch, keep the directions in which voxels differ by more than noise could make them.

An edge or a lesion is such a direction, so it stays sharp while all others are averaged over the patch.
"""

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import add_scaled, dot, scratch, store, unsigned
from t2spectra.core.parallel import chunks, in_threads
from t2spectra.solvers.eigen import eigenpairs
from t2spectra.spatial.lattice import COMPONENTS, Lattice, load_components, no_components

# tools/calibrate_spatial.py checks these constants, and derives those of `noise_left`.
STRIDE = 3  # voxels between patches
BAND = 24  # voxels along the first axis, for each job
RAMP = 0.15  # of the edge; a step there would let rounding change the result
LEAST_KEPT = 0.3  # directions' worth of error in a patch that kept none
MEAN_NOISE = 0.4  # the share of a patch mean's noise that the coarser scales leave
RADIUS, FLAT_RADIUS = 2, 3  # of a patch in a volume, and of one in a slice
MOST_MEMBERS = max((2 * RADIUS + 1) ** 3, (2 * FLAT_RADIUS + 1) ** 2)
MOST_VALUES = MOST_MEMBERS * COMPONENTS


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
    return lattice.near * (RADIUS if lattice.near.all() else FLAT_RADIUS)


def independent_voxels(lattice: Lattice, correlation: np.ndarray) -> float:
    """How many voxels a patch counts for, if adjacent ones share this much of their noise along each axis."""
    return float(np.prod((2 * patch_radius(lattice) + 1) / (1 + 2 * correlation * lattice.near)))


def local_pca(
    values: np.ndarray, variance: np.ndarray, lattice: Lattice, dimensions: float, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Denoised `values` (rows, COMPONENTS), with one more column: the dimensions of noise that each row kept.

    Also each row's oddness: its squared distance from its patches' means, over that of their average voxel.
    A row's noise variance is `variance` over its count. `dimensions` is the number of components in use, raised
    where correlated noise makes the voxels of a patch count for fewer.
    """
    radius = patch_radius(lattice)
    strides = np.where(lattice.near, STRIDE, 1)
    cleaned = np.zeros((len(values), COMPONENTS + 1), np.float32)
    oddness = np.zeros(len(values), np.float32)
    cells, _ = lattice.coarser(strides)
    centres = cells.position * strides + strides // 2

    def work(band: slice) -> None:
        """Patches that reach into two bands are worked out for each, so no thread writes another's rows."""
        own = centres[slice(*np.searchsorted(centres[:, 0], [band.start - radius[0], band.stop + radius[0]]))]
        boxes = np.c_[np.maximum(own - radius, 0), np.minimum(own + radius + 1, lattice.row.shape)]
        means = np.zeros((len(own), COMPONENTS), np.float32)
        covariances = np.zeros((len(own), COMPONENTS, COMPONENTS), np.float32)
        samples, spreads = np.zeros((2, len(own)), np.float32)
        _patch_moments(values, variance, lattice.count, lattice.row, boxes, means, covariances, samples, spreads)
        eigenvalues, directions = eigenpairs(covariances)
        aspect = np.float32(dimensions) / np.maximum(samples - 1, 0.01)[:, None]
        # Fewer voxels than dimensions cannot show what is noise; then only the mean is left to shrink towards.
        gains = np.where(samples[:, None] > 2, above_noise(eigenvalues, aspect), 1)
        kept = gains.sum(1) + MEAN_NOISE * aspect[:, 0].clip(max=1)
        filters = directions.swapaxes(1, 2) @ (directions * gains[..., None])
        trust = 1 / (LEAST_KEPT + kept)  # the less noise a patch kept, the more it counts
        boxes[:, 0], boxes[:, 3] = np.maximum(boxes[:, 0], band.start), np.minimum(boxes[:, 3], band.stop)
        rows = slice(*np.searchsorted(lattice.position[:, 0], [band.start, band.stop]))
        weights = np.full(rows.stop - rows.start, 1e-30, np.float32)
        _blend(values, lattice.row, boxes, means, filters, kept, trust, spreads, rows.start, cleaned, oddness, weights)
        cleaned[rows] /= weights[:, None]
        oddness[rows] /= weights

    extent = lattice.row.shape[0]
    list(in_threads(work, chunks(extent, BAND if len(values) > 2**13 else extent), threads))
    return cleaned, oddness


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
    spreads: np.ndarray,
) -> None:
    """Each box's mean, its covariance in units of its noise, its number of voxels, and their mean squared distance."""
    members, centred = scratch(MOST_MEMBERS, np.uint32), scratch(MOST_VALUES, np.float32)
    for patch in range(len(boxes)):
        found, total, noise, mean = 0, np.float32(1e-30), np.float32(1e-30), no_components()
        for x in range(boxes[patch, 0], boxes[patch, 3]):
            for y in range(boxes[patch, 1], boxes[patch, 4]):
                for z in range(boxes[patch, 2], boxes[patch, 5]):
                    voxel = row[x, y, z]
                    if voxel >= 0 and count[voxel] > 0:
                        members[found] = voxel
                        found, total, noise = found + 1, total + count[voxel], noise + variance[voxel]
                        mean = add_scaled(mean, count[voxel], load_components(values, (voxel, 0)))
        mean = add_scaled(no_components(), 1 / total, mean)
        samples[patch] = found
        store(means, (patch, 0), mean)
        per_noise = np.float32(found / max(found - 1, 1)) / noise
        for n in range(found):
            difference = add_scaled(load_components(values, (members[n], 0)), -1, mean)
            spreads[patch] += count[members[n]] / total * dot(difference, difference)
            scale = np.sqrt(count[members[n]] * per_noise)
            store(centred, COMPONENTS * n, add_scaled(no_components(), scale, difference))
        for j in range(0, COMPONENTS, 2):  # two sums at once, so that neither waits for its last term
            one = other = no_components()
            for n in range(found):
                member, at = load_components(centred, COMPONENTS * n), unsigned(COMPONENTS * n + j)
                one = add_scaled(one, centred[at], member)
                other = add_scaled(other, centred[at + unsigned(1)], member)
            store(covariances, (patch, j, 0), one)
            store(covariances, (patch, j + 1, 0), other)


@kernel
def _blend(
    values: np.ndarray,
    row: np.ndarray,
    boxes: np.ndarray,
    means: np.ndarray,
    filters: np.ndarray,
    kept: np.ndarray,
    trust: np.ndarray,
    spreads: np.ndarray,
    first_row: int,
    cleaned: np.ndarray,
    oddness: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add each patch's estimate to its voxels."""
    for patch in range(len(boxes)):
        weight, mean = trust[patch], load_components(means, (patch, 0))
        per_spread = weight / (spreads[patch] + np.float32(1e-20))
        for x in range(boxes[patch, 0], boxes[patch, 3]):
            for y in range(boxes[patch, 1], boxes[patch, 4]):
                for z in range(boxes[patch, 2], boxes[patch, 5]):
                    voxel = row[x, y, z]
                    if voxel < 0:
                        continue
                    estimate, difference = mean, add_scaled(load_components(values, (voxel, 0)), -1, mean)
                    oddness[voxel] += per_spread * dot(difference, difference)
                    for k in range(COMPONENTS):
                        centred = values[voxel, k] - means[patch, k]
                        estimate = add_scaled(estimate, centred, load_components(filters, (patch, k, 0)))
                    store(cleaned, (voxel, 0), add_scaled(load_components(cleaned, (voxel, 0)), weight, estimate))
                    cleaned[voxel, COMPONENTS] += weight * kept[patch]
                    weights[voxel - first_row] += weight
