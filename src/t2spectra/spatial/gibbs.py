"""Removal of Gibbs ringing by local subvoxel shifts (Kellner et al., 2016)."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from t2spectra.core.compiled import kernel
from t2spectra.core.parallel import chunks

STEPS_PER_VOXEL = 50
MOST_STEPS = 45  # each way; the shifts are those that DIPY tries
LINES_AT_ONCE = 16  # so that their shifted copies stay in the processor's cache


def remove_ringing(image: np.ndarray, mask: np.ndarray, plane: Sequence[int] = (0, 1)) -> np.ndarray:
    """One echo, corrected in the `plane` of each slice that the mask meets. Broken and empty voxels stay unchanged."""
    image, mask = (np.moveaxis(values, plane, (0, 1)) for values in (image, mask))
    usable = np.isfinite(image) & (image != 0)
    slices = np.atleast_3d(np.where(usable, image, 0)).astype(np.float32)
    broken = np.atleast_3d(~np.isfinite(image))
    for k in np.flatnonzero(np.atleast_3d(mask).any((0, 1))):
        picture, holes = slices[..., k], broken[..., k]
        # A hole left at zero would ring into its neighbours.
        picture[holes] = sum(np.roll(picture, step, axis)[holes] for step in (1, -1) for axis in (0, 1)) / 4
        corrected = _unring_plane(picture)
        slices[..., k] = np.abs(corrected) if picture.min() >= 0 else corrected  # magnitudes stay magnitudes
    return np.moveaxis(np.where(usable, slices.reshape(image.shape), image), (0, 1), plane)


def _unring_plane(plane: np.ndarray) -> np.ndarray:
    """Correct along each axis, and take from each result the frequencies that ring along that axis."""
    along_x, along_y = _unring_lines(plane.T).T, _unring_lines(plane)
    slow_x = 1 + 1e-9 + np.cos(2 * np.pi * fft.fftfreq(plane.shape[0]))[:, None]
    slow_y = 1 + 1e-9 + np.cos(2 * np.pi * fft.rfftfreq(plane.shape[1]))
    return np.asarray(along_x + fft.irfft2(fft.rfft2(along_y - along_x) * slow_x / (slow_x + slow_y), plane.shape))


def _unring_lines(lines: np.ndarray) -> np.ndarray:
    length = lines.shape[1]
    shifts = np.arange(STEPS_PER_VOXEL) / STEPS_PER_VOXEL
    phases = np.exp(2j * np.pi * np.outer(shifts, fft.rfftfreq(length))).astype(np.complex64)
    spectra, corrected = fft.rfft(lines), np.empty(lines.shape, np.float32)
    for rows in chunks(len(lines), LINES_AT_ONCE):
        shifted = fft.irfft(spectra[rows, None] * phases, length)
        _resample(np.pad(shifted, [(0, 0), (0, 0), (4, 3)], "wrap"), corrected[rows])
    return corrected


@kernel
def _resample(shifted: np.ndarray, corrected: np.ndarray) -> None:
    """On each side of a voxel, find the shift at which the line oscillates least there; interpolate between the two.

    `shifted` is (lines, forward shifts, voxels), with four more voxels before each line and three after.
    """
    length = corrected.shape[1]
    least, chosen = np.empty(length, np.float32), np.zeros((2, length), np.int32)
    for line in range(len(corrected)):
        for side in range(2):
            least.fill(np.inf)
            steps = chosen[side]
            steps.fill(0)
            for step in range(MOST_STEPS + 1):
                # A shift backward is a shift forward from the voxel before.
                voxels, shift = divmod(-step if side else step, STEPS_PER_VOXEL)
                y = shifted[line, shift, 1 + voxels :]
                for i in range(length):
                    before = abs(y[i + 3] - y[i + 2]) + abs(y[i + 2] - y[i + 1]) + abs(y[i + 1] - y[i])
                    after = abs(y[i + 3] - y[i + 4]) + abs(y[i + 4] - y[i + 5]) + abs(y[i + 5] - y[i + 6])
                    variation, so_far = before if before < after else after, least[i]
                    # No branch, which would stop the loop from being vectorised. Steps only grow.
                    steps[i] = max(steps[i], np.int32(step) * (variation < so_far))
                    least[i] = variation if variation < so_far else so_far
        for i in range(length):
            forward, backward = chosen[0, i], chosen[1, i]
            ahead = shifted[line, forward, i + 4]
            behind = shifted[line, -backward, i + 4 - (backward > 0)]
            corrected[line, i] = behind + (ahead - behind) * backward / max(forward + backward, 1)
