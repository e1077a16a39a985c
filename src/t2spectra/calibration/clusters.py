"""Pooling an image into a few dozen mean decays, each far less noisy than a voxel's."""

from dataclasses import dataclass, fields
from itertools import product

import numpy as np

from t2spectra.calibration.angles import outwards
from t2spectra.core.parallel import thinning
from t2spectra.physics.magnitude import without_floor
from t2spectra.spatial.lattice import Lattice
from t2spectra.spatial.survey import Survey

CLUSTERS = 32
SAMPLE = 24_000
LEAST_MEMBERS = 12
LEAST_SNR = 8
PLACE = 0.8  # the weight of a voxel's distance from the centre, against that of its decay
DIRECTIONS = 6  # along which voxels are told apart
SMOOTH_DIRECTIONS = 8  # onto which a decay is projected, to tell how far it lies above the noise floor
BEST_PRECISION = 1.5e-4  # of the largest echo: the forward model's own


@dataclass(frozen=True)
class Clusters:
    """A row for each cluster, scaled to a largest echo of 1."""

    decays: np.ndarray  # without the noise floor
    floor: np.ndarray  # what was taken off
    error: np.ndarray  # the standard error of each echo
    voxels: np.ndarray
    outwards: np.ndarray  # its mean

    def __len__(self) -> int:
        return len(self.voxels)

    @classmethod
    def joined(cls, parts: list["Clusters"]) -> "Clusters":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def keep(self, echoes: list[int] | slice) -> "Clusters":
        return Clusters(
            self.decays[:, echoes], self.floor[:, echoes], self.error[:, echoes], self.voxels, self.outwards
        )


def find_clusters(decays: np.ndarray, survey: Survey) -> Clusters | None:
    """None if too few voxels are clear of the noise."""
    lattice, noise = survey.lattice, survey.noise
    rows = np.r_[thinning(len(decays), SAMPLE)]
    rows = rows[np.isfinite(noise[rows]) & ~survey.stray[rows]]
    peaks = decays[rows].max(1)
    rows = rows[(peaks > LEAST_SNR * noise[rows]) & (peaks > 0.1 * np.percentile(np.r_[peaks, 0], 90))]
    if len(rows) < 4 * LEAST_MEMBERS:
        return None
    own = decays[rows].astype(float)
    norms = np.linalg.norm(own, axis=1, keepdims=True)
    directions = np.linalg.eigh((own / norms).T @ (own / norms))[1][:, ::-1]
    smooth = own @ directions[:, :SMOOTH_DIRECTIONS] @ directions[:, :SMOOTH_DIRECTIONS].T
    floor = smooth - without_floor(smooth, noise[rows] * survey.thermal_share, survey.coils)

    traits = _traits(own / norms, _neighbours(decays, lattice, rows), float(np.median(noise[rows] / norms[:, 0])))
    distances = outwards(lattice.position[rows] * lattice.voxel_size)  # keeps the two sides of the best angle apart
    traits = np.c_[traits, PLACE * traits.std(0).max() * distances]
    label = _k_means(traits.astype(np.float32), min(CLUSTERS, len(rows) // (4 * LEAST_MEMBERS)))
    members = label == np.flatnonzero(np.bincount(label) >= LEAST_MEMBERS)[:, None]
    total, floor = members @ own, members @ floor
    peak = (total - floor).max(1, keepdims=True)
    sharing = np.prod(1 + 2 * survey.correlation * lattice.near)  # so many voxels have one sample of noise between them
    variance = (members @ noise[rows].astype(float) ** 2)[:, None] * max(sharing * len(rows) / len(decays), 1)
    # Near the floor, what lies above it is hardly known.
    error = np.sqrt(variance + (0.25 * floor**2 / np.maximum(total, floor).clip(1e-30)) ** 2) / peak
    return Clusters(
        (total - floor) / peak,
        floor / peak,
        np.hypot(error, BEST_PRECISION),
        members.sum(1),
        members @ distances / members.sum(1),
    )


def _neighbours(decays: np.ndarray, lattice: Lattice, rows: np.ndarray) -> np.ndarray:
    """The unit-norm sum of the voxels around each one in its slice, without itself."""
    total, places = decays[rows] * np.float64(1e-6), lattice.position[rows]
    steps = np.eye(3, dtype=int)[lattice.plane]
    for step in product((-1, 0, 1), repeat=2):
        others = lattice.row[*((places + step @ steps) % lattice.row.shape).T]
        theirs = decays.take(others, axis=0)
        theirs[(others < 0) | (lattice.count[others] == 0) | (others == rows)] = 0
        total += theirs
    return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True))


def _traits(own: np.ndarray, around: np.ndarray, noise: float) -> np.ndarray:
    """What voxels are grouped by. Grouping by a voxel's own noise would keep that noise in the cluster's mean.

    So its neighbours speak for it, except along directions in which the tissue varies far more than the noise.
    """
    variance, directions = (part[..., ::-1][..., :DIRECTIONS] for part in np.linalg.eigh(np.cov(around.T)))
    traits = np.where(variance > (8 * noise) ** 2, own @ directions, around @ directions)
    # Partly whitened: fluid makes most of the variance, but the flip angle is what must be alike in a cluster.
    return np.asarray((traits - traits.mean(0)) / (variance.clip(0) + noise**2) ** 0.35, np.float32)


def _k_means(traits: np.ndarray, count: int) -> np.ndarray:
    """Started by halving the widest cluster in turn, so that nothing is left to chance."""
    groups, widths = [traits], [1.0]
    while len(groups) < count and max(widths) > 0:
        widths.pop(widest := int(np.argmax(widths)))
        group = groups.pop(widest)
        along = group[:, group.var(0).argmax()]
        halves = [half for half in (group[along > along.mean()], group[along <= along.mean()]) if len(half)]
        groups += halves
        widths += [float(half.var(0).sum() * len(half)) * (len(halves) - 1) for half in halves]
    centres = np.array([group.mean(0) for group in groups])
    for _ in range(4):
        label = (traits @ centres.T - np.square(centres).sum(1) / 2).argmax(1)
        members = np.float32(label == np.unique(label)[:, None])
        centres = members @ traits / members.sum(1, keepdims=True)
    return np.asarray(label)
