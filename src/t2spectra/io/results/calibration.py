"""A calibration's file."""

from pathlib import Path

import msgspec

from t2spectra.core.calibration import Calibration
from t2spectra.core.paths import expanded
from t2spectra.core.versions import FORMAT_VERSIONS, stored_version
from t2spectra.io.files import read_json, reading, write_json

CALIBRATION = "calibration.json"


def as_record(calibration: Calibration) -> dict[str, object]:
    about = {"format_version": FORMAT_VERSIONS["calibration"], "first_echo_gain": calibration.first_echo_gain}
    return about | dict(msgspec.to_builtins(calibration, str_keys=True))


def from_record(record: object, path: Path) -> Calibration:
    stored_version(record, "calibration", path)
    with reading(path, "a calibration"):
        return msgspec.convert(record, Calibration, str_keys=True)


def write_calibration(calibration: Calibration, path: Path) -> None:
    write_json(path, as_record(calibration))


def read_calibration(path: str | Path) -> Calibration:
    path = expanded(Path(path))
    return from_record(read_json(path), path)
