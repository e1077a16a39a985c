"""The page of a study: which scans stand out, its regions by group, and their change."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.report.changes import change_data
from t2spectra.report.groupings import Facts, differences, grouping, protocols
from t2spectra.report.packing import pack_measure
from t2spectra.report.rendering import listed, number, write_page
from t2spectra.report.rows import ByRegion, Row, by_region, text_of, value_of
from t2spectra.report.styles import measures, short_title

OUTLYING = 3.5  # robust standard deviations from the median
OUTLYING_REGION = 5.0  # wider, or among a hundred regions most scans would have one by chance
MIN_SCANS = 3  # with fewer, nothing can stand out
MIN_VOXELS = 20  # a rule of thumb: the mean of a smaller region tells more of noise and of its edge than of the person
_SD_OF_MAD = 1.4826
_REGION_COLUMNS = {"values": "{}_mean", "low": "{}_region_low", "high": "{}_region_high"}


@dataclass(frozen=True)
class Figure:
    title: str
    least_spread: float  # differences below this do not matter, however alike the other scans are
    relative: bool = False  # `least_spread` is a share of the median
    limit: float = OUTLYING


def _figure_of(measure: str) -> Figure:
    if OUTPUTS[measure].unit == "ms":
        return Figure(f"{short_title(measure)} (ms)", 0.03, relative=True)
    return Figure(short_title(measure), 0.008)


FIGURES = {
    "median_snr": Figure("SNR", 0.08, relative=True),
    "median_flip_angle_deg": Figure("Flip angle (°)", 3),
    "flagged_share": Figure("Flagged share", 0.015),
    "median_misfit": Figure("Misfit", 0.08),
    "worst_echo_misfit": Figure("Worst echo", 0.25),
    **{f"median_{name}": _figure_of(name) for name in measures(OUTPUTS)},
    "voxels": Figure("Voxels", 0.1, relative=True),
}


@dataclass
class _Scan:
    number: int
    name: str
    report: str | None
    verdict: str | None
    protocol: Facts
    reasons: list[str] = field(default_factory=list)  # why it stands out


def write_group_report(
    rows: Sequence[Row],
    path: str | PathLike[str],
    regions: Iterable[Row] = (),
    *,
    changes: Iterable[Row] = (),
    participant_columns: Sequence[str] = (),
    settings: Mapping[str, Row] | None = None,
) -> None:
    """Each of `rows` has a "scan" name, and its `quality_figures` unless it failed. Values may be text.

    Optional: "participant_id", "session_id", "error", "verdict" (a grade's name), "report" (the scan's page, relative
    to `path`) and the keys of `groupings.PROTOCOL`.

    Each of `regions` is a row of a scan's table of regions, with its "scan". These or `rows` may hold the
    `participant_columns`, by which the reader can group the scans. `settings` gives, for a scan's name, all else that
    decided its results.

    Each of `changes` has a region's "name", and "mwf_change" or the like, from one fitted scan to another: those of
    its "participant_id" with "baseline_session_id" and "session_id", or else its "baseline_scan" and "scan". Optional:
    "voxels", "mwf_change_low", "mwf_change_high", and "mwf_baseline" if that is not the mean in `regions`.
    """
    fitted = [dict(row) for row in rows if _was_fitted(row)]
    found = protocols(fitted, settings or {})
    scans = [
        _Scan(position, str(row["scan"]), text_of(row, "report"), text_of(row, "verdict"), protocol)
        for position, (row, protocol) in enumerate(zip(fitted, found, strict=True))
    ]
    kinds = Counter(found).most_common()
    _blame_verdicts_and_protocols(scans, kinds)
    figures = _figure_data(fitted, scans)
    table = _region_table(regions, fitted, participant_columns)
    region_data, changed = _region_data(table, scans), change_data(changes, fitted, table)

    protocol_numbers = {protocol: str(position) for position, (protocol, _) in enumerate(kinds, 1)}
    participants = [text_of(row, "participant_id") or str(row["scan"]) for row in fitted]
    columns = {name: [text_of(row, name) for row in fitted] for name in (*participant_columns, "session_id")}
    columns["protocol"] = columns.get("protocol") or [protocol_numbers[protocol] for protocol in found]
    shown = measures({name for part in (region_data, changed) if part for name in part["measures"]})
    write_page(
        "group.html",
        path,
        total=len(rows),
        scans=sorted(scans, key=lambda scan: -len(scan.reasons)),
        failed=[row for row in rows if not _was_fitted(row)],
        protocols=kinds,
        protocol_numbers=protocol_numbers,
        differences=differences(found),
        too_few=len(scans) < MIN_SCANS,
        limits=(OUTLYING, OUTLYING_REGION),
        data={
            "scans": [scan.name for scan in scans],
            "participants": participants,
            "groupings": [groups for name in columns if (groups := grouping(name, columns[name], participants))],
            "figures": figures,
            "measures": {name: _figure_of(name).title for name in shown},
            "min_voxels": MIN_VOXELS,
            "regions": region_data,
            "changes": changed,
        },
    )


def outliers(values: np.ndarray, figure: Figure) -> tuple[float | None, np.ndarray]:
    """The median, and the positions of values far from it, by a spread that those values do not inflate."""
    known = values[np.isfinite(values)]
    if len(known) < MIN_SCANS:
        return None, np.array([], int)
    median = float(np.median(known))
    least = figure.least_spread * (abs(median) if figure.relative else 1)
    spread = max(_SD_OF_MAD * np.median(np.abs(known - median)), least)
    return median, np.flatnonzero(np.abs(values - median) > figure.limit * spread)


def _was_fitted(row: Row) -> bool:
    return any(math.isfinite(value_of(row, name)) for name in FIGURES)


def _blame_verdicts_and_protocols(scans: list[_Scan], kinds: list[tuple[Facts, int]]) -> None:
    usual = kinds[0][0] if kinds and kinds[0][1] > len(scans) / 2 else None
    for scan in scans:
        if scan.verdict == "poor":
            scan.reasons.append("Its own report grades it poor")
        if usual is not None and (unusual := [fact[1] for fact in scan.protocol if fact not in usual]):
            scan.reasons.append(f"Its protocol is unlike most: {', '.join(unusual)}")


def _figure_data(fitted: Sequence[Row], scans: list[_Scan]) -> list[dict[str, Any]]:
    """What the page draws of each figure that the study has. Scans that one makes stand out are given that reason."""
    strips = []
    own = {f"median_{name}": _figure_of(name) for name in measures({key for row in fitted for key in row}, "median_{}")}
    for name, figure in (FIGURES | own).items():  # a lab's own tissue has measures of its own
        values = np.array([value_of(row, name) for row in fitted])
        median, odd = outliers(values, figure)
        for scan in odd:
            scans[scan].reasons.append(
                f"{figure.title} is {number(values[scan])}, against a median of {number(median)}"
            )
        if np.isfinite(values).any():
            strips.append({"title": figure.title, "values": listed(values), "median": median, "odd": odd.tolist()})
    return strips


def _region_table(regions: Iterable[Row], fitted: list[dict[str, Any]], participant_columns: Sequence[str]) -> ByRegion:
    """Also gives each of `fitted` the participant's columns that only its regions hold."""
    position = {row["scan"]: place for place, row in enumerate(fitted)}

    def of_fitted_scans() -> Iterator[Row]:
        for row in regions:
            if row["scan"] in position:
                for name in participant_columns:
                    fitted[position[row["scan"]]].setdefault(name, row.get(name))
                yield row

    return by_region(of_fitted_scans(), _REGION_COLUMNS, lambda row: position[row["scan"]], len(fitted))


