"""The group level: tables of a study's scans, regions and changes, its mean maps, and a page."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.fitting.change import SINGLE
from t2spectra.io.bids.companions import TITLES, kind_of
from t2spectra.io.bids.dataset import Dataset, MeseScan
from t2spectra.io.bids.derivatives import GROUP_PAGE
from t2spectra.io.bids.people import Participants
from t2spectra.io.bids.records import ScanOutputs, unchanged
from t2spectra.io.destination import Destination
from t2spectra.io.tsv import write_table
from t2spectra.report.group import write_group_report
from t2spectra.workflows.bids import mean_maps
from t2spectra.workflows.bids.changes import study_changes
from t2spectra.workflows.bids.finished import Finished, Row
from t2spectra.workflows.bids.inputs import scan_files
from t2spectra.workflows.bids.study import Study

TABLE, REGIONS, CHANGES, PAGE = "group.tsv", "group_regions.tsv", "group_changes.tsv", GROUP_PAGE
RECORD = "group_record.json"
IDENTITY = ("participant_id", "session_id", "scan")
_AT_END = ("report", "error")


@dataclass(frozen=True)
class Gathered:
    rows: list[Row]
    files: list[Path]
    differing: list[str]  # the settings that were not the same for all scans
    unchecked: int  # finished scans whose mask, labels or B1 map could not be found again
    uncompared: dict[str, str]  # why a later scan has no changes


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
    found = [_row(scan, ScanOutputs(output / scan.folder, scan.name), roots) for scan in study]
    rows, scans = [row for row, _ in found], [scan for _, scan in found if scan]
    if not scans:
        raise InputError(f"{output} holds no finished scan of this study. Run the participant level first.")
    columns = [key for key in _columns(sorted(rows, key=len, reverse=True)) if key not in _AT_END] + [*_AT_END]
    region_columns = _columns(_regions(scans))
    people = Participants(study.dataset.root, [*columns, *region_columns, "baseline_session_id", "baseline_scan"])
    changes, uncompared = study_changes(scans)
    recipes = {scan.scan.name: _recipe(scan) for scan in scans}

    joined = partial(_joined, people)
    with destination.writing({}) as staging:
        write_table(staging / TABLE, joined(rows, columns))
        if region_columns:
            _write_as_text(staging / REGIONS, joined(_regions(scans), region_columns))
        if changes:
            write_table(staging / CHANGES, joined(changes, _columns(changes)))
        mean_maps.write_mean_maps(scans, staging)
        write_group_report(
            [people.of(row["participant_id"], row["session_id"]) | row for row in rows],
            staging / PAGE,
            _of_everyone(_regions(scans)),
            changes=_of_everyone(changes),
            participant_columns=people.columns,
            settings=recipes,
        )
        files = [
            output / name for name in (TABLE, REGIONS, CHANGES, mean_maps.FOLDER, PAGE) if (staging / name).exists()
        ]

    first, *others = recipes.values()
    differing = [key for key in _columns(recipes.values()) if any(own.get(key) != first.get(key) for own in others)]
    unchecked = sum(not all(_copies(scan.record["bids"], roots).values()) for scan in scans)
    return Gathered(rows, files, differing, unchecked, uncompared)


def _row(scan: MeseScan, outputs: ScanOutputs, roots: list[Path]) -> tuple[Row, Finished | None]:
    folders = scan.folder.parent.parts
    row: Row = dict(zip(IDENTITY, (folders[0], folders[1] if folders[1:] else None, scan.name), strict=True))
    if error := outputs.error():
        return row | {"status": "failed", "error": error}, None
    record = outputs.finished() or {}
    if not (last := record.get("bids")):
        return row | {"status": "missing", "error": "It has not been fitted, or some of its outputs are gone."}, None
    if changed := _changed(scan, last, roots):
        return row | {"status": "outdated", "error": f"Its {changed} changed since it was fitted."}, None
    page = (scan.folder / outputs.path("report.html").name).as_posix() if "report" in last["extras"] else None
    return row | {"status": "finished"} | last["row"] | {"report": page}, Finished.of(scan, outputs, row, record)


def _recipe(scan: Finished) -> Row:
    """With what was left to the scan as it turned out."""
    row = scan.row
    resolved = {key: row[key] for key in ("slice_profile", "myelin_cutoff_ms", "calibration") if key in row}
    return dict(scan.record["bids"]["recipe"] | resolved)


def _changed(scan: MeseScan, last: dict[str, Any], roots: list[Path]) -> str | None:
    """Which of a scan's inputs differ from those of its `last` fit."""
    try:
        current = unchanged(scan_files(scan), last["inputs"]["scan"])
    except InputError:  # it no longer has all its images
        current = False
    if not current:
        return "images or sidecars have"
    for kind, copies in _copies(last, roots).items():
        if copies and not any(unchanged(paths, last["inputs"][kind]) for paths in copies):
            return f"{TITLES[kind_of(kind)]} has"
    return None


def _copies(last: dict[str, Any], roots: list[Path]) -> dict[str, list[list[Path]]]:
    """The files of each image that went with a scan, under each root that still has the image."""
    return {
        kind: [[root / name for name in names] for root in roots if (root / names[0]).exists()]
        for kind, names in last["companions"].items()
    }


def _regions(scans: list[Finished]) -> Iterator[Row]:
    """One table at a time."""
    return (scan.identity | row for scan in scans for row in scan.regions())


def _of_everyone(rows: Iterable[Row]) -> Iterator[Row]:
    """One person's lesion 3 has nothing to do with another's."""
    return (row for row in rows if row.get("source") not in SINGLE)


def _columns(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _joined(people: Participants, rows: Iterable[Row], columns: list[str]) -> Iterator[Row]:
    """With all of `columns`, and the participant's own after those that say which scan it is."""
    for row in rows:
        own = {key: row.get(key) for key in columns}
        yield {key: own[key] for key in IDENTITY} | people.of(row["participant_id"], row["session_id"]) | own


def _write_as_text(path: Path, rows: Iterator[Row]) -> None:
    """The cells have been through `write_table` once, and its guard would take a negative number for a formula."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
        for number, row in enumerate(rows):
            writer.writerows([list(row)] * (number == 0) + [["n/a" if cell is None else cell for cell in row.values()]])
