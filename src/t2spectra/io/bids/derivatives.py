"""The derivative dataset: what each output is called there, and its sidecar."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.parallel import Progress
from t2spectra.core.result import Result
from t2spectra.io.files import read_json, write_json
from t2spectra.io.results.folder import FitFiles
from t2spectra.io.staging import check_writable, replacing

BIDS_VERSION = "1.11.0"
DESCRIPTION, GROUP_PAGE = "dataset_description.json", "group_report.html"

# The outputs that BIDS has a suffix for. The others are named after this program, and listed in .bidsignore.
_STANDARD_NAMES = {
    "mwf": "MWFmap",
    "mwf_low": "desc-low_MWFmap",
    "mwf_high": "desc-high_MWFmap",
    "geometric_mean_t2_ms": "T2map",
    "myelin_t2_ms": "desc-myelin_T2map",
    "ie_t2_ms": "desc-ie_T2map",
    "free_water_t2_ms": "desc-freewater_T2map",
    "proton_density": "S0map",
}
_IGNORED = (
    "*_t2spectra.*",
    "*_fit.json",
    "*_calibration.json",
    "*_error.txt",
    "*_report.html",
    "*_regions*.tsv",
    "/group*",
)
_UNITS = {"fraction": "%", "ms": "s", "signal units": "arbitrary"}
_README = """\
T2 distributions and myelin water maps, fitted by t2spectra to multi-echo spin-echo (MESE) scans.

Fractions are in percent and T2 maps in seconds; the JSON file beside each image gives its meaning and unit.
For each scan, *_fit.json records the inputs and settings, and *_report.html shows the quality of the fit.
"""


def check_output(output: Path, raw: Path) -> None:
    """Refuse a folder in which a fit could replace someone else's files."""
    check_writable(output)
    if os.path.lexists(output / DESCRIPTION):
        description = read_json(output / DESCRIPTION)
        makers = description.get("GeneratedBy") if isinstance(description, dict) else None
        ours = isinstance(makers, list) and any(isinstance(m, dict) and m.get("Name") == "t2spectra" for m in makers)
    else:
        ours = not any(output.glob("sub-*/**/*.nii*")) or any(output.glob("sub-*/**/*_fit.json"))
    if not ours or output == raw:
        raise InputError(
            f"{output} holds a dataset that t2spectra did not write. "
            f"Choose another folder, such as {raw / 'derivatives' / 't2spectra'}."
        )


def start_dataset(output: Path, raw: Path) -> None:
    """Write the top-level files that are missing; the user may have added to those that are there."""
    description: dict[str, Any] = {
        "Name": "t2spectra",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "t2spectra", "Version": version("t2spectra")}],
    }
    if link := _link(output, raw):
        description |= {"DatasetLinks": {"raw": link}, "SourceDatasets": [{"URL": link}]}
    texts = {DESCRIPTION: json.dumps(description, indent=2), ".bidsignore": "\n".join(_IGNORED), "README": _README}
    for name, text in texts.items():
        if not os.path.lexists(output / name):
            with replacing(output / name) as path:
                path.write_text(text.rstrip() + "\n", "utf-8")


def _link(output: Path, raw: Path) -> str | None:
    """The way to the raw dataset, unless it would name folders, which can tell of a site or a patient."""
    return Path(os.path.relpath(raw, output)).as_posix() if raw in output.parents else None


def sources(images: Iterable[Path], output: Path, raw: Path) -> list[str]:
    scheme = "bids:raw:" if _link(output, raw) else ""
    return [scheme + image.relative_to(raw).as_posix() for image in images]


@dataclass(frozen=True, kw_only=True)
class ScanFiles(FitFiles):
    """The files of one scan's fit: named after the scan, in the units of BIDS, and each image with a sidecar."""

    scan: str
    fields: dict[str, Any] = field(default_factory=dict)  # for every sidecar

    def name(self, file: str) -> str:
        return f"{self.scan}_{file.replace('/', '_')}"

    def holding(self, output: str) -> list[str]:
        ending = _STANDARD_NAMES.get(output) or f"desc-{OUTPUTS[output].stem.replace('_', '')}_t2spectra"
        return [self.name(f"{ending}.nii.gz"), self.name(f"{ending}.json")]

    def unit(self, output: str) -> str:
        """A distribution still sums to 1."""
        own = OUTPUTS[output].unit
        return own if output == "distribution" else _UNITS.get(own, own)

    def write(self, result: Result, folder: Path, outputs: Sequence[str], progress: Progress) -> None:
        super().write(result, folder, outputs, progress)
        shared = _known_of(result) | self.fields
        for output in outputs:
            about = OUTPUTS[output]
            sidecar = {"Description": f"{about.title}: {about.meaning}", "Units": self.unit(output)} | shared
            if about.axis == "t2_ms":
                sidecar["T2"] = result.t2_ms / 1000
            write_json(folder / self.holding(output)[1], sidecar)


def _known_of(result: Result) -> dict[str, Any]:
    settings, acquisition = result.settings, result.acquisition
    method = "Regularized NNLS" if settings.method == "nnls" else f"Neural network '{result.estimator['name']}'"
    known = {
        "EstimationAlgorithm": f"{method}, for a multi-component T2 distribution",
        "MyelinCutoff": settings.myelin_cutoff_ms and settings.myelin_cutoff_ms / 1000,
        "FreeWaterCutoff": settings.free_water_cutoff_ms and settings.free_water_cutoff_ms / 1000,
        "EchoTime": (result.echo_times_ms / 1000).round(9),
        "Manufacturer": acquisition.vendor,
        "MagneticFieldStrength": acquisition.field_strength_t,
        "MRAcquisitionType": acquisition.dimensions,
    }
    return {key: value for key, value in known.items() if value is not None}
