"""A slice of brain as an imperfect scanner shows it. Its tissue is not drawn from the network's prior."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import ndimage

from t2spectra.core.protocol import Protocol
from t2spectra.simulation.decays import Scanner, sum_of_squares
from t2spectra.simulation.phantom import CSF, GREY, WHITE, anatomy
from t2spectra.simulation.pools import Pools
from t2spectra.simulation.scanners import Hardware

VOXEL_MM = 2
MIXED = 4  # the label of voxels that hold no pure tissue
_anatomy = cache(anatomy)


@dataclass(frozen=True)
class Brain:
    """`pools` lists the voxels of `labels > 0`, with myelin water first."""

    labels: np.ndarray
    pools: Pools
    density: np.ndarray

    @property
    def mwf(self) -> np.ndarray:
        return self.pools.fraction[:, 0]

    def scan(self, protocol: Protocol, hardware: Hardware, snr: float, rng: np.random.Generator) -> np.ndarray:
        """Magnitudes with the echoes last, and noise for a background. `snr` is that of the median first echo."""
        mask = self.labels > 0
        from_centre = 2 * np.argwhere(mask) / mask.shape - 1 - rng.normal(0, 0.1, 2)
        angles_deg = 180 * hardware.b1 * (1 - rng.uniform(0.12, 0.3) * np.square(from_centre).sum(1))
        decays = Scanner(protocol, hardware.physics, hardware.phase_error_deg).decays(self.pools, angles_deg)
        if protocol.echo_numbers[0] == 1:
            decays[:, 0] *= hardware.first_echo_gain
        image = np.zeros((*mask.shape, protocol.echoes), np.float32)
        image[mask] = 1000 * decays * self.density[:, None]
        return sum_of_squares(image, float(np.median(image[mask][:, 0])) / snr, hardware.coils, rng)


def smooth_field(mask: np.ndarray, rng: np.random.Generator, centre: float, scatter: float) -> np.ndarray:
    """A value for each voxel of `mask`, log-normal about `centre` and alike in neighbours."""
    values = ndimage.gaussian_filter(rng.standard_normal(mask.shape), 4)[mask]
    return np.asarray(centre * np.exp(scatter * (values - values.mean()) / values.std()))


def draw_brain(rng: np.random.Generator, time_scale: float = 1.0) -> Brain:
    """An adult at 3 T, with every T2 but that of fluid multiplied by `time_scale`."""
    fine = _anatomy()[:-1, :-1, rng.integers(80, 112)]
    blocks = fine[: len(fine) // 2 * 2, : fine.shape[1] // 2 * 2].reshape(len(fine) // 2, VOXEL_MM, -1, VOXEL_MM)
    shares = np.array([ndimage.gaussian_filter((blocks == k).mean((1, 3)), 0.4) for k in (CSF, GREY, WHITE)])
    mask = shares.sum(0) > 0.6
    fluid, grey, white = (shares[:, mask] / shares.sum(0)[mask]) * np.array([[1.0], [0.82], [0.7]])

    field = partial(smooth_field, mask, rng)
    in_white, in_grey = field(rng.uniform(0.09, 0.16), 0.25), field(rng.uniform(0.005, 0.03), 0.4)
    trace = field(rng.uniform(0, 0.02), 0.6) * white  # the long T2 that some tracts have
    white_ms, spread = rng.uniform(62, 80), rng.uniform(0.03, 0.23)
    pools = [(white * in_white + grey * in_grey, field(np.exp(rng.uniform(np.log(10.5), np.log(23))), 0.08))]
    for amount, t2_ms in (
        (white * (1 - in_white) - trace, field(white_ms, 0.06)),
        (grey * (1 - in_grey), field(white_ms * rng.uniform(1.05, 1.25), 0.08)),
    ):
        pools += [(amount / 2, t2_ms * np.exp(side * spread)) for side in (-1, 1)]
    pools += [(trace, field(250, 0.3)), (fluid, field(rng.uniform(1500, 4000) / time_scale, 0.05))]
    amounts, t2_ms = np.ascontiguousarray(np.transpose(pools, (1, 2, 0)))
    density = amounts.sum(1)
    labels = np.zeros(mask.shape, np.uint8)
    labels[mask] = np.select(
        [white > 0.95 * density, grey > 0.9 * density, fluid > 0.9 * density], [WHITE, GREY, CSF], MIXED
    )
    return Brain(labels, Pools(amounts / density[:, None], t2_ms * time_scale, 0.07 * t2_ms * time_scale), density)
