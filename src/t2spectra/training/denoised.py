"""Decays as the spatial step leaves them, made one at a time.

Whole denoised images cost so much that a run sees too few tissues, and learns them by heart. The tests hold this
imitation against the real step, on random shapes; tools/calibrate_spatial.py measures its constants there.
"""

import numpy as np

from t2spectra.physics.magnitude import mean_magnitude, without_floor
from t2spectra.simulation.protocols import log_uniform
from t2spectra.spatial.local_pca import noise_left

DIRECTIONS = 3
PATCH_VOXELS = (8, 130)  # from correlated noise in 2-D to white noise in 3-D
# Uniform tissue keeps under one direction of noise, and random shapes 1 to 5. Real brains, which are clean and
# interpolated, keep 9 or more; they get a fifth.
KEPT_QUANTILES = ((0, 0.05), (0.1, 0.5), (0.68, 4.8), (0.78, 8.5), (1, 14))
NOISE_SHARE = 0.5  # of the error's variance; the rest is shrinkage
KEPT_IN_FULL = 0.9  # of the directions kept; the final smoothing takes the rest
LEFT_SCATTER = (-0.15, 0.55)  # mean and standard deviation of the log of the true over the reported `noise_left`
NOISE_MAP_ERROR = 0.025


def as_denoised(clean: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The signal, `noise_kept` and `noise_left` (see `Decays`). Adjacent rows must be unrelated tissues."""
    count, sigma = len(clean), noise[:, None]
    kept = np.interp(rng.random(count), *np.transpose(KEPT_QUANTILES))
    left = noise_left(kept, log_uniform(PATCH_VOXELS, count, rng))
    actual = np.minimum(left * rng.lognormal(*LEFT_SCATTER, count), 1)
    error = np.sqrt(actual, dtype=np.float32)[:, None] * rng.standard_normal(clean.shape, np.float32)

    # Along the directions in which a patch's tissues differ, the noise stays.
    directions: list[np.ndarray] = []
    for k in range(DIRECTIONS):
        direction = np.roll(clean, k + 1, axis=0) - clean
        for earlier in directions:
            direction -= earlier * np.einsum("ve,ve->v", earlier, direction)[:, None]
        directions.append(direction / (np.linalg.norm(direction, axis=1, keepdims=True) + 1e-12))
        variance = np.clip(KEPT_IN_FULL * kept - k, 0, 1) * (1 - actual)
        error += (np.sqrt(variance) * rng.standard_normal(count))[:, None] * directions[-1]

    # Denoised decays are already shrunk towards their neighbours, and that part of their error calls for no second
    # pull towards the prior. Treating it as noise would make myelin drift with the SNR.
    error *= np.sqrt(NOISE_SHARE + (1 - NOISE_SHARE) * left, dtype=np.float32)[:, None]
    magnitudes = ((mean_magnitude(clean / sigma, 1) + error) * sigma).astype(np.float32)
    return without_floor(magnitudes, noise * np.float32(rng.normal(1, NOISE_MAP_ERROR, count)), 1), kept, left
