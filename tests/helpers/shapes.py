"""Images of random shapes, on which the spatial step is calibrated so that it owes nothing to any anatomy."""

import numpy as np
from scipy import ndimage
from scipy.special import ndtr, ndtri

from t2spectra.simulation.phantom import Phantom
from t2spectra.simulation.pools import Pools
from t2spectra.simulation.protocols import log_uniform
from t2spectra.simulation.tissues import Prior

UNRELATED_SHARE = 0.05  # of images, in which no voxel tells anything of its neighbours
UNIFORM_SHARE = 0.15  # of tissues
CORRELATED_SHARE = 0.35  # of images


def random_shapes(
    shape: tuple[int, ...], prior: Prior, angle_range_deg: tuple[float, float], rng: np.random.Generator
) -> Phantom:
    """A few tissues that vary smoothly and share voxels where they meet, with small spots that differ from them."""

    def fields(count: int, lengths: tuple[float, float]) -> np.ndarray:
        return smooth_fields(count, shape, float(log_uniform(lengths, 1, rng)[0]), rng)

    outline = fields(1, (4, 10))[0]
    mask = outline >= np.quantile(outline, rng.uniform(0, 0.3))
    count = int(mask.sum())
    if rng.random() < UNRELATED_SHARE:
        return Phantom(mask, prior.draw(count, rng), rng.uniform(*angle_range_deg, count), np.zeros(count, bool))

    tissues = int(rng.integers(1, 4))
    winner = fields(tissues, (2.5, 12)).argmax(0)
    blur = rng.uniform(0, 1.3)
    shares = np.array([ndimage.gaussian_filter(np.float32(winner == k), blur)[mask] for k in range(tissues)])
    shares *= rng.uniform(0.7, 1, (tissues, 1))  # proton densities
    spots = fields(1, (1, 2.5))[0][mask] > rng.uniform(1.6, 3.2)
    parts = []
    for share, mix in zip(shares / shares.sum(0), prior.choose(tissues, rng), strict=True):
        size = (3, prior.most_pools, 1)
        # Each parameter wanders about its own centre, and over all images still follows the prior.
        wander = log_uniform((0.04, 0.7), 1, rng) * (rng.random() > UNIFORM_SHARE) * rng.uniform(0.3, 1, size)
        normal = np.sqrt(1 - wander**2) * ndtri(rng.random(size))
        normal = normal + wander * fields(3 * prior.most_pools, (2, 10))[:, mask].reshape(*size[:2], count)
        normal = np.where(spots & (rng.random(size) < rng.uniform(0.2, 0.9)), ndtri(rng.random(size)), normal)
        own = prior.at(np.full(count, mix), ndtr(normal).swapaxes(1, 2))
        parts.append((own.fraction * share[:, None], own.t2_ms, own.width_ms))
    lowest, highest = angle_range_deg
    angles = rng.uniform(lowest, highest) + rng.uniform(0, 5) * fields(1, (10, 20))[0][mask]
    angles = (highest - np.abs(highest - angles)).clip(lowest)
    return Phantom(mask, Pools(*np.concatenate(parts, axis=2)), angles, spots)


def scanner_noise(mask: np.ndarray, echoes: int, rng: np.random.Generator) -> np.ndarray:
    """Two channels (2, voxels, echoes) of about unit variance: uneven, and at times correlated by interpolation."""
    noise = rng.standard_normal((2, *mask.shape, echoes), np.float32)
    if rng.random() < CORRELATED_SHARE:
        noise = ndimage.gaussian_filter(noise, rng.uniform(0.35, 1), axes=(1, 2), mode="wrap")
        noise /= noise.std()
    level = np.exp(rng.uniform(0, 0.2) * smooth_fields(1, mask.shape, 15, rng)[0][mask])
    return np.asarray(noise[:, mask] * level[:, None])


def smooth_fields(count: int, shape: tuple[int, ...], length: float, rng: np.random.Generator) -> np.ndarray:
    """Standard normal fields (count, *shape), smoothed by a Gaussian of `length` voxels and free of edge effects."""
    smoothers = []
    for size in shape:
        knots = np.arange(-2 * length, size + 2 * length, max(length, 1))
        weights = np.exp(-(((np.arange(size)[:, None] - knots) / length) ** 2) / 2)
        smoothers.append(weights / np.linalg.norm(weights, axis=1, keepdims=True))
    values = rng.standard_normal((count, *(smoother.shape[1] for smoother in smoothers)))
    for smoother in smoothers:
        values = np.tensordot(values, smoother, (1, 1))
    return values
