"""The version of each stored format, and the one gate that every reader passes."""

from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError

FORMAT_VERSIONS = {
    "model": 3,
    "checkpoint": 2,
    "set": 2,
    "fit": 2,
    "calibration": 1,
    "reproduction": 1,
    "group": 1,
    "demo": 1,
    "regions": 1,
    "study": 1,
    "plan": 1,
}


def stored_version(record: Any, kind: str, path: Path) -> int:
    """The `format_version` of a record that was read from `path`. Older ones pass, for the reader to migrate."""
    found = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(found, int):
        raise InputError(f"{path} is no {kind} that t2spectra wrote. Check the path.")
    if found > FORMAT_VERSIONS[kind]:
        raise InputError(
            f"{path} has {kind} format {found}, and this t2spectra reads up to {FORMAT_VERSIONS[kind]}. "
            "Upgrade t2spectra."
        )
    return found
