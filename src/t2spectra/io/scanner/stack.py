"""The frames of one series, stacked by slice and echo into a scan."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.repeats import is_one_train
from t2spectra.core.scan import Scan
from t2spectra.io.limits import check_size
from t2spectra.io.nifti.volumes import EchoStack, magnitude_of
from t2spectra.io.privacy import anonymous_name
from t2spectra.io.scanner.frames import Frame, choose_series, group_by

SAME_PLACE_MM = 0.1  # headers round positions


@dataclass(frozen=True, eq=False)
class _Volumes:
    """What `EchoStack` reads from."""

    path: str
    shape: tuple[int, ...]
    echoes: list[list[Frame]]
    dtype = np.dtype(np.float32)

    def read(self, index: int) -> np.ndarray:
        return _read(self.echoes[index])

    def verify(self) -> None:
        """Frames have no checksum."""


def stack_frames(frames: list[Frame], wanted: str | None, file_format: str) -> Scan:
    """Columns run along the first axis and rows, from the bottom up, along the second: the grid of dcm2niix."""
    series, notes = choose_series(frames, wanted)
    name = f"{file_format} series {series.label}"
    echoes = _by_echo_and_slice(series.frames, name)
    imaginary = _by_echo_and_slice(series.imaginary, name) if series.imaginary else None
    first = echoes[0][0]
    shape = (*first.shape, len(echoes[0]), len(echoes))
    check_size(shape, name)
    if imaginary and _places(imaginary) != _places(echoes):
        raise InputError(f"The real and imaginary images of {name} do not pair up. Export its magnitude images.")
    affine = _affine(echoes[0], name)

    numbers = {frames[0].echo_number for frames in echoes}
    if min(numbers) > 0 and (absent := max(numbers) - len(numbers)):
        notes.append(f"The echoes of {name} are numbered up to {max(numbers)}, but {absent} of them have no image.")

    def stacked(part: list[list[Frame]]) -> EchoStack:
        volumes = _Volumes(name, shape[:3], part)
        return EchoStack([(volumes, echo) for echo in range(len(part))])

    signal = magnitude_of(stacked(echoes), stacked(imaginary), name) if imaginary else stacked(echoes)
    times = [frames[0].echo_time_ms for frames in echoes]
    return Scan(
        signal,
        np.array(times) if all(times) else None,
        affine,
        first.acquisition,
        sources=(anonymous_name(name, (frame.source.path for echo in echoes + (imaginary or []) for frame in echo)),),
        notes=tuple(notes),
    )


def _places(echoes: list[list[Frame]]) -> list[list[tuple[float, ...]]]:
    return [[frame.place for frame in slices] for slices in echoes]


def _read(frames: list[Frame]) -> np.ndarray:
    volume = np.empty((*frames[0].shape, len(frames)), np.float32, order="F")
    for slices in group_by(range(len(frames)), lambda n: id(frames[n].source)).values():
        stored = frames[slices[0]].source.read([frames[n].index for n in slices])
        for n, pixels in zip(slices, stored, strict=True):
            volume[..., n] = pixels[::-1].T * frames[n].slope + frames[n].intercept
    return volume


def _normal(frame: Frame) -> np.ndarray:
    normal = np.cross(frame.steps[:3], frame.steps[3:])
    return normal / np.linalg.norm(normal)


def _by_echo_and_slice(frames: list[Frame], name: str) -> list[list[Frame]]:
    """A list of slices for each echo, all on one grid."""
    usual = _usual_plane(frames, name)
    origins = np.array([frame.origin for frame in frames])
    heights = origins @ _normal(usual)
    upward = np.argsort(heights, kind="stable")
    slices = np.split(upward, np.flatnonzero(np.diff(heights[upward]) > SAME_PLACE_MM) + 1)
    stacks = _numbered([sorted((frames[n] for n in members), key=_rank) for members in slices], name)
    echoes = {frame.echo for stack in stacks for frame in stack}

    for members in slices:
        shifts = np.linalg.norm(origins[members] - np.median(origins[members], axis=0), axis=1)
        if shifts.max() > 2 * SAME_PLACE_MM:
            raise _misplaced(frames[members[shifts.argmax()]], name)
    for stack in sorted(stacks, key=len):
        counts = Counter(frame.echo for frame in stack)
        if repeated := [frame for frame in stack if counts[frame.echo] > 1]:
            raise InputError(
                f"{_describe(repeated[0])} and {_describe(repeated[1])} are the same slice and echo of {name}, and "
                "their headers do not say which run each is from. Put each run in a folder of its own."
            )
        if 2 * len(counts) < len(echoes) and len(stack) == 1:
            raise _misplaced(stack[0], name)
        if absent := sorted(echoes - counts.keys()):
            raise InputError(
                f"In {name}, the slice of {stack[0].source.name} has no image at {absent[0][0]:g} ms: it has "
                f"{len(counts)} of the {len(echoes)} echoes. A file is missing or damaged; export the series again."
            )
    return [list(echo) for echo in zip(*stacks, strict=True)]


def _rank(frame: Frame) -> tuple[object, ...]:
    return frame.echo, frame.run, frame.order


def _numbered(stacks: list[list[Frame]], name: str) -> list[list[Frame]]:
    """Number the echoes where the headers do not: all state one time, or each slice has the same one twice."""
    trains = {tuple(frame.echo for frame in stack) for stack in stacks}
    if len({echo for train in trains for echo in train}) == 1:
        if any(len(set(map(_rank, stack))) < len(stack) for stack in stacks):
            raise InputError(
                f"The images of {name} have the same echo time, echo number and instance number, so nothing gives "
                "their order. Export the series again, with its private elements."
            )
    elif len(trains) > 1 or not _has_true_repeats(*trains):
        return stacks
    return [[replace(frame, echo_number=n) for n, frame in enumerate(stack, 1)] for stack in stacks]


def _has_true_repeats(train: tuple[tuple[float, int], ...]) -> bool:
    return len(set(train)) < len(train) and is_one_train([time for time, _ in train])


def _usual_plane(frames: list[Frame], name: str) -> Frame:
    """A frame with the size and orientation that all must share."""
    usual = max(group_by(frames, lambda frame: frame.plane).values(), key=len)[0]
    if not np.cross(usual.steps[:3], usual.steps[3:]).any():
        raise InputError(f"{_describe(usual)} has no valid orientation or pixel size. Export the series again.")
    turned = np.abs(np.array([frame.steps for frame in frames]) - usual.steps).max(axis=1) * max(usual.shape)
    for frame, corner_shift in zip(frames, turned, strict=True):
        if frame.shape != usual.shape:
            raise InputError(
                f"{_describe(frame)} has {frame.shape[0]} x {frame.shape[1]} pixels, and the rest of {name} "
                f"{usual.shape[0]} x {usual.shape[1]}. Export the series again."
            )
        if corner_shift > 2 * SAME_PLACE_MM:
            raise _misplaced(frame, name)
    return usual


def _affine(slices: list[Frame], name: str) -> np.ndarray:
    first = slices[0]
    origins = np.array([frame.origin for frame in slices])
    step = (origins[-1] - origins[0]) / (len(slices) - 1) if len(slices) > 1 else _normal(first) * first.thickness_mm
    drift = np.linalg.norm(origins - origins[0] - np.outer(range(len(slices)), step), axis=1)
    if drift.max() > SAME_PLACE_MM + 0.02 * np.linalg.norm(step):
        gaps = np.linalg.norm(np.diff(origins, axis=0), axis=1)
        raise InputError(
            f"The slices of {name} are {gaps.min():.3g} to {gaps.max():.3g} mm apart, which no single grid can hold; "
            f"the widest gap follows {slices[gaps.argmax()].source.name}. If a slice is missing, export the series "
            "again; otherwise fit each evenly spaced group of files on its own."
        )
    across, down = np.reshape(first.steps, (2, 3))
    affine = np.eye(4)
    affine[:3] = np.column_stack([across, -down, step, origins[0] + down * (first.shape[1] - 1)])
    return affine


def _describe(frame: Frame) -> str:
    return f"{frame.source.name} (image {frame.order}, at {frame.echo[0]:g} ms)"


def _misplaced(frame: Frame, name: str) -> InputError:
    return InputError(
        f"{_describe(frame)} has another position, orientation or pixel size than the other echoes of {name}. "
        "Remove it if it does not belong to the scan, or export the series again."
    )
