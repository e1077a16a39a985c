"""What an image shows of itself before it is fitted: the directions that its decays fill, and its noise."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from t2spectra.core.parallel import thinning
from t2spectra.core.protocol import Protocol
from t2spectra.physics.dictionary import dictionary
from t2spectra.physics.magnitude import is_signed
from t2spectra.spatial.lattice import COMPONENTS, Lattice
from t2spectra.spatial.noise import estimate_noise, excess_along_signal

LEAST_VOXELS = 30  # fewer fill no patch
ROUNDING_NOISE = 2e-5  # of a typical decay's norm: about what single precision can resolve
DIM = 0.1  # of a bright decay's norm: below it may be air, which some scanners make far quieter than tissue
RARE_TISSUE_SHARE = 0.003  # see tools/calibrate_spatial.py


@dataclass(frozen=True)
class Survey:
    noise: np.ndarray  # for each row, one channel's standard deviation; NaN for a broken or wild voxel
    thermal_share: float  # the part of `noise` that is white along the echoes, and makes the floor
    coils: int  # 0 for real-valued data
    stray: np.ndarray  # for each row, whether its decay lies well outside the directions that the others fill
    correlation: np.ndarray  # of the noise in adjacent voxels, along each axis
    directions: np.ndarray  # (echoes, echoes): orthonormal columns, from the strongest to the weakest
    typical: float  # a bright decay's norm
    lattice: Lattice


def survey_noise(
    decays: np.ndarray,
    mask: np.ndarray,
    voxel_size_mm: np.ndarray,
    protocol: Protocol,
    coils: int | None = None,
    threads: int | None = None,
    air: np.ndarray | None = None,
) -> Survey | None:
    """Survey the rows `image[mask]`; None if they have too few neighbours, or unrelated ones.

    `air` holds the decays of `floor.air_voxels`.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        norms = np.sqrt(np.einsum("ve,ve->v", decays, decays, dtype=float))
    usable = np.isfinite(norms) & (norms > 0)
    if np.count_nonzero(usable) < LEAST_VOXELS:
        return None
    typical = float(np.percentile(norms[usable], 90))
    usable &= norms < 1e4 * typical
    lattice = Lattice.of(mask, usable, voxel_size_mm)

    every = thinning(len(decays), 30_000)
    sample = decays[every][usable[every]] / np.maximum(norms[every][usable[every]], typical)[:, None]
    directions = _principal_directions(sample, protocol)
    # Real-valued tissue may stay above zero throughout, but half of its air does not.
    if coils is None and (is_signed(sample) or (air is not None and np.count_nonzero(air < 0) > air.size / 5)):
        coils = 0
    quiet = directions[:, min(COMPONENTS, protocol.echoes - max(protocol.echoes // 4, 1)) :]
    tissue = usable & (norms > DIM * typical)
    noise = estimate_noise(decays, tissue, lattice, quiet.astype(np.float32, order="C"), typical, coils, air, threads)
    if noise is None:
        return None
    # The quiet directions were picked for being weak in these very voxels, which tells in a small mask: to first
    # order, the weakest eigenvalues of pure noise fall short by the number of echoes over that of voxels.
    level = np.maximum(noise.level * (1 + protocol.echoes / 2 / len(sample)), ROUNDING_NOISE) * typical
    excess = excess_along_signal(decays, lattice, directions, COMPONENTS, level)
    level = np.where(usable, level * excess, np.nan)
    if _unrelated(decays, directions[:, :COMPONENTS].astype(np.float32), level, lattice):
        return None
    return Survey(level, 1 / excess, noise.coils, noise.stray & usable, noise.correlation, directions, typical, lattice)


def _unrelated(decays: np.ndarray, basis: np.ndarray, noise: np.ndarray, lattice: Lattice) -> bool:
    """Whether voxels differ by over twice what their noise explains, and adjacent ones nearly as much as any two."""
    for axis in lattice.plane:
        rows, others = lattice.pairs(axis, 1)
        if len(rows) < LEAST_VOXELS:
            return False
        own, next_door = (decays[part] @ basis / np.median(noise[rows]) for part in (rows, others))
        adjacent, distant = (
            np.median(np.square(own - partners).sum(1))
            for partners in (next_door, np.random.default_rng(0).permutation(next_door))
        )
        if adjacent < 0.8 * distant or distant < 2**2 * 2 * COMPONENTS:
            return False
    return True


def _principal_directions(sample: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Columns from strongest to weakest: the scan's own, with room kept for tissue too rare to show in them."""
    moment = sample.T @ sample / max(len(sample), 1)
    return np.asarray(np.linalg.eigh(moment + RARE_TISSUE_SHARE * _any_tissue_moment(protocol))[1][:, ::-1])


@lru_cache(maxsize=4)
def _any_tissue_moment(protocol: Protocol) -> np.ndarray:
    times_ms = protocol.echo_times_ms
    t2_ms = np.geomspace(times_ms[times_ms > 0][0] / 2, 10 * times_ms[-1], 12)
    trains = dictionary(protocol, t2_ms, [100, 130, 155, 180]).reshape(-1, protocol.echoes)
    trains /= np.linalg.norm(trains, axis=1, keepdims=True)
    return np.asarray(trains.T @ trains / len(trains))
