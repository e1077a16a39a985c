"""The calibrations that a study's scans share, as the output folder keeps them.

A file says nothing of which scanner it is for, not even a checksum, which could be matched by guessing. It names the
scans that it came from, and their sidecars in the raw dataset tell.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from t2spectra.core.calibration import Calibration
from t2spectra.io.bids.dataset import MeseScan, read_merged
from t2spectra.io.files import read_json, reading, write_json
from t2spectra.io.nifti.sidecar import acquisition, stated_times_ms
from t2spectra.io.results.calibration import as_record, from_record
from t2spectra.io.staging import replacing

FOLDER = "group_calibrations"
_OF_SCANNER = (
    *("ManufacturersModelName", "DeviceSerialNumber", "StationName", "InstitutionName", "SoftwareVersions"),
    *("SequenceName", "PulseSequenceDetails", "FlipAngle"),
)


@dataclass(frozen=True)
class Setup:
    """A scanner and a protocol, by a scan's name and sidecars."""

    protocol: dict[str, Any]  # what the outputs tell anyway
    private: dict[str, str]  # never stored

    @classmethod
    def of(cls, scan: MeseScan, given_ms: Iterable[float] | None = None) -> "Setup":
        """`given_ms` are the echo times, where they are not those of the sidecars."""
        sidecars = {image: read_merged(paths) for image, paths in scan.echoes().items()}
        stated_ms = (time for image, own in sidecars.items() for time in stated_times_ms(own, image))
        times_ms = sorted(set(stated_ms if given_ms is None else given_ms))
        image, first = next(iter(sidecars.items()))
        acquired = acquisition(first, image)
        protocol = {
            "acq": scan.entities.get("acq"),
            "rec": scan.entities.get("rec"),
            "vendor": acquired.vendor and acquired.vendor.lower(),
            "field_strength_t": acquired.field_strength_t and round(acquired.field_strength_t, 1),
            "dimensions": acquired.dimensions,
            "first_and_last_echo_ms": [float(f"{time:.3g}") for time in times_ms[:1] + times_ms[-1:]],
            "echo_spacing_ms": min((float(f"{b - a:.3g}") for a, b in pairwise(times_ms)), default=None),
        }
        stated = {key: str(first.get(key) or "").strip().lower().removesuffix(".0") for key in _OF_SCANNER}
        private = {key: text for key, text in stated.items() if text not in ("", "n/a")}
        return cls(protocol | {"told_apart_by": list(private)}, private)


@dataclass(frozen=True)
class Shared:
    name: str  # a checksum of the rest
    calibration: Calibration
    protocol: dict[str, Any]
    options: dict[str, Any]  # of the run, as far as they bear on it
    sources: list[str]  # the names of the scans that it came from


def stored(output: Path, name: str = "[0-9a-f]" * 8) -> list[Shared]:
    """All, or the one of that name."""
    return [_read(path) for path in sorted((output / FOLDER).glob(f"{name}.json"))]


def store(output: Path, calibration: Calibration, setup: Setup, options: dict[str, Any], sources: list[str]) -> Shared:
    """Gives it as it is read back, so that every run uses the same numbers."""
    record = as_record(calibration) | {"study": {"protocol": setup.protocol, "options": options, "sources": sources}}
    target = output / FOLDER / f"{digest(record)}.json"
    with replacing(target) as path:
        write_json(path, record)
    return _read(target)


def digest(record: Any) -> str:
    text = json.dumps(record, sort_keys=True, default=lambda value: value.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _read(path: Path) -> Shared:
    record = read_json(path)
    with reading(path, "a study's calibration"):
        return Shared(path.stem, from_record(record, path), **record["study"])
