"""The spatial step: local PCA at several scales, which pools signal as widely as the tissue is uniform."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from t2spectra.core.parallel import Progress, chunks, no_progress
from t2spectra.core.protocol import Protocol
from t2spectra.physics.dictionary import dictionary
from t2spectra.physics.magnitude import is_signed, without_floor
from t2spectra.spatial.bilateral import smooth_alike
from t2spectra.spatial.lattice import Lattice
from t2spectra.spatial.local_pca import COMPONENTS, local_pca, noise_left, patch_radius
from t2spectra.spatial.noise import estimate_noise, excess_along_signal

COARSER_SCALES = 3
LEAST_VOXELS = 30
ROUNDING_NOISE = 2e-5  # of a typical decay's norm: about what single precision can resolve
RARE_TISSUE_SHARE = 0.003


@dataclass(frozen=True)
class Denoised:
    measured: np.ndarray  # (voxels, echoes)
    coefficients: np.ndarray  # (voxels, components)
    basis: np.ndarray  # (components, echoes), orthonormal
    noise: np.ndarray  # NaN, like the two below, for a voxel that was left out as broken or wild
    thermal_share: float  # the part of `noise` that is white along the echoes, and makes the floor
    noise_kept: np.ndarray  # see `estimators.base.Decays`
    noise_left: np.ndarray
    coils: int

    def split(self, size: int) -> list["Denoised"]:
        """Runs of `size` rows that can be freed one by one."""
        own = ("coefficients", "noise", "noise_kept", "noise_left")
        return [
            replace(self, measured=self.measured[rows], **{name: getattr(self, name)[rows].copy() for name in own})
            for rows in chunks(len(self.measured), size)
        ]

    def signal(self, rows: slice | np.ndarray) -> np.ndarray:
        """Decays with less noise and no noise floor."""
        signal = self.coefficients[rows] @ self.basis
        # A voxel unlike its neighbours gains nothing from them, so it also keeps what lies outside the components.
        alone = np.flatnonzero(self.noise_left[rows] > 0.5)
        measured = self.measured[rows][alone]
        signal[alone] += measured - measured @ self.basis.T @ self.basis
        signal = without_floor(signal, self.noise[rows] * self.thermal_share, self.coils)
        left_out = np.isnan(self.noise[rows])
        signal[left_out] = self.measured[rows][left_out]
        return signal


def denoise(
    decays: np.ndarray,
    mask: np.ndarray,
    voxel_size_mm: np.ndarray,
    protocol: Protocol,
    coils: int | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Denoised | None:
    """Denoise the rows `image[mask]`; None if they have no neighbours to learn from. Broken voxels touch no other."""
    progress("Denoising", 0, 2)
    with np.errstate(over="ignore", invalid="ignore"):
        norms = np.sqrt(np.einsum("ve,ve->v", decays, decays, dtype=float))
    usable = np.isfinite(norms) & (norms > 0)
    if np.count_nonzero(usable) < LEAST_VOXELS:
        return None
    typical = np.percentile(norms[usable], 90)
    usable &= norms < 1e4 * typical
    lattice = Lattice.of(mask, usable, voxel_size_mm)

    every = slice(None, None, len(decays) // 30_000 + 1)
    sample = decays[every][usable[every]] / np.maximum(norms[every][usable[every]], typical)[:, None]
    directions = _principal_directions(sample, protocol)
    if coils is None and is_signed(sample):
        coils = 0
    quiet = directions[:, min(COMPONENTS, protocol.echoes - max(protocol.echoes // 4, 1)) :]
    noise = estimate_noise(decays, lattice, quiet.astype(np.float32, order="C"), float(typical), coils, threads)
    if noise is None:
        return None
    progress("Denoising", 1, 2)

    basis = np.zeros((COMPONENTS, protocol.echoes), np.float32)
    basis[: protocol.echoes] = directions.T[:COMPONENTS]
    values = np.empty((len(decays), COMPONENTS), np.float32)
    for rows in chunks(len(decays), 2**15):
        values[rows] = np.where(usable[rows, None], decays[rows], 0) @ basis.T / np.float32(typical)
    # The quiet directions were picked for being weak in these very voxels, which tells in a small mask.
    level = np.maximum(noise.level * np.float32(1 + protocol.echoes / 2 / len(sample)), np.float32(ROUNDING_NOISE))
    excess = excess_along_signal(decays, lattice, directions, COMPONENTS, level * typical)
    level *= excess
    if _unrelated(values, level, lattice):
        return None
    pyramid = _Pyramid(noise.correlation, min(COMPONENTS, protocol.echoes), threads)
    cleaned = pyramid.clean(values, level**2, lattice, np.ones(3, int), COARSER_SCALES)
    coefficients = smooth_alike(cleaned, level, lattice, threads)
    coefficients[~usable] = 0
    progress("Denoising", 2, 2)
    unit, kept = np.float32(typical), cleaned[:, -1].copy()
    independent = np.prod((2 * patch_radius(lattice) + 1) / (1 + 2 * noise.correlation * lattice.near))
    left = noise_left(kept, float(independent))
    coefficients *= unit
    level[~usable] = kept[~usable] = left[~usable] = np.nan
    return Denoised(decays, coefficients, basis, level * unit, 1 / excess, kept, left, noise.coils)


def _unrelated(values: np.ndarray, noise: np.ndarray, lattice: Lattice) -> bool:
    """Whether voxels differ well beyond their noise, and adjacent ones as much as any two."""
    for axis in lattice.plane:
        rows, others = lattice.pairs(axis, 1)
        if len(rows) < LEAST_VOXELS:
            return False
        adjacent, distant = (
            np.median(np.square(values[rows] - values[partners]).sum(1))
            for partners in (others, np.random.default_rng(0).permutation(others))
        )
        if adjacent < 0.8 * distant or distant < 8 * COMPONENTS * np.median(noise[rows]) ** 2:
            return False
    return True


def _principal_directions(sample: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Columns from strongest to weakest: the scan's own, with room kept for tissue too rare to show in them."""
    moment = sample.T @ sample / max(len(sample), 1)
    return np.asarray(np.linalg.eigh(moment + RARE_TISSUE_SHARE * _any_tissue_moment(protocol))[1][:, ::-1])


