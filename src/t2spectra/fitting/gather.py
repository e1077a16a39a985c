"""Gathering the voxels to fit, and refusing arrays that cannot be a scan."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, in_threads
from t2spectra.core.scan import Scan
from t2spectra.core.settings import Settings
from t2spectra.core.space import as_array, on_grid
from t2spectra.fitting.unknown import Unknown, find_unknown


@dataclass(frozen=True)
class Gathered:
    mask: np.ndarray
    decays: np.ndarray  # magnitudes (voxels, echoes) of `signal[mask]`
    air: np.ndarray  # the same for some voxels outside it
    unknown: Unknown
    angles_deg: np.ndarray  # NaN where they are to be estimated

    def keep(self, echoes: list[int]) -> "Gathered":
        decays, air = (rows.take(echoes, axis=1) for rows in (self.decays, self.air))
        return replace(self, decays=decays, air=air, unknown=self.unknown.keep(echoes))

    @contextmanager
    def complete_decays(self) -> Iterator[np.ndarray]:
        """Meanwhile those that lack an echo are NaN, so that they touch no other. A copy would cost much memory."""
        rows = self.unknown.rows
        if not len(rows):
            yield self.decays
            return
        hidden, self.decays[rows] = self.decays[rows], np.nan
        try:
            yield self.decays
        finally:
            self.decays[rows] = hidden


def gather(
    scan: Scan,
    mask: ArrayLike | None,
    b1: ArrayLike | None,
    positions: Sequence[int],
    settings: Settings,
    progress: Progress,
) -> Gathered:
    mask = fit_mask(scan, mask)
    angles_deg, air = _known_angles(scan, mask, b1, settings), np.zeros_like(mask)
    if scan.is_image:
        from t2spectra.spatial.floor import air_voxels

        air = air_voxels(magnitude(scan.signal[..., 0]), mask)
    measured, decays, air_rows = _read(scan, mask, air, positions, settings, progress)
    _check_order(measured)
    unknown = find_unknown(measured, settings.threads)
    if len(unknown.rows) and isinstance(scan.signal, np.ndarray) and np.may_share_memory(decays, scan.signal):
        decays = decays.copy()  # the user's own array is never written to
    return Gathered(mask, decays, air_rows, unknown, angles_deg)


def as_scan(signal: Scan | ArrayLike, echo_times_ms: ArrayLike | None) -> Scan:
    if isinstance(signal, str | PathLike):
        raise InputError(f"{signal} is a path, and `fit` takes a scan. Read it with `t2spectra.load` first.")
    scan = signal if isinstance(signal, Scan) else Scan(as_array(signal, "The signal"))
    return scan if echo_times_ms is None else replace(scan, echo_times_ms=as_array(echo_times_ms, "echo_times_ms"))


def fit_mask(scan: Scan, mask: ArrayLike | None) -> np.ndarray:
    if mask is not None:
        chosen = on_grid(mask, scan.shape, "The mask") > 0
    elif scan.is_image:
        from t2spectra.spatial.foreground import foreground

        first = magnitude(scan.signal[..., 0])
        late = range(max(scan.echoes - 6, scan.echoes // 2), scan.echoes)
        chosen = foreground(
            first, np.stack([magnitude(scan.signal[..., echo]) for echo in late]), scan.space.slice_plane
        )
    else:
        chosen = np.ones(scan.shape, bool)
    if not chosen.any():
        raise InputError("The scan holds no signal." if mask is None else "The mask is empty: no value is above 0.")
    return np.array(chosen, order="C")


def magnitude(values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(np.abs(values) if np.iscomplexobj(values) else values, np.float32)


def _read(
    scan: Scan, mask: np.ndarray, air: np.ndarray, positions: Sequence[int], settings: Settings, progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mask's rows as measured and as they are to be fitted, and the air's; never a second copy of the image."""
    signal = scan.signal
    if isinstance(signal, np.ndarray) and signal.flags.c_contiguous and not settings.degibbs:
        parts = magnitude(signal.reshape(-1, scan.echoes) if mask.all() else signal[mask]), magnitude(signal[air])
        rows, air_rows = (part if len(positions) == scan.echoes else part.take(positions, axis=1) for part in parts)
        return rows, rows, air_rows
    inside, outside = (
        np.ravel_multi_index(np.nonzero(np.atleast_1d(part)), mask.shape or (1,), order="F") for part in (mask, air)
    )
    measured, air_rows = (np.empty((len(where), len(positions)), np.float32) for where in (inside, outside))
    decays = np.empty_like(measured) if settings.degibbs else measured

    def take(echo: tuple[int, Any]) -> int:
        column, image = echo[0], np.asfortranarray(echo[1])
        for table, where in ((measured, inside), (air_rows, outside)):
            table[:, column] = magnitude(image.ravel("F").take(where))
        if settings.degibbs:
            from t2spectra.spatial.gibbs import remove_ringing

            decays[:, column] = remove_ringing(magnitude(image), mask, scan.space.slice_plane).ravel("F").take(inside)
        return column + 1

    # Reading cannot be shared between threads, so it is left as little to do as the file allows.
    read = getattr(signal, "stored", lambda position: signal[..., position])
    for done in in_threads(take, enumerate(map(read, positions)), settings.threads):
        progress("Removing ringing" if settings.degibbs else "Reading", done, len(positions))
    if hasattr(signal, "verify"):  # a file's checksum comes after its last echo, which may not have been read
        signal.verify()
    return measured, decays, air_rows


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


def _check_order(decays: np.ndarray) -> None:
    sample = decays[:: max(len(decays) // 2000, 1)]
    sample = sample[np.isfinite(sample).all(1)]
    early, late = (part.sum(dtype=float) / part.shape[1] for part in np.array_split(sample, 2, axis=1))
    if len(sample) >= 50 and late > 1.2 * early > 0:
        raise InputError("The signal grows along its last axis. That axis must be the echoes, in order of time.")


def _known_angles(scan: Scan, mask: np.ndarray, b1: ArrayLike | None, settings: Settings) -> np.ndarray:
    """Each voxel's refocusing angle; NaN where it is to be estimated."""
    if b1 is None:
        if settings.b1_unit:
            raise InputError(
                f"b1_unit={settings.b1_unit!r} would do nothing: it needs a B1 map. Give --b1, or drop it."
            )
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
