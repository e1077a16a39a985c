"""What a network is fed. Training and fitting both go through here."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.protocol import Protocol
from t2spectra.estimators.base import Decays
from t2spectra.estimators.card import Recipe
from t2spectra.physics.dictionary import NODES_DEG, dictionary, node_weights
from t2spectra.physics.slice_profile import SliceProfile

Features = Callable[[Decays, np.ndarray], np.ndarray]
"""From decays and what is known of their pulses (see `pulse_knowledge`) to inputs (voxels, features)."""

GROUP_ANGLES_DEG = (60, 105, 145, 180)
GROUP_T2S = 10
HIGHEST_RANK = 28
NOISE_FEATURE = 0  # the column that holds the log of a first guess at the noise, for a largest echo of 1
RIDGE_PER_NOISE = 1.5
LEAST_RIDGE = 2e-4
VARIANCE_RANGE = (1e-8, 0.25)  # cleaner or noisier input than training saw is treated as its extreme
UNREACHED_SIGNAL = 3e-3  # of the largest echo: what real tissue may leave outside the atoms' reach
RESIDUAL_RIDGES = (2e-4, 4e-3)


def features_for(recipe: Recipe, protocol: Protocol) -> Features:
    if recipe.network.architecture == "projected":
        return Projection(protocol, recipe.grid.t2_ms, recipe.protocol.t1_ms)
    times = () if recipe.network.architecture == "miml" else protocol.echo_times_ms
    return partial(_paper_features, np.array(times, np.float32))


def pulse_knowledge(slice_profile: str, refocusing_width: float | None) -> np.ndarray:
    """Whether the pulses are known to be hard, whether known to be selective, and the selectivity if that is known."""
    return np.array([slice_profile == "hard", slice_profile == "2d", 1 / (refocusing_width or np.inf)], np.float32)


def _paper_features(echo_times_ms: np.ndarray, decays: Decays, _: np.ndarray) -> np.ndarray:
    """The signal over its first echo, then the echo times (the paper's equation 6)."""
    first = np.maximum(decays.signal[:, :1], np.float32(1e-3))
    return np.c_[decays.signal / first, np.tile(echo_times_ms, (len(first), 1))]


class Projection:
    """Describes a decay by its ridge coefficients on groups of fixed atoms, simulated for the scan's protocol.

    These have the same size, and nearly the same meaning, for any echo train. The ridge follows each voxel's noise,
    so they stay of one magnitude from the noisiest voxel to an average of thousands.
    """

    def __init__(self, protocol: Protocol, t2_range_ms: tuple[float, float], t1_ms: float) -> None:
        atoms, groups = _atoms(protocol, t2_range_ms, t1_ms)
        power, directions = np.linalg.eigh(atoms.T @ atoms / len(atoms))
        power, directions = power[::-1].clip(0), directions[:, ::-1]
        rank = min(np.count_nonzero(power > (LEAST_RIDGE / 5) ** 2), HIGHEST_RANK)
        self._directions = directions.astype(np.float32, order="C")
        self._power = power[:rank, None].astype(np.float32)
        self._to_groups = (groups @ atoms @ directions[:, :rank]).astype(np.float32)

        # Directions that the atoms hardly reach hold noise alone; the more lenient ridge serves short trains.
        unreached = np.array([(ridge**2 / (power + ridge**2)) ** 2 for ridge in RESIDUAL_RIDGES])
        spare = unreached.sum(1)
        self._energies = np.r_[unreached / spare[:, None], np.ones((1, protocol.echoes))].astype(np.float32)
        self._strict_share = np.float32(spare[0] / (spare[0] + 1))
        times = protocol.echo_times_ms
        timing = np.log([protocol.spacing_ms, protocol.echoes, times[0] / protocol.spacing_ms])
        self._constants = np.r_[timing, protocol.echo_numbers[0] > 1, 1 / np.sqrt(1 + spare)].astype(np.float32)

    def __call__(self, decays: Decays, pulses: np.ndarray) -> np.ndarray:
        along = self._directions.T @ decays.signal.T
        strict, lenient, energy = self._energies @ np.square(along) + np.float32(1e-10)
        denoised, angle_known = np.isfinite(decays.noise_kept), np.isfinite(decays.flip_angle_deg)
        # A corrupted echo survives denoising, as all voxels share it. The decay's own residual then sets the noise.
        denoised &= self._strict_share * strict < 4 * decays.noise**2 * decays.noise_left + UNREACHED_SIGNAL**2
        kept, left = np.where(denoised, decays.noise_kept, 0).clip(0, 14), np.where(denoised, decays.noise_left, 1)
        residual = strict**self._strict_share * lenient ** (1 - self._strict_share)
        variance = np.where(denoised, decays.noise**2 * left, residual).clip(*VARIANCE_RANGE)
        ridge = np.float32(RIDGE_PER_NOISE**2) * variance / energy + np.float32(LEAST_RIDGE**2)
        shrunk = along[: len(self._power)] / ((self._power + ridge) * np.sqrt(energy))
        scalars = [
            np.log(variance) / 2,
            np.log(energy),
            np.log(strict / residual) * ~denoised,
            denoised,
            np.log(left.clip(1e-4)),
            kept,
            angle_known,
            np.where(angle_known, decays.flip_angle_deg / 45 - 3, 0),
            *np.atleast_2d(pulses).T,
            *self._constants,
        ]
        features = np.empty((len(energy), len(scalars) + len(self._to_groups)), np.float32)
        for column, values in enumerate(scalars):
            features[:, column] = values
        np.matmul(shrunk.T, self._to_groups.T, out=features[:, len(scalars) :])
        return features


def _atoms(protocol: Protocol, t2_range_ms: tuple[float, float], t1_ms: float) -> tuple[np.ndarray, np.ndarray]:
    """Unit-norm echo trains (atoms, echoes), and overlapping groups of them by T2 and angle (groups, atoms)."""
    shortest, longest = 0.7 * t2_range_ms[0], t2_range_ms[1]
    along = np.linspace(0, 1, 2 * GROUP_T2S - 1)
    t2_ms = shortest * (longest / shortest) ** (along**1.3)  # closer together at short T2, where trains differ most
    pulses = _atom_pulses()
    atoms = np.tensordot(pulses, dictionary(protocol, t2_ms, NODES_DEG, t1_ms=t1_ms), 1).reshape(-1, protocol.echoes)
    groups = np.kron(_hats(NODES_DEG, GROUP_ANGLES_DEG) @ pulses.T, _hats(along, along[::2]))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True).clip(1e-30), groups / groups.sum(1, keepdims=True)


@cache
def _atom_pulses() -> np.ndarray:
    hard = node_weights(np.linspace(90, 180, 19), None)
    return np.concatenate([hard, *(node_weights(np.linspace(90, 180, 7), SliceProfile(w)) for w in (1.0, 1.6))])


def _hats(points: np.ndarray, peaks: ArrayLike) -> np.ndarray:
    """For each peak, a weight at each point that falls linearly to zero at the next peaks."""
    return np.array([np.interp(points, np.asarray(peaks), unit) for unit in np.eye(np.size(peaks))])
