"""Removal of Gibbs ringing by local subvoxel shifts (Kellner et al., 2016)."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import scratch, subroutine, unsigned

STEPS_PER_VOXEL = 50
MOST_STEPS = 45  # each way; the shifts are those that DIPY tries
STEP_BITS = 63
MARGIN = 4  # voxels that wrap around each end of a line
REACH = 10  # voxels past the mask that are corrected too, for the blend of the two axes
RUN = 768  # voxels at once, so that they stay in the processor's first cache
ROOM = RUN + 2 * MARGIN
# A line is shifted exactly by these parts of a voxel. The quartic through them gives the other shifts, to 0.5% at the
# highest frequency and far better below it.
_NODES = (1 - np.cos(np.linspace(0, np.pi, 5))) / 2
_BLEND = (np.vander(np.linspace(0, 1, STEPS_PER_VOXEL + 1), 5) @ np.linalg.inv(np.vander(_NODES))).astype(np.float32)


def remove_ringing(image: np.ndarray, mask: np.ndarray, plane: Sequence[int] = (0, 1)) -> np.ndarray:
    """One echo, corrected in the `plane` of each slice, in and around the mask. Broken and empty voxels stay as is."""
    image, mask = (np.moveaxis(values, plane, (0, 1)) for values in (image, mask))
    usable = np.isfinite(image) & (image != 0)
    slices = np.atleast_3d(np.where(usable, image, 0)).astype(np.float32, order="F")
    broken, mask = np.atleast_3d(~np.isfinite(image), mask)
    rows, columns = mask.any(1), mask.any(0)
    for k in np.flatnonzero(rows.any(0)):
        picture, holes = slices[..., k], broken[..., k]
        # A hole left at zero would ring into its neighbours.
        if holes.any():
            picture[holes] = sum(np.roll(picture, step, axis)[holes] for step in (1, -1) for axis in (0, 1)) / 4
        corrected = _unring_plane(picture, _around(rows[:, k]), _around(columns[:, k]))
        slices[..., k] = np.abs(corrected) if picture.min() >= 0 else corrected  # magnitudes stay magnitudes
    return np.moveaxis(np.where(usable, slices.reshape(image.shape), image), (0, 1), plane)


def _around(inside: np.ndarray) -> slice:
    """All of the axis if the mask comes near its end, as the image wraps around there."""
    first, last = np.flatnonzero(inside)[[0, -1]]
    start, stop = first - REACH, last + 1 + REACH
    return slice(start, stop) if start >= 0 and stop <= len(inside) else slice(0, len(inside))


def _unring_plane(plane: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """Correct along each axis, and take from each result the frequencies that ring along that axis."""
    along_x, along_y = plane.copy(), plane.copy()
    along_x[rows, columns] = _unring_lines(plane[:, columns].T, rows).T
    along_y[rows, columns] = _unring_lines(plane[rows], columns)
    slow_x = 1 + 1e-9 + np.cos(2 * np.pi * fft.fftfreq(plane.shape[0]))[:, None]
    slow_y = 1 + 1e-9 + np.cos(2 * np.pi * fft.rfftfreq(plane.shape[1]))
    share = (slow_x / (slow_x + slow_y)).astype(np.float32)
    return np.asarray(along_x + fft.irfft2(fft.rfft2(along_y - along_x) * share, plane.shape))


def _unring_lines(lines: np.ndarray, part: slice) -> np.ndarray:
    """That `part` of each line."""
    length = lines.shape[1]
    phases = np.exp(2j * np.pi * np.outer(_NODES[1:-1], fft.rfftfreq(length))).astype(np.complex64)
    shifted = np.concatenate([lines[None], fft.irfft(fft.rfft(lines) * phases[:, None], length)])
    known = shifted.take(np.arange(part.start - MARGIN, part.stop + MARGIN) % length, axis=2)
    corrected = np.empty(known.shape[1:], np.float32)
    _resample(known.reshape(len(known), -1), _BLEND, corrected.ravel()[MARGIN:-MARGIN])
    return corrected[:, MARGIN:-MARGIN]


@kernel
def _resample(known: np.ndarray, blend: np.ndarray, corrected: np.ndarray) -> None:
    """On each side of a voxel, find the shift at which the line oscillates least there; interpolate between the two.

    `known` is (nodes but the last, voxels): all lines end to end. `corrected` lacks the margin at either end.
    """
    y, variation = scratch(ROOM, np.float32), scratch(ROOM, np.float32)
    ranks, forward, backward = variation.view(np.int32), scratch(RUN, np.int32), scratch(RUN, np.int32)
    for start in range(0, len(corrected), RUN):
        length = min(RUN, len(corrected) - start)
        for i in range(length):
            forward[i] = backward[i] = 2**31 - 1
        for shift in range(STEPS_PER_VOXEL):
            for i in range(length + 7):
                y[i] = _shifted(known, blend, shift, start + i)
            for i in range(length + 4):
                variation[i] = abs(y[i + 3] - y[i + 2]) + abs(y[i + 2] - y[i + 1]) + abs(y[i + 1] - y[i])
            if shift <= MOST_STEPS:
                _keep_least(ranks, 1, shift, forward, length)
            if -shift % STEPS_PER_VOXEL <= MOST_STEPS:  # a shift backward is a shift forward from the voxel before
                _keep_least(ranks, int(shift == 0), -shift % STEPS_PER_VOXEL, backward, length)
        for i in range(length):
            up, down = forward[i] & STEP_BITS, backward[i] & STEP_BITS
            ahead = _shifted(known, blend, up, start + i + MARGIN)
            behind = _shifted(known, blend, STEPS_PER_VOXEL - down, start + i + MARGIN - 1)
            corrected[unsigned(start + i)] = behind + (ahead - behind) * np.float32(down) / np.float32(
                max(up + down, 1)
            )


@subroutine
def _shifted(known: np.ndarray, blend: np.ndarray, shift: int, i: int) -> float:
    """The last node is the first one of the next voxel."""
    total = blend[unsigned(shift), 4] * known[0, unsigned(i + 1)]
    for node in range(4):
        total += blend[unsigned(shift), node] * known[node, unsigned(i)]
    return total


@subroutine
def _keep_least(ranks: np.ndarray, first: int, step: int, least: np.ndarray, length: int) -> None:
    """The calmer of each voxel's two sides counts. Positive floats sort as their bits do, and the last carry `step`."""
    own = ranks[first:]
    for i in range(length):
        least[i] = min(least[i], np.int32(min(own[i], own[i + 3]) & ~STEP_BITS | step))
