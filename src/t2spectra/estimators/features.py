"""What a network is fed. Training and fitting both go through here."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import HIGHEST_ANGLE_DEG, Physics, Pulses, SincPulses, SliceProfile
from t2spectra.estimators.base import Decays
from t2spectra.estimators.card import Recipe
from t2spectra.physics import slices
from t2spectra.physics.dictionary import NODES_DEG, node_trains, node_weights

Features = Callable[[Decays, np.ndarray], np.ndarray]
"""From decays and what is known of them (see `knowledge`) to inputs (voxels, features)."""

NOISE_FEATURE = 0  # the column that holds the log of a first guess at the noise, for a largest echo of 1
OWN_FEATURES = 8  # that describe a decay's noise and angle, and come first


def features_for(recipe: Recipe, protocol: Protocol, calibrated: Physics | None = None) -> Features:
    if recipe.network.architecture == "projected":
        return Projection(recipe, protocol, calibrated)
    times = () if recipe.network.architecture == "miml" else protocol.echo_times_ms
    return partial(_paper_features, np.array(times, np.float32))


def knowledge(
    slice_profile: str, refocusing_width: float | None, myelin_t2_ms: ArrayLike = 1.0, myelin_spread: ArrayLike = np.inf
) -> np.ndarray:
    """Whether the pulses are known to be hard or to be selective, and their selectivity if that is known.

    Then what the whole scan shows of myelin's T2, from which a voxel's differs by `myelin_spread` in log T2.
    """
    weight = 1 / (1 + np.square(np.divide(myelin_spread, 0.25)))
    pulses = slice_profile == "hard", slice_profile == "2d", 1 / (refocusing_width or np.inf)
    columns = np.broadcast_arrays(*pulses, weight, weight * np.log(np.divide(myelin_t2_ms, 16)))
    return np.stack(columns, -1, dtype=np.float32)


def _paper_features(echo_times_ms: np.ndarray, decays: Decays, _: np.ndarray) -> np.ndarray:
    """The signal over its first echo, then the echo times (the paper's equation 6)."""
    first = np.maximum(decays.signal[:, :1], np.float32(1e-3))
    return np.c_[decays.signal / first, np.tile(echo_times_ms, (len(first), 1))]


class Projection:
    """Describes a decay by its ridge coefficients on groups of fixed atoms, simulated for the scan's own physics.

    These have the same size, and nearly the same meaning, for any echo train. The ridge follows each voxel's noise,
    so they stay of one magnitude from the noisiest voxel to an average of thousands.
    """

    def __init__(self, recipe: Recipe, protocol: Protocol, calibrated: Physics | None) -> None:
        self._inputs = inputs = recipe.inputs
        atoms, groups = _atoms(recipe, protocol, calibrated)
        power, directions = np.linalg.eigh(atoms.T @ atoms / len(atoms))
        power, directions = power[::-1].clip(0), directions[:, ::-1]
        rank = min(np.count_nonzero(power > (inputs.least_ridge / 5) ** 2), inputs.highest_rank)
        self._directions = directions.astype(np.float32, order="C")
        self._power = power[:rank, None].astype(np.float32)
        self._to_groups = (groups @ atoms @ directions[:, :rank]).astype(np.float32)

        # Directions that the atoms hardly reach hold noise alone; the more lenient ridge serves short trains.
        unreached = np.array([(ridge**2 / (power + ridge**2)) ** 2 for ridge in inputs.residual_ridges])
        spare = unreached.sum(1)
        self._energies = np.r_[unreached / spare[:, None], np.ones((1, protocol.echoes))].astype(np.float32)
        self._strict_share = np.float32(spare[0] / (spare[0] + 1))
        times = protocol.echo_times_ms
        timing = np.log([protocol.spacing_ms, protocol.echoes, times[0] / protocol.spacing_ms])
        self._constants = np.r_[timing, protocol.echo_numbers[0] > 1, 1 / np.sqrt(1 + spare)].astype(np.float32)
        self._known = 3
        if recipe.data.calibrated_share:
            self._known, self._constants = 5, np.r_[self._constants, _described(protocol, calibrated)]

    def __call__(self, decays: Decays, known: np.ndarray) -> np.ndarray:
        """What is `known` may differ from row to row."""
        coordinates = self.coordinates(decays)
        count = coordinates.shape[1]
        told, constants = (np.broadcast_to(part, (count, part.shape[-1])) for part in (known, self._constants))
        groups = coordinates[OWN_FEATURES + 1 :].T @ self._to_groups.T
        return np.hstack([coordinates[:OWN_FEATURES].T, told[:, : self._known], constants, groups], dtype=np.float32)

    def basis(self, known: np.ndarray) -> np.ndarray:
        """Where the same is `known` of all decays, their features are `coordinates.T @ basis`."""
        shared, (groups, rank) = np.r_[known[: self._known], self._constants], self._to_groups.shape
        basis = np.zeros((OWN_FEATURES + 1 + rank, OWN_FEATURES + len(shared) + groups), np.float32)
        basis[:OWN_FEATURES, :OWN_FEATURES] = np.eye(OWN_FEATURES)
        basis[OWN_FEATURES, OWN_FEATURES:-groups], basis[-rank:, -groups:] = shared, self._to_groups.T
        return basis

    def coordinates(self, decays: Decays) -> np.ndarray:
        """A column for each decay: its first features, a one, and its ridge coefficients on the atoms' directions."""
        inputs, along = self._inputs, self._directions.T @ decays.signal.T
        strict, lenient, energy = self._energies @ np.square(along) + np.float32(1e-10)
        denoised, angle_known = np.isfinite(decays.noise_kept), np.isfinite(decays.flip_angle_deg)
        # A corrupted echo survives denoising, as all voxels share it. The decay's own residual then sets the noise.
        denoised &= self._strict_share * strict < 4 * decays.noise**2 * decays.noise_left + inputs.unreached_signal**2
        kept, left = np.where(denoised, decays.noise_kept, 0).clip(0, 14), np.where(denoised, decays.noise_left, 1)
        residual = strict**self._strict_share * lenient ** (1 - self._strict_share)
        variance = np.where(denoised, decays.noise**2 * left, residual).clip(*inputs.variance)
        ridge = np.float32(inputs.ridge_per_noise**2) * variance / energy + np.float32(inputs.least_ridge**2)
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
        ]
        return np.vstack([*scalars, np.ones_like(energy), shrunk], dtype=np.float32)


