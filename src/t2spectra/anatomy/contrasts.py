"""The few images that anatomy is read from: means of the echoes over windows of echo time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from t2spectra.anatomy.slices import without_holes
from t2spectra.anatomy.volume import Volume
from t2spectra.core.result import Result

WINDOW_STARTS_MS = (0, 22, 45, 85, 140, 230)
POOLS = (("mwf", "myelin_t2_ms"), ("ie_fraction", "ie_t2_ms"), ("free_water_fraction", "free_water_t2_ms"))
HEAD_SECTION_MM2 = 23_000  # between a stripped brain's and a whole head's


@dataclass(frozen=True, eq=False)
class Contrasts:
    images: np.ndarray  # (windows, x, y, z)
    times_ms: np.ndarray
    affine: np.ndarray

    @classmethod
    def of_echoes(cls, signal: Any, echo_times_ms: np.ndarray, affine: np.ndarray) -> "Contrasts":
        """`signal` is an image with the echoes last, and is read one echo at a time."""
        windows = _windows(echo_times_ms)
        images = np.zeros((len(windows), *(*signal.shape[:-1], 1)[:3]), np.float32)
        for image, echoes in zip(images, windows, strict=True):
            for echo in echoes:
                image += np.abs(np.asarray(signal[..., echo]) / len(echoes)).reshape(image.shape)
        images[:, ~np.isfinite(images).all(0)] = 0
        return cls(images, np.array([echo_times_ms[echoes].mean() for echoes in windows]), affine)

    @classmethod
    def of_result(cls, result: Result) -> "Contrasts":
        """From a fit's maps, when the echoes are gone. A tissue without the brain's pools counts as one."""
        times_ms = np.array([15, 35, 65, 110, 180, 270], np.float32)
        maps = result.voxels
        pools: list[Any] = [(maps[share], maps[t2]) for share, t2 in POOLS if {share, t2} <= maps.keys()]
        decays = sum(
            np.nan_to_num(share * np.exp(-times_ms[:, None] / t2_ms))
            for share, t2_ms in pools or [(1, maps["geometric_mean_t2_ms"])]
        )
        images = np.zeros((len(times_ms), *result.mask.shape), np.float32)
        images[:, result.mask] = np.abs(decays * np.nan_to_num(maps["proton_density"]))
        return cls(images.reshape((*images.shape, 1)[:4]), times_ms, result.affine)

    @property
    def early(self) -> Volume:
        return Volume(self.images[0], self.affine)

    @property
    def t2w(self) -> Volume:
        """The echoes from about 85 ms on, in which fluid, grey and white matter differ most."""
        return Volume(self.images[min(np.searchsorted(self.times_ms, 85), len(self.images) - 1) :].mean(0), self.affine)

    @property
    def views(self) -> list[Volume]:
        """What another image of the same head is compared with."""
        return [self.t2w, self.early, Volume(self.images[-1], self.affine)]

    @property
    def voxel_mm(self) -> np.ndarray:
        return self.early.voxel_mm

    @cached_property
    def body(self) -> np.ndarray:
        """All but the air around."""
        early = self.images[0]
        least = 0.2 * np.percentile(early[early > early.mean()], 75) if np.ptp(early) else 0
        return without_holes(early > least, self.voxel_mm)

    def with_guessed_size(self) -> "Contrasts":
        """For a scan with no geometry: voxels of the size that makes it a head, and slices up to 5 mm apart."""
        if not self.body.any():
            return self
        extents = np.array([self.body.any(others).sum() for others in ((1, 2), (0, 2), (0, 1))])
        across = int(extents.argmin())
        voxel_mm = np.full(3, np.sqrt(HEAD_SECTION_MM2 / self.body.any(across).sum()))
        voxel_mm[across] = np.clip(150 / extents[across], voxel_mm[across], max(5, voxel_mm[across]))
        return replace(self, affine=np.diag([*voxel_mm, 1]))

    def apparent_t2_ms(self) -> np.ndarray:
        """Of the decay over about the first 100 ms; up to 1000 ms."""
        later = max(int(np.abs(self.times_ms - 100).argmin()), 1)
        tiny = np.float32(1e-6 * self.images[0].max() + 1e-30)
        rate = np.log((self.images[0] + tiny) / (self.images[later] + tiny)) / (self.times_ms[later] - self.times_ms[0])
        return np.asarray(1 / np.maximum(rate, 1e-3), np.float32)


def _windows(echo_times_ms: np.ndarray) -> list[np.ndarray]:
    """Whole pairs of echoes, in which the odd-even swing of imperfect pulses cancels."""
    pairs = np.arange(len(echo_times_ms) // 2 * 2).reshape(-1, 2)
    window = np.searchsorted(WINDOW_STARTS_MS, echo_times_ms[pairs].mean(1), "right")
    return [pairs[window == number].ravel() for number in np.unique(window)]
