"""What bench-top CPMG instruments write in their tables: times in any unit, and real and imaginary parts."""

import re
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.protocol import SHORTEST_TRAIN_MS
from t2spectra.io.arrays.decay_axis import counts_up
from t2spectra.io.arrays.headings import MS_PER_UNIT
from t2spectra.io.arrays.sheet import Sheet
from t2spectra.io.request import Request

_SHORTEST_SPACING_MS, _LONGEST_SPACING_S = 0.01, 0.05
_LONGEST_TRAIN_MS = 100_000.0
_PARTS = [re.compile(rf"(?<![a-z])({words})(?![a-z])", re.I) for words in ("re|real", "im|imag|imaginary")]


def in_ms(times: np.ndarray, unit: str, request: Request, path: Path) -> tuple[np.ndarray | None, str]:
    """A table's times, and their unit: the user's, the heading's, or else the only one that makes an echo train."""
    if unit := (request.time_unit or unit).lower():
        if unit not in MS_PER_UNIT:
            raise InputError(f"The time unit is {unit!r}. Choose one of: s, ms, us.")
        return times * MS_PER_UNIT[unit], unit
    known = np.unique(times[np.isfinite(times)])
    if len(known) < 2 or counts_up(known):
        return None, ""
    spacing, length = np.ptp(known) / (len(known) - 1), known[-1]
    suits_s = (spacing < _LONGEST_SPACING_S or length < SHORTEST_TRAIN_MS) and 1000 * length <= _LONGEST_TRAIN_MS
    suits_ms = spacing >= _SHORTEST_SPACING_MS and SHORTEST_TRAIN_MS <= length <= _LONGEST_TRAIN_MS
    if suits_s != suits_ms:
        return (1000 * times, "s") if suits_s else (times, "ms")
    if request.given:
        return None, ""
    raise InputError(f"The times in {path} run to {length:g} in steps of {spacing:g}. State their --time-unit.")


def parts(sheet: Sheet, columns: list[int], request: Request) -> tuple[list[int], list[int]]:
    """The real and the imaginary columns: as named, as headed, or an unheaded pair that starts below zero."""
    real, imaginary = ([column for column in columns if part.search(sheet.headings[column])] for part in _PARTS)
    start = sheet.values[: len(sheet.values) // 10 + 1, columns]
    if named := sheet.named(request.imaginary_columns):
        real, imaginary = [column for column in columns if column not in named], named
    elif len(columns) == 2 and not (sheet.headings[columns[1]] or request.columns) and (start < 0).any():
        real, imaginary = columns[:1], columns[1:]
    elif not (real and imaginary):
        return columns, []
    if len(real) != len(imaginary):
        raise InputError(
            f"{sheet.path} has {len(real)} real and {len(imaginary)} imaginary column(s). "
            "Name them in pairs, with --columns and --imaginary-columns."
        )
    return real, imaginary


def phased(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    """Each decay along the phase of its strong echoes. Unlike a magnitude, this is signed and has no noise floor."""
    decays = np.where(np.isinf(real), np.nan, real) + 1j * np.where(np.isinf(imaginary), np.nan, imaginary)
    phase = np.angle(np.nansum(decays * np.abs(decays), axis=1, keepdims=True))
    return (decays * np.exp(-1j * phase)).real
