"""Flip angles that are ambiguous voxel by voxel, told apart by the shape of the B1 field.

With shaped or uneven pulses, angles on either side of the best refocusing give nearly the same decay, and differ in
MWF by up to 0.08. No voxel can tell its side. But B1 is smooth, and falls from the centre of the body outwards.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from t2spectra.core.calibration import Calibration
from t2spectra.core.parallel import chunks, in_threads, thinning
from t2spectra.core.protocol import Protocol
from t2spectra.physics.dictionary import dictionary
from t2spectra.physics.magnitude import without_floor
from t2spectra.solvers.spans import ridge_spans
from t2spectra.spatial.lattice import ROWS_AT_ONCE, Lattice
from t2spectra.spatial.survey import Survey

STEP_DEG = 4.0
ANGLES_DEG = np.arange(70, 255, STEP_DEG)
ABOUT_DOME_DEG, ABOUT_FIELD_DEG = 7.0, 5.0  # how far angles lie from the two smooth shapes
MODEL_ERROR = 0.002  # of a decay's norm
BLOCK, SAMPLE, RANK = 3, 3000, 8
BLOCKS_AT_ONCE = 4096


class Dome(NamedTuple):
    """The angle at the centre, and its fall up to where `outwards` is 1."""

    centre_deg: float
    fall_deg: float

    def at(self, outwards: np.ndarray) -> np.ndarray:
        return self.centre_deg - self.fall_deg * outwards


def outwards(places: np.ndarray) -> np.ndarray:
    """The squared distance of each of `places` (voxels, axes) from their centre, over its mean."""
    squares = np.square(places - places.mean(0)).sum(1)
    return np.asarray(squares / (squares.mean() + 1e-9))


def evened(costs: np.ndarray) -> np.ndarray:
    """Chi-squares (rows, `ANGLES_DEG`) whose dips keep their shape, but are nearly as deep as each other.

    A slightly wrong gain or pulse shape would favour one side by far more than the shape of B1 could outweigh.
    """
    dips = sliding_window_view(np.pad(costs, ((0, 0), (2, 2)), "edge"), len(ANGLES_DEG), 1).min(1)  # of five in a row
    return np.asarray(costs - dips + np.log1p((dips - costs.min(1, keepdims=True)) / 30))


def best_dome(costs: np.ndarray, distances: np.ndarray) -> Dome:
    """For chi-squares (rows, `ANGLES_DEG`). With nothing to choose between the sides, it is the lower."""
    near = (costs[:, None] + ((ANGLES_DEG - ANGLES_DEG[:, None]) / ABOUT_DOME_DEG) ** 2).min(2)
    near = np.minimum(near - near.min(1, keepdims=True), 9)
    centres, falls = (grid.ravel() for grid in np.meshgrid(ANGLES_DEG, np.arange(0, 50, 3.0)))
    index = np.rint((centres[:, None] - falls[:, None] * distances - ANGLES_DEG[0]) / STEP_DEG).astype(int)
    total = near[np.arange(len(near)), index.clip(0, len(ANGLES_DEG) - 1)].sum(1) + ((centres - falls - 160) / 25) ** 2
    return Dome(centres[total.argmin()], falls[total.argmin()])


def best_angles(costs: np.ndarray, expected_deg: np.ndarray, scatter_deg: float) -> np.ndarray:
    """Each row's best angle near the expected one. Between those of the table, its cost is a parabola."""
    costs = costs + ((ANGLES_DEG - expected_deg[:, None]) / scatter_deg) ** 2
    fall, rise = costs[:, :-2] - costs[:, 1:-1], costs[:, 2:] - costs[:, 1:-1]
    offset = np.where((fall > 0) & (rise > 0), (fall - rise) / (2 * np.abs(fall + rise) + 1e-30), 0)
    best = (costs[:, 1:-1] - (fall - rise) * offset / 4).argmin(1)
    return np.asarray(ANGLES_DEG[best + 1] + STEP_DEG * offset[np.arange(len(best)), best])


def angle_map(
    decays: np.ndarray, survey: Survey, protocol: Protocol, found: Calibration, dome: Dome, threads: int | None = None
) -> np.ndarray:
    """Each row's angle: a quadratic field that starts from the dome, and what its block of voxels adds to that."""
    lattice = survey.lattice
    blocks, parent = lattice.coarser(np.where(np.isin(range(3), lattice.plane), BLOCK, 1))
    costs_of = _costs(decays, survey, blocks, parent, protocol, found)
    places = (lattice.position * lattice.voxel_size).astype(np.float32)
    places -= places.mean(0, dtype=float)
    places /= np.sqrt(np.square(places).mean(0, dtype=float).max()) + 1e-9
    centres = lattice.block_means(places, parent, blocks)

    sample = np.flatnonzero(blocks.count > 0)
    sample = sample[thinning(len(sample), SAMPLE)]
    terms, field, costs = _terms(centres[sample]), dome.at(outwards(centres[sample])), costs_of(sample)
    for scatter_deg in (ABOUT_DOME_DEG, ABOUT_DOME_DEG, ABOUT_FIELD_DEG, ABOUT_FIELD_DEG):
        angles = best_angles(costs, field, scatter_deg)
        weights = 1 / np.hypot(1, (angles - field) / scatter_deg)
        shape = np.linalg.lstsq(terms * weights[:, None], angles * weights, rcond=1e-4)[0].astype(np.float32)
        field = terms @ shape

    def departures(rows: slice) -> np.ndarray:
        own = _terms(centres[rows]) @ shape
        return np.where(blocks.count[rows] > 0, best_angles(costs_of(rows), own, ABOUT_FIELD_DEG) - own, np.nan)

    added = np.concatenate(list(in_threads(departures, chunks(len(centres), BLOCKS_AT_ONCE), threads)))
    smooth = np.concatenate([_terms(places[rows]) @ shape for rows in chunks(len(places), ROWS_AT_ONCE)])
    return np.asarray(smooth + added.astype(np.float32)[parent])


def _terms(places: np.ndarray) -> np.ndarray:
    factors = [np.ones(len(places), np.float32), *places.T]
    return np.stack([one * other for one, other in combinations_with_replacement(factors, 2)], 1)


def _costs(
    decays: np.ndarray, survey: Survey, blocks: Lattice, parent: np.ndarray, protocol: Protocol, found: Calibration
) -> Callable[[slice | np.ndarray], np.ndarray]:
    """From some blocks to the `evened` chi-square of their mean decays at each angle, by ridge regression."""
    means, noise = (survey.lattice.block_means(rows, parent, blocks) for rows in (decays, survey.noise[:, None]))
    t2_ms = np.geomspace(0.9 * found.myelin_t2_ms, 3000, 20)
    vectors, sizes, _ = np.linalg.svd(dictionary(protocol, t2_ms, ANGLES_DEG, found.physics).mT, full_matrices=False)
    spans = ridge_spans(vectors, sizes, 0.01)[..., :RANK].astype(np.float32)

    def costs_of(rows: slice | np.ndarray) -> np.ndarray:
        level = noise[rows, 0] * np.float32(survey.thermal_share)
        own = without_floor(means[rows], level, survey.coils) / found.gains(protocol)
        norms = np.linalg.norm(own.astype(float), axis=1, keepdims=True) + 1e-300
        variance = (noise[rows] / norms) ** 2 / blocks.count[rows, None].clip(1) + MODEL_ERROR**2 / protocol.echoes
        units = np.float32(own / norms)
        return evened(np.stack([1 - np.square(units @ span).sum(1, dtype=float) for span in spans], 1) / variance)

    return costs_of
