"""Checking what a fit is given, and gathering the voxels to fit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.grid import on_grid
from t2spectra.core.parallel import Progress, chunks, in_threads
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Scan, as_array
from t2spectra.core.settings import Settings
from t2spectra.physics.dictionary import folded

ECHOES_AT_ONCE = 8  # echoes are stored one after another and fitted side by side; this many transpose well
HIGHEST_2D_DEG = 185


def as_scan(signal: Scan | ArrayLike, echo_times_ms: ArrayLike | None) -> Scan:
    if isinstance(signal, str | PathLike):
        raise InputError(f"{signal} is a path, and `fit` takes a scan. Read it with `t2spectra.load` first.")
    scan = signal if isinstance(signal, Scan) else Scan(as_array(signal, "The signal"))
    return scan if echo_times_ms is None else replace(scan, echo_times_ms=as_array(echo_times_ms, "echo_times_ms"))


def scan_protocol(scan: Scan, settings: Settings) -> tuple[Protocol, list[int]]:
    """The scan's whole protocol, and the positions of the echoes to fit."""
    if scan.acquisition.gradient_echo and not settings.spin_echo:
        raise InputError(
            "The header says that this is a gradient-echo scan, which decays with T2*, not T2. "
            "Give a multi-echo spin-echo scan or, if the header is wrong, add --spin-echo."
        )
    shape = tuple(scan.signal.shape)
    if scan.echoes < 3:
        raise InputError(
            f"The signal has shape {shape}: only {scan.echoes} echo(es) along its last axis, where 3 is the least. "
            "If the slice and echo axes are swapped, put the echoes last."
        )
    if scan.echo_times_ms is None:
        raise InputError("The echo times are unknown. Give --echo-spacing or --echo-times (echo_times_ms), in ms.")
    protocol = Protocol.from_echo_times(scan.echo_times_ms, settings.first_echo)
    if protocol.echoes != scan.echoes:
        advice = "Give one time for each echo."
        if protocol.echoes in shape:
            advice = f"Axis {shape.index(protocol.echoes) + 1} has that length: the axes look swapped. Put echoes last."
        raise InputError(f"There are {protocol.echoes} echo times, but the signal has shape {shape}. {advice}")
    if protocol.irregular_times_ms and not (settings.method == "nnls" and settings.flip_angle_deg == 180):
        raise InputError(
            f"The echo times ({', '.join(f'{t:g}' for t in protocol.echo_times_ms)} ms) are not those of an evenly "
            "spaced train. Check them; if these are separate spin echoes, use --method nnls --flip-angle 180."
        )
    return protocol, _echo_positions(settings.echoes, scan.echoes)


def _echo_positions(text: str | None, count: int) -> list[int]:
    if text is None:
        return list(range(count))
    numbers: set[int] = set()
    for part in re.split(r"[,;\s]+", re.sub(r"\s*-\s*", "-", text.strip("[]() "))):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            raise InputError(
                f"Echoes {text!r}: {part!r} is no echo or range within 1-{count}. Count them from 1, as in 1-8,10."
            )
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if len(numbers) < 3:
        raise InputError(f"Echoes {text!r} keeps {len(numbers)} echo(es). Keep at least 3; the first 20 are 1-20.")
    return [number - 1 for number in sorted(numbers)]