def _described(protocol: Protocol, calibrated: Physics | None) -> list[float]:
    """What the atoms alone would leave unsaid: how early the train's gaps are, and what a calibration found."""
    gaps = float(np.exp(-np.array(protocol.gaps) / 3).sum())
    if calibrated is None:
        return [gaps, 0, 0, 0, 0, 0]
    profile, nominal = calibrated.pulses.profile, np.array([180.0])
    lost = float(np.sum(slices.excited(profile, nominal).real * np.abs(slices.refocused(profile, nominal)[0]) ** 2))
    rounded = 1 / profile.refocusing_time_bandwidth if isinstance(profile, SincPulses) else 0
    return [gaps, 1, np.sqrt(protocol.spacing_ms / calibrated.t1_ms), 1 - calibrated.pulses.later_ratio, lost, rounded]


def _atoms(recipe: Recipe, protocol: Protocol, calibrated: Physics | None) -> tuple[np.ndarray, np.ndarray]:
    """Unit-norm echo trains (atoms, echoes), and overlapping groups of them by T2 and angle (groups, atoms)."""
    shortest, longest = 0.7 * recipe.grid.t2_ms[0], recipe.grid.t2_ms[1]
    along = np.linspace(0, 1, 2 * recipe.inputs.group_t2s - 1)
    t2_ms = shortest * (longest / shortest) ** (along**1.3)  # closer together at short T2, where trains differ most
    if calibrated is None:
        kinds = [(np.linspace(90, 180, 19), Pulses())]
        kinds += [(np.linspace(90, 180, 7), Pulses(SliceProfile(width))) for width in (1.0, 1.6)]
    else:
        kinds = [(np.linspace(90, calibrated.pulses.highest_angle_deg, 23), calibrated.pulses)]
    trains = node_trains(protocol, t2_ms, calibrated or Physics(t1_ms=recipe.protocol.t1_ms))
    atoms = np.tensordot(np.concatenate([node_weights(*kind) for kind in kinds]), trains, 1)
    atoms = atoms.reshape(-1, protocol.echoes)

    # Grouped by the angles that their spins see along the train, which means the same for any pulses.
    seen = np.concatenate([node_weights(at * pulses.later_ratio, Pulses(pulses.profile)) for at, pulses in kinds])
    by_angle = _hats(NODES_DEG, recipe.inputs.group_angles_deg) @ seen.T
    if recipe.data.calibrated_share:  # one more tells angles over 180 from their mirror images
        by_angle = np.r_[by_angle, _hats(np.concatenate([at for at, _ in kinds]), [170, HIGHEST_ANGLE_DEG])[1:]]
    groups = np.kron(by_angle, _hats(along, along[::2]))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True).clip(1e-30), groups / groups.sum(1, keepdims=True)


def _hats(points: np.ndarray, peaks: ArrayLike) -> np.ndarray:
    """For each peak, a weight at each point that falls linearly to zero at the next peaks."""
    return np.array([np.interp(points, np.asarray(peaks), unit) for unit in np.eye(np.size(peaks))])
