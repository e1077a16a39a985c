"""A scan from NIfTI files: one that holds all echoes, or one for each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.repeats import is_one_train
from t2spectra.core.scan import Scan
from t2spectra.io.arrays.decay_axis import peaks_early
from t2spectra.io.files import stem
from t2spectra.io.limits import FEWEST_ECHOES
from t2spectra.io.nifti.geometry import same_place
from t2spectra.io.nifti.sidecar import Sidecar, acquisition, check_seconds, image_part, read_sidecar, stated_times_ms
from t2spectra.io.nifti.volumes import EchoStack, VolumeFile, magnitude_of
from t2spectra.io.privacy import BIDS_NAME, anonymous_name, without_details
from t2spectra.io.request import Given
from t2spectra.io.scanner.frames import group_by

ECHO_IN_NAME = re.compile(r"[-_. ]?(?:(?<![a-z])(?:e|te)|echo|eco)[-_ ]?(\d+(?:[.p]\d+)?)(?:ms)?", re.IGNORECASE)
NUMBER_IN_NAME = re.compile(r"(?<!t)\d+[.p]\d+(?=[-_ ]?ms)|\d+", re.IGNORECASE)  # only a time has decimals


def read_series(
    paths: Sequence[Path], sidecars: Sequence[Sidecar] | None = None, *, lazy: bool = False, given: Given = None
) -> Scan:
    """Read the files of one scan, in any order. Without `sidecars`, one for each, those beside them are read."""
    sidecars = [read_sidecar(path) for path in paths] if sidecars is None else sidecars
    images = list(zip(paths, sidecars, strict=True))
    parts = group_by(images, lambda image: image_part(image[1], image[0]))
    if parts.keys() == {"real", "imaginary"}:
        scan = _combined(_read_part(parts["real"], given), _read_part(parts["imaginary"], given), parts["real"][0][0])
    else:
        scan = _read_part(images, given)
    return scan if lazy else replace(scan, signal=np.asarray(scan.signal))


def _read_part(images: list[tuple[Path, Sidecar]], given: Given) -> Scan:
    files, sidecars = [VolumeFile(path) for path, _ in images], [sidecar for _, sidecar in images]
    scan = _from_one(files[0], sidecars[0], given) if len(files) == 1 else _from_several(files, sidecars, given)
    if scan.echo_times_ms is not None and not given:
        check_seconds(scan.echo_times_ms, f"the sidecar of {files[0].path}")
    geometry = files[0].geometry
    return replace(
        scan,
        affine=geometry.affine_mm,
        acquisition=acquisition(sidecars[0], files[0].path),
        layout=geometry,
    )


def _times_ms(file: VolumeFile, sidecar: Sidecar, given: Given) -> np.ndarray:
    try:
        return stated_times_ms(sidecar, f"the sidecar of {file.path}")
    except InputError:
        if given:
            return np.empty(0)
        raise


def _sources(files: list[VolumeFile], sidecar: Sidecar) -> tuple[str, ...]:
    if all(BIDS_NAME.fullmatch(file.path.name) for file in files):
        return tuple(without_details(file.path.name, sidecar) for file in files)
    number = sidecar.get("SeriesNumber")
    kind = f"NIfTI series {number}" if isinstance(number, int) else "NIfTI"
    return (anonymous_name(kind, (file.data_path for file in files)),)


def _combined(real: Scan, imaginary: Scan, name: Path) -> Scan:
    alike = real.signal.shape == imaginary.signal.shape and same_place(real.affine, imaginary.affine, real.shape)
    if not alike or not np.array_equal(np.asarray(real.echo_times_ms), np.asarray(imaginary.echo_times_ms)):
        raise InputError(
            f"The real images, such as {name}, and the imaginary ones differ in their echoes or their grid. "
            "Give both parts of each echo, or the magnitude images."
        )
    whole = isinstance(real.signal, np.ndarray) or isinstance(imaginary.signal, np.ndarray)
    return replace(
        real,
        signal=np.hypot(real.signal, imaginary.signal) if whole else magnitude_of(real.signal, imaginary.signal, name),
        sources=tuple(dict.fromkeys(real.sources + imaginary.sources)),
        notes=(*real.notes, "The magnitude was computed from the real and imaginary images."),
    )


def _from_one(file: VolumeFile, sidecar: Sidecar, given: Given) -> Scan:
    times = _times_ms(file, sidecar, given)
    sources = _sources([file], sidecar)
    one_slice = file.count == 1
    count = file.shape[2] if one_slice else file.count
    if one_slice and (count < FEWEST_ECHOES or len(times) == 1 or not peaks_early(file.read(0))):
        raise InputError(
            f"{file.path}, of shape {file.shape}, holds a single echo. Give the files of all echoes, or their folder. "
            "If its third axis is the echoes of one slice, save it with shape (x, y, 1, echoes)."
        )
    if one_slice and file.axes > 3:
        raise InputError(
            f"{file.path} has shape {(*file.shape, 1)} and decays along its third axis: the slice and echo axes look "
            "swapped. Put the echoes last."
        )
    if len(times) > 1 and len(times) != count and not given:
        swapped = " Its third axis has that length: are slices and echoes swapped?" * (len(times) == file.shape[2])
        raise InputError(
            f"{file.path} holds {count} echoes, but its sidecar lists {len(times)} echo times.{swapped} "
            "Correct the files, or give the times with --echo-times."
        )
    timed = len(times) == count
    order = np.argsort(times, kind="stable") if timed else np.arange(count)
    scan_times = times[order] if timed else None
    if one_slice:
        note = f"The file has three axes, and was read as one slice with {count} echoes."
        return Scan(file.read(0)[:, :, None, order], scan_times, sources=sources, notes=(note,))
    return Scan(EchoStack([(file, int(index)) for index in order]), scan_times, sources=sources)


def _from_several(files: list[VolumeFile], sidecars: Sequence[Sidecar], given: Given) -> Scan:
    _check_one_grid(files)
    stated = [_times_ms(file, sidecar, given) for file, sidecar in zip(files, sidecars, strict=True)]
    times = np.array([time[0] if len(time) == 1 else np.nan for time in stated])
    known = np.isfinite(times)
    timed = bool(known.all()) and is_one_train(times)
    if known.any() and not timed and not given:
        raise InputError(_fault_in_times(files, times) + " Correct that, or give the times with --echo-times.")
    order, notes = (np.argsort(times, kind="stable").tolist(), ()) if timed else _order_by_name(files, given)
    return Scan(
        EchoStack([(files[index], 0) for index in order]),
        times[order] if timed else None,
        sources=_sources([files[index] for index in order], sidecars[0]),
        notes=notes,
    )


def _check_one_grid(files: list[VolumeFile]) -> None:
    """The file to blame is the one that differs from most."""
    shape = Counter(file.shape for file in files).most_common(1)[0][0]
    affine = np.median([file.geometry.affine_mm for file in files], axis=0)
    for file in files:
        if file.count > 1:
            raise InputError(
                f"{file.path} holds {file.count} volumes. Give one file with all echoes, or one 3-D file for each."
            )
        if file.shape != shape:
            raise InputError(
                f"{file.path} has shape {file.shape}, and the other echoes {shape}. Replace it, or leave it out."
            )
        if not same_place(affine, file.geometry.affine_mm, shape):
            raise InputError(
                f"{file.path} lies at another position than the other echoes. Replace it, or leave it out."
            )


def _fault_in_times(files: list[VolumeFile], times: np.ndarray) -> str:
    if (unknown := np.flatnonzero(~np.isfinite(times))).size:
        return f"{files[unknown[0]].path} has no sidecar with one EchoTime, unlike other echoes."
    time, count = Counter(times.tolist()).most_common(1)[0]
    first, second = (files[index].path for index in np.flatnonzero(times == time)[:2])
    return f"{count} files have the same echo time, {time:g} ms, among them {first} and {second}."


def _order_by_name(files: list[VolumeFile], given: Given) -> tuple[list[int], tuple[str, ...]]:
    if (numbers := _numbering([file.path for file in files])) is None:
        return list(range(len(files))), ("No header or file name orders the echoes: they were taken as listed.",)
    order = np.argsort(np.array(numbers))
    steps = np.diff(np.array(numbers)[order])
    if given == "spacing" and steps.max() > 1.5 * steps.min():
        raise InputError(
            f"The numbers in the file names skip after {files[order[steps.argmax()]].path}, so an echo may be "
            "missing. Add it, or give each file's time with --echo-times."
        )
    return order.tolist(), ("No header orders the echoes: they were sorted by the numbers in their file names.",)


def _numbering(paths: list[Path]) -> Sequence[float] | None:
    """The numbers in these names that tell all echoes apart: those marked as echoes', or else the last that do."""
    marked = [echo_number(path) for path in paths]
    if marked.count(None) == 1 and not {0, 1} & {*marked}:  # older dcm2niix numbers every echo but the first
        marked[marked.index(None)] = 1
    from_the_end = ([_value(text) for text in reversed(NUMBER_IN_NAME.findall(stem(path)))] for path in paths)
    candidates = [[number for number in marked if number is not None], *zip(*from_the_end, strict=False)]
    return next((numbers for numbers in candidates if len(set(numbers)) == len(paths)), None)


def echo_number(path: Path) -> float | None:
    """The number that a file's name marks as its echo's."""
    found = ECHO_IN_NAME.findall(stem(path))
    return _value(found[-1]) if found else None


def _value(text: str) -> float:
    return float(text.lower().replace("p", "."))
