"""The voxels of a mask as rows of a table, at one scale of an image pyramid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import add_scaled, scratch, store, unsigned, vectors_of
from t2spectra.core.parallel import thinning
from t2spectra.core.space import slice_plane

COMPONENTS = 12  # of a decay, held as one vector; shorter trains are padded with zeros
no_components, load_components = vectors_of(np.float32, COMPONENTS)
SAMPLE = 20_000  # pairs, which give a median to 1%
ROWS_AT_ONCE = 2**15  # for each job of a thread
THICK = 2.0  # voxels this many times longer along an axis have no near neighbours along it


@dataclass(frozen=True, eq=False)
class Lattice:
    row: np.ndarray  # (x, y, z) int32: each voxel's row, in C order; -1 outside the mask
    count: np.ndarray  # for each row, how many of the scan's voxels it averages; 0 for a broken voxel
    voxel_size: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, count: np.ndarray, voxel_size: np.ndarray) -> "Lattice":
        row = np.full(np.atleast_3d(mask).shape, -1, np.int32)
        row[np.atleast_3d(mask)] = np.arange(len(count))
        return cls(row, count.astype(np.float32), voxel_size)

    @cached_property
    def position(self) -> np.ndarray:
        """(rows, 3)"""
        return np.argwhere(self.row >= 0).astype(np.int32, order="C")

    @cached_property
    def plane(self) -> list[int]:
        return slice_plane(self.row.shape, self.voxel_size)

    @cached_property
    def near(self) -> np.ndarray:
        """For each axis, whether it has neighbours worth using."""
        is_fine = self.voxel_size < THICK * self.voxel_size[self.plane].min()
        return (is_fine | np.isin(range(3), self.plane)) & (np.array(self.row.shape) > 1)

    def pairs(self, axis: int, distance: int) -> tuple[np.ndarray, np.ndarray]:
        """An even sample of rows, and the rows that lie `distance` further along `axis`; neither is broken."""
        rows = np.r_[thinning(len(self.count), SAMPLE)]
        shifted = self.position[rows] + distance * np.eye(3, dtype=int)[axis]
        others = np.where((shifted < self.row.shape).all(1), self.row[*(shifted % self.row.shape).T], -1)
        paired = (others >= 0) & (self.count[rows] > 0) & (self.count[others] > 0)
        return rows[paired], others[paired]

    def coarser(self, factors: np.ndarray) -> tuple["Lattice", np.ndarray]:
        """The lattice of blocks of this size, and the block of each row."""
        shape = -(-np.array(self.row.shape) // factors)
        x, y, z = (np.arange(self.row.shape[axis]) // factors[axis] for axis in range(3))
        cell = np.add.outer(np.int32(np.add.outer(x * shape[1], y) * shape[2]), np.int32(z))[self.row >= 0]
        occupied = np.bincount(cell, minlength=shape.prod()) > 0
        parent = (np.cumsum(occupied) - 1)[cell]
        count = np.bincount(parent, self.count)
        return Lattice.of(occupied.reshape(shape), count, self.voxel_size * factors), parent

    def block_means(self, values: np.ndarray, parent: np.ndarray, blocks: "Lattice") -> np.ndarray:
        sums = np.zeros((len(blocks.count), values.shape[1]), np.float32)
        _add_to_blocks(values, self.count, parent, sums)
        return sums / np.maximum(blocks.count, 1)[:, None]

    def add_interpolated(self, values: np.ndarray, blocks: "Lattice", factors: np.ndarray, onto: np.ndarray) -> None:
        """Add the `values` of blocks one or two voxels wide onto this lattice's rows; outside blocks do not count.

        Both have the components and one more column.
        """
        _add_interpolated(values, blocks.row, blocks.count, self.position, factors - 1, onto)


@kernel
def _add_to_blocks(values: np.ndarray, count: np.ndarray, parent: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(values)):
        if count[row] > 0:
            for k in range(values.shape[1]):
                sums[parent[row], k] += count[row] * values[row, k]


@kernel
def _add_interpolated(
    values: np.ndarray, row: np.ndarray, count: np.ndarray, position: np.ndarray, halved: np.ndarray, onto: np.ndarray
) -> None:
    blocks, weights = scratch(8, np.int32), scratch(8, np.float32)
    for voxel in range(len(onto)):
        x, y, z = position[voxel, 0], position[voxel, 1], position[voxel, 2]
        found, total = 0, np.float32(1e-30)
        # A voxel's own block, and along each halved axis the block on its side, at a third of the weight.
        for i in range(halved[0] + 1):
            for j in range(halved[1] + 1):
                for k in range(halved[2] + 1):
                    u = (x >> halved[0]) + i * (2 * (x & 1) - 1)
                    v = (y >> halved[1]) + j * (2 * (y & 1) - 1)
                    w = (z >> halved[2]) + k * (2 * (z & 1) - 1)
                    if 0 <= u < row.shape[0] and 0 <= v < row.shape[1] and 0 <= w < row.shape[2] and row[u, v, w] >= 0:
                        blocks[found] = row[u, v, w]
                        weights[found] = count[row[u, v, w]] * ((3 - 2 * i) * (3 - 2 * j) * (3 - 2 * k))
                        total += weights[found]
                        found += 1
        components, last = load_components(onto, (voxel, 0)), onto[voxel, COMPONENTS]
        for n in range(found):
            block, share = unsigned(blocks[n]), weights[n] / total
            components = add_scaled(components, share, load_components(values, (block, 0)))
            last += share * values[block, COMPONENTS]
        store(onto, (voxel, 0), components)
        onto[voxel, COMPONENTS] = last
