"""The spatial step: local PCA at several scales, which pools signal as widely as the tissue is uniform."""

from dataclasses import dataclass, replace

import numpy as np

from t2spectra.core.parallel import Progress, chunks, in_threads, no_progress
from t2spectra.core.protocol import Protocol
from t2spectra.physics.magnitude import without_floor
from t2spectra.spatial.bilateral import smooth_alike
from t2spectra.spatial.lattice import COMPONENTS, ROWS_AT_ONCE, Lattice
from t2spectra.spatial.local_pca import independent_voxels, local_pca, noise_left
from t2spectra.spatial.survey import LEAST_VOXELS, Survey, survey_noise

# tools/calibrate_spatial.py checks these constants.
COARSER_SCALES = 3
ODD = 6.0  # the oddness of a spot that fills a seventh of a patch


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
        alone = np.flatnonzero(self.noise_left[rows] > 0.5)  # nearer to measured than to denoised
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
    air: np.ndarray | None = None,
) -> Denoised | None:
    """`survey_noise`, then `denoise_surveyed`."""
    survey = survey_noise(decays, mask, voxel_size_mm, protocol, coils, threads, air)
    return denoise_surveyed(decays, survey, threads, progress) if survey else None


def denoise_surveyed(
    decays: np.ndarray, survey: Survey, threads: int | None = None, progress: Progress = no_progress
) -> Denoised:
    """Denoise the surveyed rows. Broken and stray voxels touch no other."""
    progress("Denoising", 0, 2)
    lattice, unit, echoes = survey.lattice, np.float32(survey.typical), decays.shape[1]
    usable = lattice.count > 0
    lattice = replace(lattice, count=lattice.count * ~survey.stray)
    level = np.where(usable, survey.noise / unit, 1)
    basis = np.zeros((COMPONENTS, echoes), np.float32)
    basis[:echoes] = survey.directions.T[:COMPONENTS]
    values = np.empty((len(decays), COMPONENTS), np.float32)

    def project(rows: slice) -> None:
        values[rows] = np.where(usable[rows, None], decays[rows], 0) @ basis.T / unit

    list(in_threads(project, chunks(len(decays), ROWS_AT_ONCE), threads))
    pyramid = _Pyramid(survey.correlation, min(COMPONENTS, echoes), threads)
    cleaned = pyramid.clean(values, level**2, lattice, np.ones(3, int), COARSER_SCALES)
    progress("Denoising", 1, 2)
    coefficients = smooth_alike(cleaned, level, lattice, threads)
    alone = lattice.count == 0
    coefficients[alone], cleaned[alone, -1] = values[alone], COMPONENTS
    coefficients *= unit
    kept = np.where(usable, cleaned[:, -1], np.nan)
    left = noise_left(kept, independent_voxels(lattice, survey.correlation))
    progress("Denoising", 2, 2)
    return Denoised(decays, coefficients, basis, survey.noise, survey.thermal_share, kept, left, survey.coils)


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
        cleaned, oddness = local_pca(values, variance * np.float32(slower.prod()), lattice, dimensions, self.threads)
        cleaned[:, -1] *= slower.prod() / block.prod()
        if not scales or len(values) < 2 * LEAST_VOXELS:
            return cleaned
        # A small spot would make its blocks unique, and so hand their whole noise to the other voxels in them.
        odd = oddness > ODD
        lattice = replace(lattice, count=lattice.count * ~odd)
        factors = 1 + lattice.near
        blocks, parent = lattice.coarser(factors)
        means, variances = (lattice.block_means(rows, parent, blocks) for rows in (values, variance[:, None]))
        coarse = self.clean(means, variances[:, 0], blocks, block * factors, scales - 1)
        coarse[:, :-1] -= lattice.block_means(cleaned, parent, blocks)[:, :-1]
        spots = cleaned[odd]
        lattice.add_interpolated(coarse, blocks, factors, onto=cleaned)
        cleaned[odd] = spots
        return cleaned
