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
MNI = "MNI152NLin2009aSym"

# The outputs that BIDS has a suffix for. The others are named after this program, and listed in .bidsignore.
_STANDARD_NAMES = {
    "mwf": "MWFmap",
    "mwf_low": "desc-low_MWFmap",
    "mwf_high": "desc-high_MWFmap",
    "geometric_mean_t2_ms": "T2map",
    "proton_density": "S0map",
}
_ANATOMY_NAMES = {
    "brain_mask": "desc-brain_mask",
    "tissues": "desc-tissues_dseg",
    "tissue_shares": "desc-tissueshares_t2spectra",
    "lesion_numbers": "desc-lesions_dseg",
    "lesion_share": "label-lesion_probseg",
    "transforms/t1w_to_scan": "from-T1w_to-MESE_mode-image_xfm",
    "transforms/scan_to_mni": f"from-MESE_to-{MNI}_mode-image_xfm",
    "transforms/mni_to_scan": f"from-{MNI}_to-MESE_mode-image_xfm",
}
_IGNORED = (
    "*_t2spectra.*",
    "*_xfm.*",
    "*_fit.json",
    "*_calibration.json",
    "*_error.txt",
    "*_report.html",
    "*_regions.tsv",
    "*_regions_spectra.tsv",
    "*_regions_decays.tsv",
    "*_peaks.tsv",
    "/group*",
)
_METHODS = {"nnls": "Regularized NNLS", "pools": "Two-pool posterior"}
_CUTOFFS = {"ie": "FreeWaterCutoff"}  # each other is named after the window that it ends
_UNITS = {"fraction": "%", "ms": "s", "signal units": "arbitrary"}
_README = """\
T2 distributions and the maps that follow from them, fitted by t2spectra to multi-echo spin-echo (MESE) scans.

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
    """Write the top-level files, and the lines of `.bidsignore`, that are missing; the user may have added to them."""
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
    ignored = (output / ".bidsignore").read_bytes().splitlines()
    if missing := [line for line in map(str.encode, _IGNORED) if line not in ignored]:
        with replacing(output / ".bidsignore") as path:
            path.write_bytes(b"\n".join([*ignored, *missing, b""]))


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
        stem, dot, extension = file.partition(".")
        folder, _, last = stem.rpartition("/")
        if folder == "mni":
            stem = f"space-{MNI}_{map_ending(next(name for name in OUTPUTS if OUTPUTS[name].stem == last))}"
        elif folder == "regions":
            stem = f"desc-{last}regions_t2spectra"
        return f"{self.scan}_{_ANATOMY_NAMES.get(stem, stem).replace('/', '_')}{dot}{extension}"

    def holding(self, output: str) -> list[str]:
        return [self.name(f"{map_ending(output)}.{extension}") for extension in ("nii.gz", "json")] + [
            self.name(file) for file in super().holding(output)[1:]
        ]

    def unit(self, output: str) -> str:
        """A distribution still sums to 1."""
        own = OUTPUTS[output].unit
        return own if output == "distribution" else _UNITS.get(own, own)

    def write(self, result: Result, folder: Path, outputs: Sequence[str], progress: Progress) -> None:
        super().write(result, folder, outputs, progress)
        for output in outputs:
            write_json(folder / self.holding(output)[1], self.sidecar(result, output))

    def sidecar(self, result: Result, output: str) -> dict[str, Any]:
        about = OUTPUTS[output]
        own = {"Description": f"{about.title}: {about.meaning}", "Units": self.unit(output)}
        return own | _known_of(result) | self.fields | ({"T2": result.t2_ms / 1000} if about.axis == "t2_ms" else {})


def map_ending(output: str) -> str:
    words = OUTPUTS[output].stem.split("_")
    if OUTPUTS[output].unit == "ms" and output not in _STANDARD_NAMES:
        return f"desc-{''.join(word for word in words if word != 't2')}_T2map"
    return _STANDARD_NAMES.get(output) or f"desc-{''.join(words)}_t2spectra"


def _known_of(result: Result) -> dict[str, Any]:
    settings, acquisition = result.settings, result.acquisition
    method = _METHODS.get(settings.method) or f"Neural network '{result.estimator['name']}'"
    windows = zip(result.tissue.windows, result.plan.cutoffs_ms, strict=False)
    known = {
        "EstimationAlgorithm": f"{method}, for a multi-component T2 distribution",
        "Tissue": result.tissue.name,
        **{_CUTOFFS.get(one.name) or f"{one.name.title().replace('_', '')}Cutoff": ms / 1000 for one, ms in windows},
        "EchoTime": (result.echo_times_ms / 1000).round(9),
        "Manufacturer": acquisition.vendor,
        "MagneticFieldStrength": acquisition.field_strength_t,
        "MRAcquisitionType": acquisition.dimensions,
    }
    return {key: value for key, value in known.items() if value is not None}
