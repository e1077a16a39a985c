"""A calibration's file."""

from pathlib import Path

import msgspec

from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.paths import expanded
from t2spectra.core.versions import FORMAT_VERSIONS, stored_version
from t2spectra.io.files import read_json, reading, write_json

CALIBRATION = "calibration.json"


def as_record(calibration: Calibration) -> dict[str, object]:
    about = {"format_version": FORMAT_VERSIONS["calibration"], "first_echo_gain": calibration.first_echo_gain}
    return about | dict(msgspec.to_builtins(calibration, str_keys=True))


def from_record(record: object, path: Path) -> Calibration:
    if not (isinstance(record, dict) and "first_echo_gain" in record):
        raise InputError(f"{path} is no calibration. Give a fit's {CALIBRATION}, or a file from `t2spectra calibrate`.")
    stored_version(record, "calibration", path)
    with reading(path, "a calibration"):
        found = msgspec.convert(record, Calibration, str_keys=True)
    if found.first_echo_gain != record["first_echo_gain"]:
        raise InputError(f"{path} gives two gains for the first echo. Make `first_echo_gain` and `echo_gains` agree.")
    return found


def write_calibration(calibration: Calibration, path: Path) -> None:
    write_json(path, as_record(calibration))


def read_calibration(path: str | Path) -> Calibration:
    path = expanded(Path(path))
    return from_record(read_json(path), path)
