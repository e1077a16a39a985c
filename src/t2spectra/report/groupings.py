"""The ways in which a study's scans fall into groups: by how they were made, and by whom they show."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from t2spectra.report.rendering import setting_text
from t2spectra.report.rows import Row, text_of, value_of

MAX_GROUPS = 8  # as many as the page has colours
_MAX_CODES = 4  # a column with more numbers than this is a quantity, such as age
PROTOCOL = {
    "echoes": "{} echoes",
    "echo_spacing_ms": "{} ms apart",
    "first_echo_ms": "first at {} ms",
    "repetition_time_ms": "TR {} ms",
    "field_strength_t": "{} T",
    "vendor": "{}",
    "dimensions": "{}",
    "method": "{}",
    "model": "model {}",
    "slice_profile": "slice profile {}",
    "myelin_cutoff_ms": "myelin cutoff {} ms",
}

Facts = tuple[tuple[str, str], ...]  # a scan's protocol: the name and the wording of each fact


def protocols(rows: Sequence[Row], settings: Mapping[str, Row]) -> list[Facts]:
    """How each scan was acquired and fitted. Of the `settings`, only those that differ within the study are told."""
    recorded = [settings.get(row["scan"], {}) for row in rows]
    names = dict.fromkeys(name for own in recorded for name in own)
    told = {name for name in PROTOCOL if len({text_of(row, name) for row in rows}) > 1}
    unlike = [name for name in names if len({setting_text(own[name]) for own in recorded if name in own}) > 1]
    found = []
    for row, own in zip(rows, recorded, strict=True):
        facts = [(name, form.format(_fact(row, name))) for name, form in PROTOCOL.items() if text_of(row, name)]
        facts += [
            (f"setting {name}", f"{name} {setting_text(own[name])}") for name in unlike if name in own.keys() - told
        ]
        found.append(tuple(facts))
    return found


def differences(found: Sequence[Facts]) -> list[Counter[str]]:
    """For each fact that is not the same in all scans, how many have each wording."""
    wordings: dict[str, Counter[str]] = {}
    for protocol in found:
        for name, wording in protocol:
            wordings.setdefault(name, Counter())[wording] += 1
    return [counts for counts in wordings.values() if len(counts) > 1]


def grouping(title: str, values: Sequence[str | None], participants: Sequence[str]) -> dict[str, Any] | None:
    """Each scan's group, from its value in a column. None if the column does not divide the study into a few groups."""
    people = {(person, value) for person, value in zip(participants, values, strict=True) if value is not None}
    numbers = {value: value_of({title: value}, title) for _, value in people}
    if len(numbers) > _MAX_CODES and all(map(math.isfinite, numbers.values())):
        median = np.median([numbers[value] for _, value in people])
        group_of = {value: f"{'up to' if n <= median else 'over'} {median:g}" for value, n in numbers.items()}
        groups = sorted(set(group_of.values()), reverse=True)
    elif len(numbers) == len(people) > 2:  # names or notes
        return None
    else:
        group_of, groups = {value: value for value in numbers}, sorted(numbers)
    groups += ["n/a"] if None in values else []
    if not 1 < len(groups) <= MAX_GROUPS:
        return None
    of_scan = [groups.index("n/a" if value is None else group_of[value]) for value in values]
    return {"title": title, "groups": groups, "of_scan": of_scan}


def _fact(row: Row, name: str) -> str:
    return f"{value:.4g}" if math.isfinite(value := value_of(row, name)) else str(row[name])