def fit_mask(scan: Scan, mask: ArrayLike | None) -> np.ndarray:
    if mask is not None:
        chosen = on_grid(mask, scan.shape, "The mask") > 0
    elif scan.is_image:
        from t2spectra.spatial.foreground import foreground

        first = magnitude(scan.signal[..., 0])
        late = range(max(scan.echoes - 6, scan.echoes // 2), scan.echoes)
        chosen = foreground(first, np.stack([magnitude(scan.signal[..., echo]) for echo in late]))
    else:
        chosen = np.ones(scan.shape, bool)
    if not chosen.any():
        raise InputError("The scan holds no signal." if mask is None else "The mask is empty: no value is above 0.")
    return np.array(chosen, order="C")


def magnitude(values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(np.abs(values) if np.iscomplexobj(values) else values, np.float32)


def gather(
    scan: Scan, mask: np.ndarray, positions: Sequence[int], settings: Settings, progress: Progress
) -> np.ndarray:
    """The magnitudes (voxels, echoes) inside the mask, without ever holding a second copy of the image."""
    signal = scan.signal
    if isinstance(signal, np.ndarray) and signal.flags.c_contiguous and not settings.degibbs:
        rows = magnitude(signal.reshape(-1, scan.echoes) if mask.all() else signal[mask])
        return rows if len(positions) == scan.echoes else rows.take(positions, axis=1)
    where = np.ravel_multi_index(np.nonzero(np.atleast_1d(mask)), mask.shape or (1,), order="F")
    decays = np.empty((len(where), len(positions)), np.float32)
    for part in chunks(len(positions), ECHOES_AT_ONCE):
        images: Iterable[np.ndarray] = (magnitude(signal[..., position]) for position in positions[part])
        if settings.degibbs:
            from t2spectra.spatial.gibbs import remove_ringing
            from t2spectra.spatial.lattice import slice_plane

            unring = partial(remove_ringing, mask=mask, plane=slice_plane(scan.shape, scan.voxel_size_mm))
            images = in_threads(unring, list(images), settings.threads)
        decays[:, part] = np.array([np.ravel(image, order="F")[where] for image in images]).T
        progress("Removing ringing" if settings.degibbs else "Reading", part.stop, len(positions))
    if hasattr(signal, "verify"):  # a file's checksum comes after its last echo, which may not have been read
        signal.verify()
    return decays


def check_axes(scan: Scan) -> None:
    """Refuse an image that decays along another axis than its last. Few get as far as a second echo being read."""
    if not scan.is_image:
        return

    def echo(index: int) -> np.ndarray:
        return np.nan_to_num(magnitude(scan.signal[..., index]), nan=0, posinf=0, neginf=0)

    first = echo(0)
    for axis in (first.ndim - 1, 0):
        profile = first.mean(tuple(set(range(first.ndim)) - {axis}))
        if len(profile) >= 6 and _falls(profile) and not _falls(np.array([echo(k).mean() for k in range(scan.echoes)])):
            raise InputError(
                f"The signal, of shape {tuple(scan.signal.shape)}, decays along axis {axis + 1} and not along the "
                "last: the slice and echo axes look swapped. Put the echoes last."
            )


def _falls(train: np.ndarray) -> bool:
    """Steps of two pass over the odd-even swing of stimulated echoes."""
    rises = np.maximum(train[2:] - train[:-2], 0).sum() / 2
    return bool(train.argmax() < 3 and train[-2:].mean() < 0.85 * train.max() and rises < 0.1 * np.ptp(train))


def check_order(decays: np.ndarray) -> None:
    sample = decays[:: max(len(decays) // 2000, 1)]
    sample = sample[np.isfinite(sample).all(1)]
    early, late = (part.sum(dtype=float) / part.shape[1] for part in np.array_split(sample, 2, axis=1))
    if len(sample) >= 50 and late > 1.2 * early > 0:
        raise InputError("The signal grows along its last axis. That axis must be the echoes, in order of time.")


def known_angles(scan: Scan, mask: np.ndarray, b1: ArrayLike | None, settings: Settings) -> np.ndarray:
    """Each voxel's refocusing angle; NaN where it is to be estimated."""
    if b1 is None:
        return np.full(np.count_nonzero(mask), settings.flip_angle_deg or np.nan, np.float32)
    if settings.flip_angle_deg is not None:
        raise InputError("A B1 map and a fixed flip angle were both given. Drop one of the two.")
    if settings.b1_unit is None:
        raise InputError("The B1 map's unit is not stated. Give --b1-unit: ratio, percent or degrees.")
    nominal = {"ratio": 1.0, "percent": 100.0, "degrees": settings.b1_nominal_deg}[settings.b1_unit]
    if nominal is None:
        raise InputError("A B1 map in degrees needs --b1-nominal: the angle that it shows where B1 is as intended.")
    ratio = magnitude(on_grid(b1, scan.shape, "The B1 map")[mask]) / np.float32(nominal)
    measured = ratio[np.isfinite(ratio) & (ratio > 0)]
    typical = np.median(measured) if len(measured) else 0.0
    if not 0.4 < typical < 1.6:
        raise InputError(
            f"Inside the mask the B1 map's median is {typical * nominal:.3g}, where about {nominal:g} is expected "
            f"for the unit '{settings.b1_unit}'. Check the map and --b1-unit."
        )
    ratio[~((ratio > 0.2) & (ratio < 1.8))] = np.nan  # holes, and failures of the B1 mapping
    return ratio * np.float32(settings.nominal_angle_deg)


def modelled_angles(angles_deg: np.ndarray, settings: Settings) -> tuple[np.ndarray, str | None]:
    """Angles up to 180 degrees, and a note of any that were left to be estimated.

    180 + x gives the echoes of 180 - x, but not across a 2-D slice, whose flanks then come nearer to 180.
    """
    beyond = angles_deg > (HIGHEST_2D_DEG if settings.slice_profile == "2d" else np.inf)
    note = (
        f"In {beyond.mean():.1%} of the voxels the given flip angle is over {HIGHEST_2D_DEG} degrees, which the 2-D "
        "slice profile does not model. The angle that fits best was used there."
    )
    return np.where(beyond, np.nan, folded(angles_deg)), note if beyond.any() else None
