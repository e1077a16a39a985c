"""A finished scan, as the group level reads it."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.io.bids.dataset import MeseScan
from t2spectra.io.bids.records import ScanOutputs
from t2spectra.io.destination import Record
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.io.results.folder import SCALES
from t2spectra.workflows.anatomy.request import MNI_MAPS

Row = dict[str, Any]


@dataclass(frozen=True)
class Finished:
    scan: MeseScan
    outputs: ScanOutputs
    identity: Row  # its participant, session and name
    record: Record  # the parts that the group level uses: a study has many
    units: dict[str, str]  # of its main maps' files; the first leads
    files: set[str]

    @classmethod
    def of(cls, scan: MeseScan, outputs: ScanOutputs, identity: Row, record: Record) -> "Finished":
        main = [*record.get("tissue", {}).get("leads", ()), *MNI_MAPS]
        units = {name: record["outputs"][name]["unit"] for name in main if name in record.get("outputs", ())}
        used = {key: record.get(key) for key in ("calibration", "affine", "settings")} | {
            "bids": record["bids"] | {"inputs": None}
        }
        return cls(scan, outputs, identity, used, units, set(record["files"]))

    @property
    def row(self) -> Row:
        return dict(self.record["bids"]["row"])

    def path(self, name: str) -> Path | None:
        """Of a file that the fit wrote, by its name in a fit's own folder."""
        path = self.outputs.path(name)
        return path if path.name in self.files else None

    def map(self, name: str) -> np.ndarray:
        """In fractions or milliseconds."""
        values = VolumeFile(self.outputs.map_path(name)).read(0)
        return values if self.units[name] == OUTPUTS[name].unit else values / np.float32(SCALES[self.units[name]])

    def regions(self) -> Iterator[dict[str, str]]:
        """As the text that they are."""
        if path := self.path("regions.tsv"):
            with path.open(encoding="utf-8", newline="") as stream:
                yield from csv.DictReader(stream, delimiter="\t")
