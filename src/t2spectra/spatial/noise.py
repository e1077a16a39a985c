"""A noise map from the tissue itself.

Decays fill only a few directions of the space of echoes, so what lies along the others is noise. Its differences
between voxels a few apart give the variance, and those between adjacent voxels the correlation.
"""

from dataclasses import dataclass, replace

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.parallel import chunks, in_threads, thinning
from t2spectra.spatial.floor import air_voxels, coils_in_air, coils_in_tissue, variance_left
from t2spectra.spatial.lattice import ROWS_AT_ONCE, Lattice
from t2spectra.spatial.strays import stray_voxels

BLOCK = 4  # voxels along each side of the blocks in which statistics are gathered
FAR = 4  # voxels: interpolation leaves no correlation at this distance
SAMPLES = 2500  # behind each value of the map, which makes it good to 1 / sqrt(2 x 2500) = 1.4%
REACH = 5  # widths of the smoothing window, beyond which its weights are under 4e-6
STRIP = 256  # places smoothed at once, so that the weights do not grow with the square of an axis
LEAST_PAIRS = 8  # with 20 quiet directions, they give the level to 6%
BLOCK_ECHOES = 100_000  # the most from which coils are counted, which bounds the time


@dataclass(frozen=True)
class Noise:
    level: np.ndarray  # for each row, the standard deviation in one channel
    correlation: np.ndarray  # between adjacent voxels, along each axis
    coils: int
    stray: np.ndarray  # for each row; see `stray_voxels`


def estimate_noise(
    decays: np.ndarray,
    tissue: np.ndarray,
    lattice: Lattice,
    quiet: np.ndarray,
    unit: float,
    coils: int | None,
    air: np.ndarray | None,
    threads: int | None,
) -> Noise | None:
    """The noise in multiples of `unit`, a typical signal; None if too few voxels have neighbours.

    `quiet` (echoes, directions) is orthonormal and holds no signal.
    """
    residual = np.empty((len(decays), quiet.shape[1]), np.float32)

    def project(rows: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):  # broken voxels, which are never looked at
            np.matmul(decays[rows], quiet / np.float32(unit), out=residual[rows])

    list(in_threads(project, chunks(len(decays), ROWS_AT_ONCE), threads))
    factors = np.where(np.isin(range(3), lattice.plane), BLOCK, 1)
    blocks, parent = lattice.coarser(factors)
    stray = stray_voxels(residual, tissue, blocks, parent)
    lattice = replace(lattice, count=lattice.count * ~stray)
    blocks = replace(blocks, count=np.bincount(parent, lattice.count).astype(np.float32))

    def differences(step: tuple[int, int]) -> np.ndarray:
        sums = np.zeros((2, len(blocks.count)))
        offset = np.eye(3, dtype=np.int32)[step[0]] * np.int32(step[1])
        _add_differences(residual, lattice.row, lattice.count, lattice.position, offset, parent, sums)
        return sums

    steps = [(axis, FAR) for axis in lattice.plane] + [(axis, 1) for axis in range(3)]
    far_one, far_other, *adjacent = in_threads(differences, steps, threads if len(decays) > ROWS_AT_ONCE else 1)
    energy, pairs = far_one + far_other
    if pairs.sum() < LEAST_PAIRS:
        return None

    # A Gaussian window holds 4 pi width^2 voxels' worth; one narrower than 3 would show the blocks.
    width = max(np.sqrt(SAMPLES / (4 * np.pi * quiet.shape[1])), 3.0)
    smooth = _Smoother(blocks, lattice.plane, width)
    variance = smooth.ratio(energy, pairs) + 1e-30
    # Each block's ratio is taken on its own and the median used, so that artefacts and edges drop out.
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = [1 - (near / count / variance)[count > 0] for near, count in adjacent]
    correlation = np.array([np.median(values) if len(values) else 0 for values in likeness]).clip(0, 0.9)

    means = lattice.block_means(decays, parent, blocks) / np.float32(unit)
    some = np.flatnonzero(blocks.count)[thinning(len(means), 1000)]
    if coils is None and air is not None:
        coils = coils_in_air(air / np.float32(unit), means[some], variance[some], quiet)
    if coils is None:  # a generous mask holds air of its own
        dim = decays[air_voxels(decays[:, 0], decays[:, 0] > np.median(decays[tissue, 0]) / 2)]
        coils = coils_in_air(dim / np.float32(unit), means[some], variance[some], quiet)
    if coils is None:
        chosen, scatter = _scatter_by_echo(residual, quiet, lattice, blocks, parent)
        enough = len(chosen) >= 20 and quiet.shape[1] >= 6
        coils = coils_in_tissue(means[chosen], variance[chosen], scatter, quiet) if enough else 1
    shortfall = variance_left(means, variance, quiet, coils)
    level = np.sqrt(smooth.ratio(energy, pairs * shortfall, at=lattice))
    return Noise(level.astype(np.float32), correlation, coils, stray)


