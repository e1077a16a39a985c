"""Training examples, simulated on the fly. Each is fixed by the recipe's seed, so a resumed run sees the same ones."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from t2spectra.core.parallel import chunks
from t2spectra.core.pulses import HIGHEST_ANGLE_DEG, Physics, Pulses
from t2spectra.estimators.base import Decays
from t2spectra.estimators.card import Recipe
from t2spectra.estimators.features import NOISE_FEATURE, Features, features_for, knowledge
from t2spectra.physics.dictionary import node_weights
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.pools import Pools
from t2spectra.simulation.protocols import log_uniform
from t2spectra.simulation.scanners import as_calibrated, draw_hardware
from t2spectra.training.denoised import as_denoised

Examples = dict[str, np.ndarray]
"""Rows of "features", "train_ms" (the first and last echo time), and the true "distribution" and "scalars"."""

PROTOCOLS = 128  # in each round
NEW_PROTOCOLS = 16  # of those; tabulating one costs more than its share of a round's decays
PROFILES, ANGLES = 6, 12  # for each protocol in a round
TOLD_ANGLE_SHARES = 0.12, 0.6  # and of decays whose angle is ambiguous alone, which a fit takes from the whole image
TOLD_PULSES_SHARES = 0.6, 0.2  # of denoised decays, whose image mostly shows its pulses, and of the others
TOLD_WIDTH_SHARE = 0.25  # of those
B1_ERROR = 0.02
CALIBRATED_DENOISED_SHARE = 0.85
GAIN_ERRORS = 0.0007, 0.005  # what a calibration leaves in the first echo; a third of it is left in the others
TOLD_MYELIN_SHARE, WRONG_MYELIN_SHARE = 0.75, 0.04
MYELIN_SPREADS = 0.08, 0.35
_TRAINING, _VALIDATION, _PROTOCOL = range(3)
_Simulated = tuple[Decays, np.ndarray, np.ndarray, np.ndarray]  # with what is known; the true angle and selectivity


@dataclass(frozen=True)
class _Setup:
    scanner: Scanner
    features: Features
    pulses: Pulses | None = None  # the true ones of an imperfect scanner, and then those that its calibration found
    found: Pulses | None = None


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

    def _new_setup(self, purpose: int, index: int) -> _Setup:
        recipe, rng = self._recipe, self._rng(_PROTOCOL, purpose, index)
        protocol = recipe.protocol.draw(rng)
        if rng.random() >= recipe.data.calibrated_share:
            return _Setup(Scanner(protocol, Physics(t1_ms=recipe.protocol.t1_ms)), features_for(recipe, protocol))
        hardware = draw_hardware(rng, rng.random() < recipe.protocol.slice_share)
        # A scan's time scale stretches its T1 too.
        physics = hardware.physics.stretched(rng.choice([1, 1, 1, 2.5]))
        found = as_calibrated(physics, rng)
        scanner = Scanner(protocol, physics, hardware.phase_error_deg)
        return _Setup(scanner, features_for(recipe, protocol, found), physics.pulses, found.pulses)

    def _mixed(self, purpose: int, round_index: int, count: int) -> Examples:
        recipe, rng = self._recipe, self._rng(purpose, round_index)
        size = max(-(-count // PROTOCOLS), 128)
        setups = [self._setup(purpose, round_index * NEW_PROTOCOLS + k) for k in range(-(-count // size))]
        blocks = []
        for prior, calibrated in ((recipe.tissue, False), (recipe.calibrated_tissue or recipe.tissue, True)):
            own = [setup for setup in setups if (setup.pulses is not None) == calibrated]
            pools = prior.draw(size * len(own), rng)
            blocks += [self._block(setup, pools[k * size : (k + 1) * size], rng) for k, setup in enumerate(own)]
        return {name: values[:count] for name, values in _joined(blocks).items()}

    def _block(self, setup: _Setup, pools: Pools, rng: np.random.Generator) -> Examples:
        """Decays of one protocol, described as a fit would."""
        simulate = self._calibrated if setup.pulses else self._textbook
        decays, known, angles_deg, selectivity = simulate(setup, pools, rng)
        inputs = setup.features(decays, known)
        log_noise = np.log(decays.noise) - inputs[:, NOISE_FEATURE]
        return {
            "features": inputs,
            "train_ms": np.tile(setup.scanner.protocol.echo_times_ms[[0, -1]].astype(np.float32), (len(pools), 1)),
            "distribution": pools.distribution(self._recipe.grid.values_ms),
            "scalars": np.c_[angles_deg, selectivity, log_noise].astype(np.float32),
        }

    def _textbook(self, setup: _Setup, pools: Pools, rng: np.random.Generator) -> _Simulated:
        """With ideal pulses, of which a user might know something."""
        limits, count = self._recipe.protocol, len(pools)
        kinds = [Pulses(limits.draw_profile(rng)) for _ in range(PROFILES)]
        angles = rng.uniform(*limits.flip_angle_deg, (PROFILES, ANGLES))
        rows = np.sort(rng.integers(0, angles.size, count))
        weights = np.concatenate([node_weights(*pair) for pair in zip(angles, kinds, strict=True)])
        clean, angles_deg = setup.scanner.mix(pools, weights, rows), angles.ravel()[rows]
        decays = self._measured(clean, angles_deg, Pulses(), self._recipe.data.denoised_share, rng)

        ways = np.array([_ways_to_know(pulses) for pulses in kinds])[rows // ANGLES]
        told_share = np.where(np.isfinite(decays.noise_kept), *TOLD_PULSES_SHARES)
        level = np.digitize(rng.random(count) / told_share, [TOLD_WIDTH_SHARE, 1])
        return decays, ways[np.arange(count), level if limits.slice_share else 0], angles_deg, ways[:, 0, 2]

    def _calibrated(self, setup: _Setup, pools: Pools, rng: np.random.Generator) -> _Simulated:
        """From an imperfect scanner, with the errors that its calibration leaves."""
        assert setup.pulses and setup.found
        count, lowest = len(pools), self._recipe.protocol.flip_angle_deg[0]
        # B1 is mostly near what was intended.
        angles = np.r_[rng.uniform(lowest, HIGHEST_ANGLE_DEG, 24), rng.triangular(lowest, 180, HIGHEST_ANGLE_DEG, 24)]
        rows = np.sort(rng.integers(0, len(angles), count))
        clean = setup.scanner.mix(pools, node_weights(angles, setup.pulses), rows)
        errors = log_uniform(GAIN_ERRORS, count, rng)[:, None] * np.r_[1, np.full(clean.shape[1] - 1, 1 / 3)]
        clean *= 1 + errors.astype(np.float32) * rng.standard_normal(clean.shape, np.float32)
        share = CALIBRATED_DENOISED_SHARE if self._recipe.data.denoised_share else 0
        decays = self._measured(clean, angles[rows], setup.found, share, rng)

        spread = log_uniform(MYELIN_SPREADS, count, rng)
        told_ms = _myelin_t2_ms(pools, self._recipe.windows.myelin_cutoff_ms, rng) * rng.lognormal(0, spread)
        spread[rng.random(count) > TOLD_MYELIN_SHARE] = np.inf
        profile = setup.found.profile
        known = knowledge("2d" if profile else "hard", profile.refocusing_width if profile else None, told_ms, spread)
        return decays, known, setup.found.canonical(angles[rows]), known[:, 2]

    def _measured(
        self, clean: np.ndarray, angles_deg: np.ndarray, pulses: Pulses, denoised_share: float, rng: np.random.Generator
    ) -> Decays:
        recipe, count = self._recipe, len(clean)
        limits = recipe.protocol.snr
        snr = log_uniform(limits, count, rng) if recipe.data.log_snr else rng.uniform(*limits, count)
        noise = (clean[:, 0] / snr).astype(np.float32).clip(1e-12)
        signal, (kept, left) = np.empty_like(clean), np.full((2, count), np.nan, np.float32)
        denoised = rng.random(count) < denoised_share
        signal[~denoised] = rician(clean[~denoised], noise[~denoised, None], rng)
        signal[denoised], kept[denoised], left[denoised] = as_denoised(clean[denoised], noise[denoised], rng)
        told = pulses.canonical(angles_deg * rng.normal(1, B1_ERROR, count)).astype(np.float32)
        told[rng.random(count) > TOLD_ANGLE_SHARES[pulses.is_ambiguous]] = np.nan
        scale = signal.max(1).clip(1e-12)
        return Decays(signal / scale[:, None], scale, told, noise / scale, kept, left)


def _joined(blocks: list[Examples]) -> Examples:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _ways_to_know(pulses: Pulses) -> list[np.ndarray]:
    """All about the pulses, their kind alone, and nothing."""
    kind, width = ("2d", pulses.profile.refocusing_width) if pulses.profile else ("hard", None)
    return [knowledge(kind, width), knowledge(kind, None), knowledge("auto", None)]


def _myelin_t2_ms(pools: Pools, cutoff_ms: float, rng: np.random.Generator) -> np.ndarray:
    """The T2 of each voxel's minor pool under the cutoff. With none, and now and then, it is another voxel's."""
    share = pools.fraction * (pools.t2_ms < cutoff_ms) * (pools.fraction < 0.5)
    t2_ms = np.take_along_axis(pools.t2_ms, share.argmax(1)[:, None], 1)[:, 0]
    own = share.any(1) & (rng.random(len(pools)) > WRONG_MYELIN_SHARE)
    return np.where(own, t2_ms, rng.choice(t2_ms[own] if own.any() else [cutoff_ms / 2], len(pools)))
