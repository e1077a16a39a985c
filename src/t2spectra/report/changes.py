"""What a study's page draws of the change between each participant's visits."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from t2spectra.report.packing import pack_measure
from t2spectra.report.rows import ByRegion, Row, by_region, text_of
from t2spectra.report.styles import measures

_MAX_SESSIONS = 6  # with more, their names are dates or serial numbers that participants do not share
_COLUMNS = {"change": "{}_change", "low": "{}_change_low", "high": "{}_change_high", "baseline": "{}_baseline"}


def change_data(changes: Iterable[Row], scans: Sequence[Row], regions: ByRegion) -> dict[str, Any] | None:
    """A visit is a later scan and its baseline, as positions in `scans`. Arrays run over regions, then visits."""
    position: dict[Any, int] = {}
    for number, row in enumerate(scans):
        position[row["scan"]] = number
        position.setdefault((text_of(row, "participant_id"), text_of(row, "session_id")), number)

    def scan_of(row: Row, prefix: str) -> int:
        session = text_of(row, "participant_id"), text_of(row, f"{prefix}session_id")
        return position[text_of(row, f"{prefix}scan") or session]

    def visit_of(row: Row) -> tuple[int, int]:
        return scan_of(row, "baseline_"), scan_of(row, "")

    changes = list(changes)
    visits = {visit: place for place, visit in enumerate(sorted(set(map(visit_of, changes))))}
    table = by_region(changes, _COLUMNS, lambda row: visits[visit_of(row)], len(visits))
    if not (names := measures(table.columns, _COLUMNS["change"])):
        return None
    for measure in names:
        means = np.array([regions.at(name, f"{measure}_mean", [first for first, _ in visits]) for name in table.names])
        stated = table.columns.get(f"{measure}_baseline", means)
        table.columns[f"{measure}_baseline"] = np.where(np.isfinite(stated), stated, means)
    titles = _visit_titles(list(visits), scans)
    return {
        "names": table.names,
        "left_out": table.left_out,
        "visits": [{"scan": later, "title": title} for (_, later), title in zip(visits, titles, strict=True)],
        "voxels": pack_measure(table.voxels, "voxels"),
        "measures": {name: table.packed(name, _COLUMNS) for name in names},
    }


def _visit_titles(visits: list[tuple[int, int]], scans: Sequence[Row]) -> list[str]:
    sessions = [text_of(scans[later], "session_id") or "later" for _, later in visits]
    if len(set(sessions)) <= _MAX_SESSIONS:
        return sessions
    baselines = [first for first, _ in visits]
    return [f"visit {baselines[:place].count(first) + 2}" for place, first in enumerate(baselines)]