def _scatter_by_echo(
    residual: np.ndarray, quiet: np.ndarray, lattice: Lattice, blocks: Lattice, parent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A sample of well-filled blocks, and in each the residual's sum of squares about its mean, for each echo."""
    chosen = np.flatnonzero(blocks.count >= BLOCK**2 / 2)
    chosen = chosen[:: len(chosen) * len(quiet) // BLOCK_ECHOES + 1]
    rows = np.flatnonzero(np.isin(parent, chosen) & (lattice.count > 0))
    block, by_echo = np.searchsorted(chosen, parent[rows]), quiet @ residual[rows].T
    first, second = (np.transpose([np.bincount(block, echo) for echo in part]) for part in (by_echo, by_echo**2))
    return chosen, (second - first**2 / blocks.count[chosen, None]).clip(1e-30)


def excess_along_signal(
    decays: np.ndarray, lattice: Lattice, directions: np.ndarray, components: int, level: np.ndarray
) -> float:
    """How many times stronger than `level` the noise is along the first `components` directions, which hold signal.

    Motion, flow and ghosts resemble decays, so in a living subject they hide there. They show in the next few
    directions too, which tissue does not reach; where those hold no more than white noise, the answer is 1.
    """
    rows, others = lattice.pairs(lattice.plane[0], FAR)
    if len(directions) < components + 8 or len(rows) < 100:
        return 1.0
    differences = (decays[rows] - decays[others]) / level[rows, None] @ directions[:, components - 4 : components + 4]
    weakest_signal, beyond = (np.median(np.abs(part)) / (0.6745 * np.sqrt(2)) for part in np.hsplit(differences, 2))
    # The directions were picked for being strong: twice the Marchenko-Pastur margin, and 5% for the map's own error.
    by_chance = 1.05 + 2 * np.sqrt(len(directions) / len(rows))
    # The excess grows towards the stronger directions; it is taken to do so by as much again, if they leave room.
    return float(max(min(weakest_signal, (beyond / by_chance) ** 2 * by_chance if beyond > by_chance else 1), 1))


class _Smoother:
    """Gaussian averages, within each plane, of sums that were gathered in blocks."""

    def __init__(self, blocks: Lattice, plane: list[int], width: float) -> None:
        self._blocks, self._plane, self._width = blocks, plane, width

    def ratio(self, top: np.ndarray, bottom: np.ndarray, at: Lattice | None = None) -> np.ndarray:
        """At each block, or at each voxel of `at`."""
        target = at or self._blocks
        sums = np.zeros((2, *self._blocks.row.shape), np.float32)
        sums[:, self._blocks.row >= 0] = top, bottom
        for axis in self._plane:
            centres = BLOCK * np.arange(sums.shape[axis + 1]) + (BLOCK - 1) / 2
            wanted = np.arange(at.row.shape[axis]) if at else centres
            lines = sums.swapaxes(axis + 1, 3)
            strips = [self._averages(lines, centres, wanted[strip]) for strip in chunks(len(wanted), STRIP)]
            sums = (np.concatenate(strips, 3) if strips[1:] else strips[0]).swapaxes(axis + 1, 3)
        inside = target.row >= 0
        # A voxel with no pairs around it takes the image's typical value.
        typical = np.median(top[bottom > 0] / bottom[bottom > 0])
        return np.asarray((sums[0][inside] + 0.01 * typical) / (sums[1][inside] + 0.01))

    def _averages(self, lines: np.ndarray, centres: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Along the last axis, whose blocks lie at `centres`, at the `wanted` places."""
        near = slice(*np.searchsorted(centres, wanted[[0, -1]] + REACH * self._width * np.array([-1, 1])))
        widths = np.abs(centres[near, None] - wanted) / self._width
        weights = np.exp(-(np.minimum(widths, REACH) ** 2) / 2) * (widths < REACH)
        return np.tensordot(lines[..., near], weights.astype(np.float32), 1)


@kernel
def _add_differences(
    residual: np.ndarray,
    row: np.ndarray,
    count: np.ndarray,
    position: np.ndarray,
    offset: np.ndarray,
    parent: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each block: half the mean squared difference to the voxel at `offset`, summed; and the number of pairs."""
    for voxel in range(len(residual)):
        x, y, z = position[voxel, 0] + offset[0], position[voxel, 1] + offset[1], position[voxel, 2] + offset[2]
        other = row[x, y, z] if x < row.shape[0] and y < row.shape[1] and z < row.shape[2] else -1
        if other < 0 or count[voxel] == 0 or count[other] == 0:
            continue
        total = np.float32(0)
        for k in range(residual.shape[1]):
            total += (residual[voxel, k] - residual[other, k]) ** 2
        for block in (parent[voxel], parent[other]):
            sums[0, block] += total / (4 * residual.shape[1])
            sums[1, block] += 0.5