def _region_data(table: ByRegion, scans: list[_Scan]) -> dict[str, Any] | None:
    """Arrays run over regions, then scans. Scans that stand out in the leading measure are given that reason."""
    if not (names := measures(table.columns, _REGION_COLUMNS["values"])):
        return None
    voxels = table.voxels
    means = {name: np.where(voxels < MIN_VOXELS, np.nan, table.columns[f"{name}_mean"]) for name in names}
    judged = {
        name: [outliers(values, replace(_figure_of(name), limit=OUTLYING_REGION)) for values in means[name]]
        for name in names
    }
    for region, (median, odd) in enumerate(judged[names[0]]):
        for scan in odd:
            size = f" over {number(int(voxels[region, scan]))} voxels" if np.isfinite(voxels[region, scan]) else ""
            scans[scan].reasons.append(
                f"{_figure_of(names[0]).title} in {table.names[region]} is {number(means[names[0]][region, scan])}"
                f"{size}, against a median of {number(median)}"
            )
    return {
        "names": table.names,
        "left_out": table.left_out,
        "voxels": pack_measure(voxels, "voxels"),
        "measures": {name: table.packed(name, _REGION_COLUMNS) for name in names},
        "judged": {name: [{"median": median, "odd": odd.tolist()} for median, odd in judged[name]] for name in names},
    }
