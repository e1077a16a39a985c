"""Check the constants of the spatial step, and of training's imitation of it, on images of random shapes.

    python tools/calibrate_spatial.py [IMAGES]

No network and no anatomy take part. Errors are in units of the noise, as geometric means over the images.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.optimize import least_squares

from t2spectra.core.protocol import Protocol
from t2spectra.simulation.decays import Scanner
from t2spectra.simulation.tissues import load_prior
from t2spectra.spatial import bilateral, denoise, local_pca, survey
from t2spectra.training import denoised as imitation

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from shapes import random_shapes, scanner_noise
from truths import true_mwf

TRIED = [
    (local_pca, "STRIDE", (2, 4)),
    (local_pca, "RAMP", (0.05, 0.5, 1.5)),
    (local_pca, "LEAST_KEPT", (0.1, 1, 10)),
    (local_pca, "MEAN_NOISE", (0.2, 0.8)),
    (denoise, "COARSER_SCALES", (0, 1, 2, 4)),
    (denoise, "ODD", (3, 4, 9, np.inf)),
    (bilateral, "REACH", (0.01, 1.5, 3, 4.5)),
    (bilateral, "LONGEST_REACH", (4, 6, 16)),
    (bilateral, "WIDTH", (1, 4)),
    (survey, "RARE_TISSUE_SHARE", (0, 0.03, 0.3, 3)),
]


class Image(NamedTuple):
    protocol: Protocol
    mask: np.ndarray
    spots: np.ndarray
    clean: np.ndarray
    noise: np.ndarray  # (2 channels, voxels, echoes)
    myelin: np.ndarray  # the unit direction along which myelin is read from a decay

    def denoised(self, sign: int = 1) -> denoise.Denoised | None:
        noisy = np.hypot(self.clean + sign * self.noise[0], self.noise[1]).astype(np.float32)
        return denoise.denoise(noisy, self.mask, np.ones(3), self.protocol, coils=1, threads=1)

    def error(self, result: denoise.Denoised) -> np.ndarray:
        return (result.signal(slice(None)) - self.clean) / self.noise.std()


def draw_images(count: int, rng: np.random.Generator) -> Iterator[Image]:
    prior = load_prior("broad")
    for number in range(count):
        scanner = Scanner(Protocol.regular(int(rng.integers(20, 57)), rng.uniform(7, 12)))
        phantom = random_shapes((56, 56, 1) if number % 2 else (20, 20, 12), prior, (120, 180), rng)
        clean = np.abs(scanner.decays(phantom.pools, phantom.flip_angle_deg))
        noise = scanner_noise(phantom.mask, clean.shape[1], rng) * np.median(clean[:, 0]) / (30 * 10 ** rng.random())
        pools = prior.draw(2000, rng)
        examples = scanner.decays(pools, rng.uniform(120, 180, 2000))
        myelin = np.linalg.lstsq(rng.normal(examples, 0.002), true_mwf(pools))[0]
        image = Image(scanner.protocol, phantom.mask, phantom.lesion, clean, noise, myelin / np.linalg.norm(myelin))
        if image.spots.sum() > 5 and image.denoised():
            yield image


def errors(images: list[Image]) -> np.ndarray:
    """Of the whole decay, along myelin's direction, and along that direction in small spots."""
    rows = []
    for image in images:
        error = image.error(image.denoised())
        rows.append([np.mean(part**2) for part in (error, error @ image.myelin, error[image.spots] @ image.myelin)])
    return np.exp(np.log(rows).mean(0) / 2)


def compare_settings(images: list[Image]) -> None:
    today = errors(images)
    print(f"Errors of the decay, of myelin, and of myelin in spots: {today.round(3)}. Changes with other values:")
    for module, name, values in TRIED:
        print(f"{name} = {getattr(module, name)}")
        for value in values:
            with patch.object(module, name, value):
                print(f"{value:8}", *(f"{change:+7.1%}" for change in errors(images) / today - 1))


def measure(image: Image) -> dict[str, np.ndarray]:
    """For each voxel. Turning the noise's sign over parts the error into what follows the noise and what does not."""
    result, mirrored = image.denoised(), image.denoised(-1)
    level = np.sqrt(np.mean(image.noise[0] ** 2, 1) + np.mean(image.noise[1] ** 2, 1)) / np.sqrt(2)
    error, other = ((r.signal(slice(None)) - image.clean) / r.noise[:, None] for r in (result, mirrored))
    weak = np.linalg.svd(image.clean, full_matrices=False)[2][4:8]
    surveyed = survey.survey_noise(result.measured, image.mask, np.ones(3), image.protocol, coils=1)
    kept, left = result.noise_kept, result.noise_left
    chance = 1 / (4 * image.clean.shape[1])  # the variance of the log of `level`, a sample's standard deviation
    return {
        "kept": kept,
        "left": left,
        "patch": np.full(len(kept), local_pca.independent_voxels(surveyed.lattice, surveyed.correlation)),
        "true left": np.mean((error @ weak.T) ** 2, 1),
        "true kept": np.sum((error @ result.basis.T) ** 2, 1),
        "noise share": np.full(len(kept), np.mean((error - other) ** 2) / 2 / np.mean(error**2 + other**2)),
        "map variance": np.full(len(kept), np.mean(np.log(result.noise / level) ** 2) - chance),
    }


def derive_constants(images: list[Image]) -> None:
    measured = [measure(image) for image in images]
    voxels = {name: np.concatenate([each[name] for each in measured]) for name in measured[0]}
    # Voxels of one image that kept about as much, since one voxel's error is mostly chance.
    groups = [
        [each[name][rows].mean() for name in ("kept", "patch", "left", "true left", "true kept")]
        for each in measured
        for rows in np.array_split(np.argsort(each["kept"]), 8)
    ]
    kept, patch_voxels, left, true_left, true_kept = np.transpose(groups)

    def misfit(c: np.ndarray) -> np.ndarray:
        return np.log(np.minimum(c[0] * (kept + c[1]) / patch_voxels + (kept / c[2]) ** 4, 1) / true_left)

    ratio = np.log(true_left / left)
    print("noise_left: (0.35, 0.1, 8.5); fitted", least_squares(misfit, (0.35, 0.1, 8.5), bounds=(0, 99)).x.round(2))
    for name, found in {
        "LEFT_SCATTER": (ratio.mean(), ratio.std()),
        "KEPT_IN_FULL": np.median(true_kept / kept),
        "NOISE_SHARE": np.median(voxels["noise share"]),
        "NOISE_MAP_ERROR": np.sqrt(np.median(voxels["map variance"])),
        "PATCH_VOXELS": np.percentile(voxels["patch"], (1, 99)),
        "KEPT_QUANTILES": np.quantile(voxels["kept"], np.transpose(imitation.KEPT_QUANTILES)[0]),
    }.items():
        print(f"{name}: {getattr(imitation, name)}; measured", np.round(found, 3))


if __name__ == "__main__":
    images = list(draw_images(int(sys.argv[1]) if sys.argv[1:] else 60, np.random.default_rng(0)))
    print(len(images), "images with spots")
    derive_constants(images)
    compare_settings(images)
