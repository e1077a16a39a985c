"""Training examples, simulated on the fly. Each is fixed by the recipe's seed, so a resumed run sees the same ones."""

from functools import lru_cache

import numpy as np

from t2spectra.core.parallel import chunks
from t2spectra.estimators.base import Decays
from t2spectra.estimators.card import Recipe
from t2spectra.estimators.features import NOISE_FEATURE, Features, features_for, pulse_knowledge
from t2spectra.physics.dictionary import folded, node_weights
from t2spectra.physics.slice_profile import SliceProfile
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.pools import Pools
from t2spectra.simulation.protocols import log_uniform
from t2spectra.training.denoised import as_denoised

Examples = dict[str, np.ndarray]
"""Rows of "features", "train_ms" (the first and last echo time), and the true "distribution" and "scalars"."""

PROTOCOLS = 128  # in each round
NEW_PROTOCOLS = 16  # of those; tabulating one costs more than its share of a round's decays
PROFILES, ANGLES = 6, 12  # for each protocol in a round
TOLD_ANGLE_SHARE = 0.12
TOLD_PULSES_SHARES = 0.6, 0.2  # of denoised decays, whose image mostly shows its pulses, and of the others
TOLD_WIDTH_SHARE = 0.25  # of those
B1_ERROR = 0.02
_TRAINING, _VALIDATION, _PROTOCOL = range(3)


class Simulator:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._setup = lru_cache(PROTOCOLS + NEW_PROTOCOLS)(self._new_setup)

    def validation(self) -> Examples:
        return self._mixed(_VALIDATION, 0, self._recipe.data.validation_signals)

    def training(self, round_index: int, count: int) -> Examples:
        return self._mixed(_TRAINING, round_index, count)

    def fixed_set(self, count: int) -> Examples:
        parts = chunks(count, 32 * PROTOCOLS * NEW_PROTOCOLS)
        return _joined([self.training(index, part.stop - part.start) for index, part in enumerate(parts)])

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self._recipe.data.seed, *key])

    def _new_setup(self, purpose: int, index: int) -> tuple[Scanner, Features]:
        protocol = self._recipe.protocol.draw(self._rng(_PROTOCOL, purpose, index))
        return Scanner(protocol, self._recipe.protocol.t1_ms), features_for(self._recipe, protocol)

    def _mixed(self, purpose: int, round_index: int, count: int) -> Examples:
        rng = self._rng(purpose, round_index)
        pools = self._recipe.tissue.draw(count, rng)
        parts = chunks(count, max(-(-count // PROTOCOLS), 128))
        setups = (self._setup(purpose, round_index * NEW_PROTOCOLS + k) for k in range(len(parts)))
        return _joined([self._block(*setup, pools[part], rng) for setup, part in zip(setups, parts, strict=True)])

    def _block(self, scanner: Scanner, features: Features, pools: Pools, rng: np.random.Generator) -> Examples:
        """Decays of one protocol, described as a fit would, some with what a user might know of their pulses."""
        recipe, count = self._recipe, len(pools)
        profiles = [recipe.protocol.draw_profile(rng) for _ in range(PROFILES)]
        angles = rng.uniform(*recipe.protocol.flip_angle_deg, (PROFILES, ANGLES))
        rows = np.sort(rng.integers(0, angles.size, count))
        pulses = np.concatenate([node_weights(*pair) for pair in zip(angles, profiles, strict=True)])
        decays = self._measured(scanner.mix(pools, pulses, rows), angles.ravel()[rows], rng)

        knowledge = np.array([_ways_to_know(profile) for profile in profiles])[rows // ANGLES]
        told_share = np.where(np.isfinite(decays.noise_kept), *TOLD_PULSES_SHARES)
        level = np.digitize(rng.random(count) / told_share, [TOLD_WIDTH_SHARE, 1])
        inputs = features(decays, knowledge[np.arange(count), level if recipe.protocol.slice_share else 0])
        log_noise = np.log(decays.noise) - inputs[:, NOISE_FEATURE]
        return {
            "features": inputs,
            "train_ms": np.tile(scanner.protocol.echo_times_ms[[0, -1]].astype(np.float32), (count, 1)),
            "distribution": pools.distribution(recipe.grid.values_ms),
            "scalars": np.c_[angles.ravel()[rows], knowledge[:, 0, 2], log_noise].astype(np.float32),
        }

    def _measured(self, clean: np.ndarray, angles_deg: np.ndarray, rng: np.random.Generator) -> Decays:
        recipe, count = self._recipe, len(clean)
        limits = recipe.protocol.snr
        snr = log_uniform(limits, count, rng) if recipe.data.log_snr else rng.uniform(*limits, count)
        noise = (clean[:, 0] / snr).astype(np.float32).clip(1e-12)
        signal, (kept, left) = np.empty_like(clean), np.full((2, count), np.nan, np.float32)
        denoised = rng.random(count) < recipe.data.denoised_share
        signal[~denoised] = rician(clean[~denoised], noise[~denoised, None], rng)
        signal[denoised], kept[denoised], left[denoised] = as_denoised(clean[denoised], noise[denoised], rng)
        told = folded(angles_deg * rng.normal(1, B1_ERROR, count)).astype(np.float32)
        told[rng.random(count) > TOLD_ANGLE_SHARE] = np.nan
        scale = signal.max(1).clip(1e-12)
        return Decays(signal / scale[:, None], scale, told, noise / scale, kept, left)


def _joined(blocks: list[Examples]) -> Examples:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _ways_to_know(profile: SliceProfile | None) -> list[np.ndarray]:
    """All about the pulses, their kind alone, and nothing."""
    kind, width = ("2d", profile.refocusing_width) if profile else ("hard", None)
    return [pulse_knowledge(kind, width), pulse_knowledge(kind, None), pulse_knowledge("auto", None)]
