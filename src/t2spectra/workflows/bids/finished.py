"""A study's scans as the group level finds them: finished, or why not."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.io.bids.companions import TITLES, kind_of
from t2spectra.io.bids.dataset import MeseScan
from t2spectra.io.bids.records import ScanOutputs, unchanged
from t2spectra.io.destination import Record
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.io.results.folder import unit_scale
from t2spectra.workflows.anatomy.request import MNI_MAPS
from t2spectra.workflows.bids.inputs import scan_files

Row = dict[str, Any]
IDENTITY = ("participant_id", "session_id", "scan")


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
        used = {key: record.get(key) for key in ("calibration", "affine", "settings")}
        used["bids"] = record["bids"] | {"inputs": None}
        return cls(scan, outputs, identity, used, units, set(record["files"]))

    @property
    def row(self) -> Row:
        return dict(self.record["bids"]["row"])

    @property
    def recipe(self) -> Row:
        return dict(self.record["bids"]["recipe"])

    def path(self, name: str) -> Path | None:
        """Of a file that the fit wrote, by its name in a fit's own folder."""
        path = self.outputs.path(name)
        return path if path.name in self.files else None

    def map(self, name: str) -> np.ndarray:
        """In fractions or milliseconds."""
        return VolumeFile(self.outputs.map_path(name)).read(0) / np.float32(unit_scale(name, self.units[name]))

    def regions(self) -> Iterator[dict[str, str]]:
        """As the text that they are."""
        if path := self.path("regions.tsv"):
            with path.open(encoding="utf-8", newline="") as stream:
                yield from csv.DictReader(stream, delimiter="\t")

    def can_be_checked(self, roots: list[Path]) -> bool:
        """Whether each image that went with the scan is still under one of `roots`."""
        return all(_copies(names, roots) for names in self.record["bids"]["companions"].values())


def look_up(scan: MeseScan, output: Path, roots: list[Path]) -> tuple[Row, Finished | None]:
    """Its row of the study's table, and its fit if that is up to date. `roots` may hold its masks and the like."""
    outputs, (participant, *session, _) = ScanOutputs(output / scan.folder, scan.name), scan.folder.parts
    row: Row = dict(zip(IDENTITY, (participant, session[0] if session else None, scan.name), strict=True))
    if error := outputs.error():
        return row | {"status": "failed", "error": error}, None
    record = outputs.finished() or {}
    if not (last := record.get("bids")):
        return row | {"status": "missing", "error": "It has not been fitted, or some of its outputs are gone."}, None
    if changed := _changed(scan, last, roots):
        return row | {"status": "outdated", "error": f"Its {changed} changed since it was fitted."}, None
    page = (scan.folder / outputs.path("report.html").name).as_posix() if "report" in last["extras"] else None
    return row | {"status": "finished"} | last["row"] | {"report": page}, Finished.of(scan, outputs, row, record)


def _changed(scan: MeseScan, last: dict[str, Any], roots: list[Path]) -> str | None:
    """Which of a scan's inputs differ from those of its `last` fit."""
    try:
        current = unchanged(scan_files(scan), last["inputs"]["scan"])
    except InputError:  # it no longer has all its images
        current = False
    if not current:
        return "images or sidecars have"
    for role, names in last["companions"].items():
        copies = _copies(names, roots)
        if copies and not any(unchanged(paths, last["inputs"][role]) for paths in copies):
            return f"{TITLES[kind_of(role)]} has"
    return None


def _copies(names: list[str], roots: list[Path]) -> list[list[Path]]:
    """An image and its sidecars, under each root that has the image."""
    return [[root / name for name in names] for root in roots if (root / names[0]).exists()]
