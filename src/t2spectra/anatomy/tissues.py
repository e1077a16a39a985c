"""Each brain voxel's shares of fluid, grey and white matter.

What tells grey from white matter differs between scans: T2 at 1.5 T, density at a long repetition time, myelin water
when neither does. So the contrast is learnt from the scan itself, starting from where white matter is expected.
"""

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.volume import blur, distance_mm, some

GREY, WHITE, LESION = 2, 3, 4  # 1 is fluid
CORTEX_MM = 4.5  # with half a voxel of blur
VENTRICLE_DEPTH_MM = 28  # fluid deeper than this has no cortex beside it
RIDGE = 1e-3  # keeps the discriminant from resting on tiny differences between the images
ROUNDS = 5
SAMPLES = 40_000


def tissue_shares(
    contrasts: Contrasts,
    brain: np.ndarray,
    t1w: np.ndarray | None = None,
    lesions: np.ndarray | None = None,
) -> np.ndarray:
    """(3, x, y, z), summing to 1 in the brain. The optional images are on the scan's grid; `t1w` is NaN where unknown.

    `lesions` are kept from shaping the classes.
    """
    voxel_mm = contrasts.voxel_mm
    smooth = _polynomials(np.argwhere(brain))
    values = contrasts.images[:, brain].T
    fluid = _fluid_share(values, smooth)
    outside = distance_mm(~brain, voxel_mm)
    sulci = _image(fluid > 0.15, brain) & (outside < VENTRICLE_DEPTH_MM)
    prior = expit((distance_mm(~brain | sulci, voxel_mm)[brain] - CORTEX_MM) / 1.5)
    if t1w is not None and np.isfinite(t1w[brain]).all():
        values = np.c_[values, t1w[brain]]
    usable = fluid < 0.25
    if lesions is not None:
        usable &= ~lesions[brain]
    white = _white_share(values, fluid, prior.clip(0.05, 0.95), usable, smooth, brain, voxel_mm)
    return np.stack([_image(share, brain) for share in (fluid, (1 - fluid) * (1 - white), (1 - fluid) * white)])


def _fluid_share(values: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """From the last echoes, between the level of tissue and that of pure fluid."""
    kept = values[:, -1] / np.maximum(values[:, 0], 1e-6 * values.max())
    dry = (kept < np.percentile(kept, 70)) & (values[:, 0] > 0.3 * np.median(values[:, 0]))
    late = values[:, -1] / _field(np.log(values[dry, :1]), smooth, dry)[:, 0]
    tissue, pure = np.percentile(late[dry], 70), np.percentile(late, 99.7)
    # Where no voxel is all fluid, the brightest understates it; saturation leaves it at least half of tissue's signal.
    return np.asarray(((late - tissue) / (max(0.9 * pure, 0.45, 1.5 * tissue) - tissue)).clip(0, 1))


def _white_share(
    values: np.ndarray,
    fluid: np.ndarray,
    prior: np.ndarray,
    usable: np.ndarray,
    smooth: np.ndarray,
    brain: np.ndarray,
    voxel_mm: np.ndarray,
) -> np.ndarray:
    """Of the tissue in each voxel. Rounds of shading correction, a linear discriminant and classification."""
    inner = ndimage.binary_erosion(brain, border_value=1)[brain]  # the outer voxels hold some bone
    rows = np.flatnonzero(usable & inner)
    rows = rows[some(len(rows), SAMPLES)]
    logs = np.log(np.maximum(values[rows], 0.05 * np.median(values[rows], axis=0)))
    # At first, white matter is what lies deep and, with its myelin and no fluid, loses its signal soonest.
    kept = values[:, 2] / np.maximum(values[:, 0], 1e-6 * values[:, 0].max())
    low, middle, high = np.percentile(kept[rows], [16, 50, 84])
    chance = expit(0.6 * logit(prior) + 2 * (middle - kept) / (high - low))
    for _ in range(ROUNDS):
        shading = np.linalg.lstsq(np.c_[smooth[rows], chance[rows], fluid[rows]], logs)[0][:-2]
        even = values / np.exp(smooth @ shading.astype(np.float32))
        white, scatter = _between_classes(_discriminant(even, fluid, chance, rows), rows)
        evidence = ((white - 0.5) / scatter**2).clip(-6, 6) * np.where(inner, 1 - fluid, 0.2)
        neighbours = blur(_image(chance - 0.5, brain), 0.8 * np.median(voxel_mm), voxel_mm)[brain]
        chance = expit(evidence + 0.4 * logit(prior) + 2 * neighbours)
    return np.asarray(np.where(inner, (chance + white.clip(0, 1)) / 2, chance))


def _discriminant(values: np.ndarray, fluid: np.ndarray, chance: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mix of the images that best tells white from grey matter, with the fluid taken out."""
    pure_fluid = np.median(values[fluid >= np.percentile(fluid, 99)], axis=0)
    design = np.c_[np.ones(len(rows)), chance[rows] * (1 - fluid[rows]), fluid[rows]]
    grey, step, wetter = np.linalg.lstsq(design, values[rows])[0]
    covariance = np.cov((values[rows] - design @ [grey, step, wetter]).T)
    directions = np.c_[step, pure_fluid - grey]
    mix = np.linalg.solve(covariance + RIDGE * np.diag(np.diag(covariance)), directions)
    mix = mix @ np.linalg.pinv(directions.T @ mix)[:, 0]
    return np.asarray((values - grey) @ mix / np.maximum(1 - fluid, 0.3))


def _between_classes(score: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The score rescaled so that the medians of its two clusters are 0 and 1, and its scatter about them."""
    sample = score[rows]
    cut = np.median(sample)
    for _ in range(8):
        low, high = np.median(sample[sample <= cut]), np.median(sample[sample >= cut])
        cut = (low + high) / 2
    scatter = 1.48 * np.median(np.abs(sample - np.where(sample < cut, low, high))) / (high - low)
    return (score - low) / (high - low), max(float(scatter), 0.1)


def _polynomials(indices: np.ndarray, degree: int = 3) -> np.ndarray:
    """Smooth functions of position, a column each; the first is constant."""
    spans = np.ptp(indices, axis=0)
    x, y, z = (2 * (indices - indices.mean(0)) / np.maximum(spans, 1)).T.astype(np.float32)
    powers = [p for p in np.ndindex(*np.minimum(spans, degree) + 1) if sum(p) <= degree]
    return np.stack([x**i * y**j * z**k for i, j, k in powers], 1)


def _field(logs: np.ndarray, smooth: np.ndarray, where: np.ndarray) -> np.ndarray:
    rows = some(len(logs), SAMPLES)
    return np.asarray(np.exp(smooth @ np.linalg.lstsq(smooth[where][rows], logs[rows])[0]))


def _image(values: np.ndarray, brain: np.ndarray) -> np.ndarray:
    image = np.zeros(brain.shape, bool if values.dtype == bool else np.float32)
    image[brain] = values
    return image
