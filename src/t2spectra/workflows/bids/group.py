"""The group level: tables of a study's scans, regions and changes, its mean maps, and a page."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.fitting.change import SINGLE
from t2spectra.io.bids.dataset import Dataset
from t2spectra.io.bids.derivatives import GROUP_PAGE
from t2spectra.io.bids.people import Participants
from t2spectra.io.destination import Destination
from t2spectra.io.tsv import write_table
from t2spectra.report.group import write_group_report
from t2spectra.workflows.bids import mean_maps
from t2spectra.workflows.bids.changes import change_columns, study_changes
from t2spectra.workflows.bids.finished import IDENTITY, Finished, Row, look_up
from t2spectra.workflows.bids.study import Study

TABLE, REGIONS, CHANGES, PAGE = "group.tsv", "group_regions.tsv", "group_changes.tsv", GROUP_PAGE
RECORD = "group_record.json"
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
    found = [look_up(scan, output, roots) for scan in study]
    rows, scans = [row for row, _ in found], [scan for _, scan in found if scan]
    if not scans:
        raise InputError(f"{output} holds no finished scan of this study. Run the participant level first.")
    columns = [key for key in _columns(sorted(rows, key=len, reverse=True)) if key not in _AT_END] + [*_AT_END]
    region_columns = _columns(row for scan in scans for row in islice(_regions([scan]), 1))
    people = Participants(study.dataset.root, [*columns, *region_columns, *change_columns(scans)])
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
        written = [name for name in (TABLE, REGIONS, CHANGES, mean_maps.FOLDER, PAGE) if (staging / name).exists()]

    first, *others = recipes.values()
    differing = [key for key in _columns(recipes.values()) if any(own.get(key) != first.get(key) for own in others)]
    unchecked = sum(not scan.can_be_checked(roots) for scan in scans)
    return Gathered(rows, [output / name for name in written], differing, unchecked, uncompared)


def _recipe(scan: Finished) -> Row:
    """With what was left to the scan as it turned out."""
    row = scan.row
    resolved = {key: row[key] for key in ("slice_profile", "myelin_cutoff_ms", "calibration") if key in row}
    return scan.recipe | resolved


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
            if number == 0:
                writer.writerow(row)
            writer.writerow("n/a" if cell is None else cell for cell in row.values())