@lru_cache(maxsize=4)
def _any_tissue_moment(protocol: Protocol) -> np.ndarray:
    t2_ms = np.geomspace(protocol.echo_times_ms[0] / 2, 10 * protocol.echo_times_ms[-1], 12)
    trains = dictionary(protocol, t2_ms, [100, 130, 155, 180]).reshape(-1, protocol.echoes)
    trains /= np.linalg.norm(trains, axis=1, keepdims=True)
    return np.asarray(trains.T @ trains / len(trains))


@dataclass(frozen=True)
class _Pyramid:
    correlation: np.ndarray
    components: int
    threads: int | None

    def clean(
        self, values: np.ndarray, variance: np.ndarray, lattice: Lattice, block: np.ndarray, scales: int
    ) -> np.ndarray:
        """`local_pca`, with its block means replaced by those of the next scale, where the noise is lower."""
        # Correlated noise averages out more slowly, and leaves adjacent blocks alike.
        slower = 1 + 2 * self.correlation * (1 - 1 / block)
        alike = self.correlation / (block * slower) * lattice.near
        dimensions = self.components * np.prod(1 + 2 * alike**2)
        cleaned = local_pca(values, variance * np.float32(slower.prod()), lattice, dimensions, self.threads)
        cleaned[:, -1] *= slower.prod() / block.prod()
        if not scales or len(values) < 2 * LEAST_VOXELS:
            return cleaned
        factors = 1 + lattice.near
        blocks, parent = lattice.coarser(factors)
        means, variances = (lattice.block_means(rows, parent, blocks) for rows in (values, variance[:, None]))
        coarse = self.clean(means, variances[:, 0], blocks, block * factors, scales - 1)
        coarse[:, :-1] -= lattice.block_means(cleaned, parent, blocks)[:, :-1]
        lattice.add_interpolated(coarse, blocks, factors, onto=cleaned)
        return cleaned
