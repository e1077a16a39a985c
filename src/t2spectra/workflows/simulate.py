"""Decays and brain phantoms with a known truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics
from t2spectra.estimators.card import load_recipe
from t2spectra.io.limits import check_size
from t2spectra.io.nifti.geometry import Geometry
from t2spectra.io.results.sets import Design, SimulatedSet
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.phantom import anatomy, brain_phantom
from t2spectra.simulation.schema import checked
from t2spectra.simulation.tissues import load_prior

PAPER_TEST = "miml-12ms"  # the recipe of the paper's main test: its tissues, and 20 echoes 12 ms apart
MOST_DECAYS = 20_000_000
LESION = 4  # in the labels, after the three tissues
PROTOCOLS = 40  # in a set whose protocol varies; each costs every estimator a new dictionary
_TEST_STREAM = 1000  # keeps a set apart from what a model of the same seed was trained on


def design_from(
    recipe: str | Path = PAPER_TEST,
    *,
    tissue: str | Path | None = None,
    snr_levels: Sequence[float] = (),
    seed: int = 0,
    **protocol: Any,
) -> Design:
    """The tissue, grid and cutoff of a recipe, and its protocol with the given fields replaced."""
    base = load_recipe(recipe)
    given = {name: value for name, value in protocol.items() if value is not None}
    values = {
        "tissue": load_prior(tissue) if tissue else base.tissue,
        "protocol": msgspec.to_builtins(base.protocol) | given,
        "t2_ms": base.grid.t2_ms,
        "bins": base.grid.bins,
        "myelin_cutoff_ms": base.windows.myelin_cutoff_ms,
        "snr_levels": sorted(set(snr_levels)),
        "seed": seed,
    }
    design = checked(values, Design, "The simulation")
    (fewest, most), shortest = design.protocol.echoes, design.protocol.spacing_ms[0]
    if fewest != most:
        raise InputError(f"{recipe} covers {fewest} to {most} echoes, and a set has one count. Give --echoes.")
    Protocol.from_echo_times(shortest * np.arange(1, most + 1))  # refuses a spacing in seconds
    return design


def simulate_decays(design: Design, count: int) -> SimulatedSet:
    """`count` tissues, as in the paper's section 3.2, at each SNR level in turn."""
    limits, repeats = design.protocol, max(len(design.snr_levels), 1)
    if not 1 <= count * repeats <= MOST_DECAYS:
        raise InputError(
            f"{count * repeats:,} decays were asked for. A set holds 1 to {MOST_DECAYS:,}: change --count."
        )
    check_size((count * repeats, limits.echoes[0]), "The set")
    rng = np.random.default_rng([design.seed, _TEST_STREAM])
    pools, angles = design.tissue.draw(count, rng), rng.uniform(*limits.flip_angle_deg, count)
    varies = np.ptp(limits.spacing_ms) or np.ptp(limits.first_echo) or limits.slice_share
    parts = min(PROTOCOLS, count) if varies else 1
    part_of = np.arange(count) * parts // count
    clean, times = np.empty((count, limits.echoes[0]), np.float32), []
    # Evenly spread, since a few random spacings would make the scores depend on the seed.
    for part, spacing in enumerate(np.linspace(*limits.spacing_ms, 2 * parts + 1)[1::2].tolist()):
        protocol, rows = msgspec.structs.replace(limits, spacing_ms=(spacing, spacing)).draw(rng), part_of == part
        clean[rows] = Scanner(protocol, Physics(t1_ms=limits.t1_ms)).decays(
            pools[rows], angles[rows], limits.draw_profile(rng)
        )
        times.append(protocol.echo_times_ms)
    protocols, protocol_of = np.unique(times, axis=0, return_inverse=True)
    snr = np.repeat(design.snr_levels, count) if design.snr_levels else rng.uniform(*limits.snr, count)
    rows = np.tile(np.arange(count), repeats)
    signal = rician(clean[rows], (clean[rows, 0] / snr)[:, None], rng)
    return SimulatedSet(design, signal, protocols, protocol_of[part_of[rows]], pools[rows], angles[rows], snr)


def simulate_brain(
    design: Design,
    segmentation: tuple[np.ndarray, Geometry] | None = None,
    slices: range | None = None,
    *,
    one_angle: bool = False,
    lesions: int = 0,
) -> SimulatedSet:
    """The paper's phantom on a segmentation, or on the shipped anatomy. `slices` count along the third axis.

    With `one_angle`, it is drawn from the design's range; otherwise it falls from the centre outwards, as at 3 T.
    """
    limits = design.protocol
    if np.ptp(limits.spacing_ms) or len(design.snr_levels) != 1:
        raise InputError(
            "An image has one echo spacing and one SNR. Give one number each for --echo-spacing and --snr."
        )
    labels, geometry = _slab(*(segmentation or _shipped_anatomy()), slices)
    check_size((*labels.shape, limits.echoes[0]), "The phantom")
    if not 1 <= (count := np.count_nonzero(labels)) <= MOST_DECAYS:
        raise InputError(f"The slices hold {count:,} voxels of brain, not 1 to {MOST_DECAYS:,}. Change --slices.")
    rng = np.random.default_rng([design.seed, _TEST_STREAM])
    first = float(np.clip(1, *limits.first_echo))
    limits = msgspec.structs.replace(limits, first_echo=(first, first), slice_share=0.0)
    design = msgspec.structs.replace(design, tissue=load_prior("paper"), protocol=limits)  # all that a phantom knows
    protocol, (snr,) = limits.draw(rng), design.snr_levels
    # A single slice is a plane, so that its lesions are discs.
    phantom = brain_phantom(labels.squeeze(), rng, rng.uniform(*limits.flip_angle_deg) if one_angle else None, lesions)
    signal = phantom.image(Scanner(protocol, Physics(t1_ms=limits.t1_ms)), snr, rng).reshape(*labels.shape, -1)
    labels = labels.copy()
    labels[labels > 0] = np.where(phantom.lesion, LESION, labels[labels > 0])
    times, only = protocol.echo_times_ms[None], np.zeros(count, int)
    return SimulatedSet(
        design, signal, times, only, phantom.pools, phantom.flip_angle_deg, np.full(count, snr), labels, geometry
    )


def _shipped_anatomy() -> tuple[np.ndarray, Geometry]:
    labels, affine = anatomy(), np.eye(4)
    affine[:3, 3] = -np.array(labels.shape) // 2
    return labels, Geometry.of_affine(affine)


def _slab(labels: np.ndarray, geometry: Geometry, slices: range | None) -> tuple[np.ndarray, Geometry]:
    if slices is None:
        return labels, geometry
    if slices.stop > labels.shape[2]:
        raise InputError(f"There is no slice {slices.stop - 1}. Choose --slices from 0 to {labels.shape[2] - 1}.")
    affine = geometry.affine_mm
    affine[:3, 3] += slices.start * affine[:3, 2]
    return labels[..., slices.start : slices.stop], Geometry.of_affine(affine)
