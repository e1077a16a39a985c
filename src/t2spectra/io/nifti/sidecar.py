"""The JSON files that BIDS and dcm2niix put beside an image."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Acquisition
from t2spectra.io.files import read_json, stem

Sidecar = Mapping[str, Any]

_SEQUENCE_NAMES = ("SequenceName", "PulseSequenceName", "InternalPulseSequenceName")
_GRADIENT_ECHO_NAME = re.compile(r"gre(?![a-z]{2})|spgr|swan|merge|ffe|flash|fl[23]d", re.IGNORECASE)
_SPIN_ECHO_NAME = re.compile(r"(?<![a-z])(se|tse|mse)(?![a-z])|fse|mese|memp|cpmg|grase|spin", re.IGNORECASE)
_LEAST_ANGLE_DEG = 50.0  # a spin-echo header gives the 90-degree pulse, or the refocusing one
_SHORTEST_REPETITION_S = 0.2  # too short to hold a train and let the tissue recover
_LATEST_FIRST_ECHO_S = 1.0
_DIMENSIONS: dict[str, Literal["2D", "3D"]] = {"2D": "2D", "3D": "3D"}
_GAUSS_PER_TESLA = 1e4
_PARTS = {
    "phase": {"P", "PHASE"},
    "real": {"R", "REAL"},
    "imaginary": {"I", "IMAGINARY"},
    "map": {"MAP", "T2MAP", "R2MAP", "T2", "R2", "ADC"},
}
_PART_NAMES = {
    "phase": r"(?:^|[_-])(?:ph|pha|phase)a?(?:$|_(?!$))",
    "real": r"^real$|[_-]reala?(?:$|_)",
    "imaginary": r"^imag(?:inary)?$|[_-]imag(?:inary)?a?(?:$|_)",
}


def read_sidecar(image: Path) -> Sidecar:
    """Empty if the image has none."""
    for ending in (".json", ".JSON"):
        path = image.with_name(stem(image) + ending)
        if path.is_file():
            sidecar = read_json(path)
            if not isinstance(sidecar, dict):
                raise InputError(f'{path} must hold named fields, such as {{"EchoTime": 0.01}}. Correct or remove it.')
            return sidecar
    return {}


def stated_times_ms(sidecar: Sidecar, name: object) -> np.ndarray:
    """The one or more times in `EchoTime`; empty if there is none, or "n/a" or 0 stands for none."""
    stated = sidecar.get("EchoTimes", sidecar.get("EchoTime"))
    try:
        seconds = np.array([] if str(stated).lower() in ("none", "n/a", "") else stated, float).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"EchoTime of {name} is {stated!r}. It must be in seconds, as numbers.") from error
    return np.round(1000 * seconds, 6) if seconds.any() else np.empty(0)


def check_seconds(times_ms: np.ndarray, name: object) -> None:
    """Refuse the times of sidecars that were written in ms."""
    if times_ms.min() >= 1000 * _LATEST_FIRST_ECHO_S:
        raise InputError(
            f"EchoTime of {name} is {times_ms.min() / 1000:g}, but that field is in seconds, not ms. "
            "Correct it, or give the times with --echo-times."
        )


def acquisition(sidecar: Sidecar, image: Path) -> Acquisition:
    field_t, repetition_s = (_positive(sidecar.get(key)) for key in ("MagneticFieldStrength", "RepetitionTime"))
    repetition_s = repetition_s or _positive(sidecar.get("RepetitionTimeExcitation"))
    vendor = sidecar.get("Manufacturer")
    return Acquisition(
        field_strength_t=field_t / _GAUSS_PER_TESLA if field_t and field_t > 100 else field_t,  # old GE scanners
        dimensions=_DIMENSIONS.get(str(sidecar.get("MRAcquisitionType")).strip().upper()),
        repetition_time_ms=repetition_s and round(1000 * repetition_s, 6),
        vendor=vendor.strip() or None if isinstance(vendor, str) else None,
        gradient_echo=_is_gradient_echo(sidecar, image),
    )


def _is_gradient_echo(sidecar: Sidecar, image: Path) -> bool:
    """RM, research mode, may be either. A gradient echo would pass for myelin, so it must show that it is none."""
    sequence = _words(sidecar.get("ScanningSequence")) | _words(sidecar.get("PulseSequenceType"))
    if sequence & {"SE", "SPIN", "GRASE", "BOTH"}:
        return False
    if sequence & {"GR", "GRE", "GRADIENT"} or stem(image).endswith("_MEGRE"):
        return True
    name = " ".join(str(sidecar.get(key) or "") for key in _SEQUENCE_NAMES)
    angle_deg, repetition_s = (_positive(sidecar.get(key)) or math.inf for key in ("FlipAngle", "RepetitionTime"))
    if _GRADIENT_ECHO_NAME.search(name) or angle_deg < _LEAST_ANGLE_DEG or repetition_s < _SHORTEST_REPETITION_S:
        return True
    return "RM" in sequence and not _SPIN_ECHO_NAME.search(name) and not stem(image).endswith("_MESE")


def image_part(sidecar: Sidecar, image: Path) -> str:
    """What the image holds: "magnitude", "phase", "real", "imaginary", or a "map" that the scanner computed."""
    kinds = _words(sidecar.get("ImageType")) | _words(sidecar.get("ComplexImageComponent"))
    if "DERIVED" not in kinds or kinds & {"M", "MAGNITUDE"}:
        kinds -= {"T2"}  # then it names the contrast
    for part, words in _PARTS.items():
        if kinds & words:
            return part
    if not kinds & {"M", "MAGNITUDE"}:
        for part, pattern in _PART_NAMES.items():
            if re.search(pattern, stem(image), re.IGNORECASE):
                return part
    return "magnitude"


def _words(value: Any) -> set[str]:
    """The codes of a DICOM field, which converters write as a list or join with one sign or another."""
    return set(re.findall(r"[A-Z0-9]+", str(value or "").upper()))


def _positive(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if 0 < number < math.inf else None
