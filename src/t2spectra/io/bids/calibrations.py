"""The calibrations that a study's scans share, as the output folder keeps them.

A file says nothing of which scanner it is for, not even a checksum, which could be matched by guessing. It names the
scans that it came from, and their sidecars in the raw dataset tell.
"""

import hashlib
import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.io.bids.dataset import Dataset, MeseScan, read_merged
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
    def of(cls, scan: MeseScan) -> "Setup":
        sidecars = {image: read_merged(paths) for image, paths in scan.echoes().items()}
        times_ms = sorted({time for image, own in sidecars.items() for time in stated_times_ms(own, image).tolist()})
        image, first = next(iter(sidecars.items()))
        acquired = acquisition(first, image)
        protocol = {
            "acq": scan.entities.get("acq"),
            "rec": scan.entities.get("rec"),
            "vendor": acquired.vendor and acquired.vendor.lower(),
            "field_strength_t": acquired.field_strength_t and round(acquired.field_strength_t, 1),
            "dimensions": acquired.dimensions,
            "first_and_last_echo_ms": [round(time, 1) for time in times_ms[:1] + times_ms[-1:]],
            "echo_spacing_ms": min((round(b - a, 1) for a, b in pairwise(times_ms)), default=None),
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

    def is_for(self, setup: Setup, options: dict[str, Any], raw: Dataset) -> bool:
        """Most of its scans that are still there must be of that scanner, as one's sidecar may have been corrected."""
        if (self.protocol, self.options) != (setup.protocol, options):
            return False
        if not setup.private:
            return True
        participants = {name.partition("_")[0] for name in self.sources}
        scans = [scan for participant in participants for scan in raw.scans(participant) if scan.name in self.sources]
        votes = [own.private == setup.private for scan in scans if (own := setup_of(scan))]
        return 2 * sum(votes) > len(votes)


def setup_of(scan: MeseScan) -> Setup | None:
    """None for a damaged scan, which fails when its own turn comes."""
    try:
        return Setup.of(scan)
    except (InputError, OSError):
        return None


def stored(output: Path) -> list[Shared]:
    return [_read(path) for path in sorted((output / FOLDER).glob("[0-9a-f]" * 8 + ".json"))]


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
