"""The group level: one table of a study's scans, one of their regions, and a page."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.io.bids.dataset import Dataset, MeseScan
from t2spectra.io.bids.derivatives import GROUP_PAGE
from t2spectra.io.bids.records import ScanOutputs, unchanged
from t2spectra.io.destination import Destination
from t2spectra.io.maps import TITLES
from t2spectra.io.tsv import write_table
from t2spectra.report.group import write_group_report
from t2spectra.workflows.bids.job import scan_files
from t2spectra.workflows.bids.study import Study

TABLE, REGIONS, PAGE = "group.tsv", "group_regions.tsv", GROUP_PAGE
RECORD = "group_record.json"
IDENTITY = ("participant_id", "session_id", "scan")

Row = dict[str, Any]


@dataclass(frozen=True)
class Gathered:
    rows: list[Row]
    files: list[Path]
    differing: list[str]  # the settings that were not the same for all scans
    unchecked: int  # finished scans whose mask, labels or B1 map could not be found again


def gather_study(study: Study, output: Path, derivatives: Sequence[Path] = ()) -> Gathered:
    """A scan that failed, was never fitted or has changed since gets a row that says so, and no figures.

    Masks, labels and B1 maps are looked for within the raw dataset, and in `derivatives`.
    """
    destination = Destination(output, RECORD, "group", marker=PAGE, unlisted=_released_files(output))
    with destination.held([TABLE, PAGE], wait=True):
        return _gather(study, destination, derivatives)


def _released_files(output: Path) -> list[str]:
    """Release 0.1.0 kept no record of the group's files, but signed their page."""
    is_ours = (output / PAGE).is_file() and b'"brand">t2spectra 0.1.0<' in (output / PAGE).read_bytes()
    return [TABLE, REGIONS, PAGE] if is_ours else []


def _gather(study: Study, destination: Destination, derivatives: Sequence[Path]) -> Gathered:
    output = destination.folder
    roots = [study.dataset.root, *(Dataset(folder).root for folder in derivatives)]
    rows, tables, recipes, unchecked = [], [], {}, 0
    for scan in study:
        outputs = ScanOutputs(output / scan.folder, scan.name)
        row, last = _row(scan, outputs, roots)
        rows.append(row)
        if last:
            as_resolved = {"slice_profile": row["slice_profile"]} if "slice_profile" in row else {}
            recipes[scan.name] = last["recipe"] | as_resolved
            unchecked += not all(_copies(last, roots).values())
            if "labels" in row:
                tables.append(({key: row[key] for key in IDENTITY}, outputs.path("regions.tsv")))
    if not recipes:
        raise InputError(f"{output} holds no finished scan of this study. Run the participant level first.")

    at_end = ("report", "error")
    columns = [*dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row if key not in at_end)]
    with destination.writing({}) as staging:
        write_table(staging / TABLE, ({key: row.get(key) for key in (*columns, *at_end)} for row in rows))
        if tables:
            columns = list({key: None for row in _regions(tables) for key in row})
            with (staging / REGIONS).open("w", encoding="utf-8", newline="") as stream:
                writer = csv.DictWriter(stream, columns, restval="n/a", delimiter="\t", lineterminator="\n")
                writer.writeheader()
                writer.writerows(_regions(tables))
        write_group_report(rows, staging / PAGE, _regions(tables), settings=recipes)

    first, *others = recipes.values()
    differing = [key for key in first if any(other.get(key) != first[key] for other in others)]
    files = [output / name for name in (TABLE, REGIONS, PAGE) if tables or name != REGIONS]
    return Gathered(rows, files, differing, unchecked)


def _row(scan: MeseScan, outputs: ScanOutputs, roots: list[Path]) -> tuple[Row, dict[str, Any] | None]:
    """The scan's row and, if it is finished, how it was fitted."""
    folders = scan.folder.parent.parts
    row: Row = dict(zip(IDENTITY, (folders[0], folders[1] if folders[1:] else None, scan.name), strict=True))
    if error := outputs.error():
        return row | {"status": "failed", "error": error}, None
    if not (last := (outputs.finished() or {}).get("bids")):
        return row | {"status": "missing", "error": "It has not been fitted, or some of its outputs are gone."}, None
    if changed := _changed(scan, last, roots):
        return row | {"status": "outdated", "error": f"Its {changed} changed since it was fitted."}, None
    page = (scan.folder / outputs.path("report.html").name).as_posix() if "report" in last["extras"] else None
    return row | {"status": "finished"} | last["row"] | {"report": page}, last


def _changed(scan: MeseScan, last: dict[str, Any], roots: list[Path]) -> str | None:
    """Which of a scan's inputs differ from those of its `last` fit."""
    try:
        current = unchanged(scan_files(scan.echoes()), last["inputs"]["scan"])
    except InputError:  # it no longer has all its images
        current = False
    if not current:
        return "images or sidecars have"
    for kind, copies in _copies(last, roots).items():
        if copies and not any(unchanged(paths, last["inputs"][kind]) for paths in copies):
            return f"{TITLES[kind]} has"
    return None


def _copies(last: dict[str, Any], roots: list[Path]) -> dict[str, list[list[Path]]]:
    """The files of each mask, label image and B1 map that was used, under each root that still has the image."""
    return {
        kind: [[root / name for name in names] for root in roots if (root / names[0]).exists()]
        for kind, names in last["companions"].items()
    }


def _regions(tables: list[tuple[Row, Path]]) -> Iterator[Row]:
    """Rows are passed on as the text that they are, one table at a time."""
    for identity, path in tables:
        with path.open(encoding="utf-8", newline="") as stream:
            for row in csv.DictReader(stream, delimiter="\t"):
                yield {key: value or "n/a" for key, value in identity.items()} | row
