"""What the headings of a table mean."""

import re
from collections import defaultdict
from itertools import pairwise

from t2spectra.io.limits import FEWEST_ECHOES

MS_PER_UNIT = {"ms": 1.0, "msec": 1.0, "s": 1e3, "sec": 1e3, "seconds": 1e3, "us": 1e-3, "usec": 1e-3, "µs": 1e-3}
_UNIT = "|".join(MS_PER_UNIT)
TIME_COLUMN = re.compile(rf"(te|t|time|echo[\s_-]*time)s?([\s_(\[/,]+(in )?({_UNIT})[)\]]?)?", re.I)
UNIT_ALONE = re.compile(rf"[(\[].*[)\]]|-?|{_UNIT}|a\.?u\.?|units?", re.I)
STATISTIC = re.compile(
    r"((?P<mean>mean|average|median)|(grand )?totals?|sum|count|(min|max)(imum)?|s\.?d|sem|std|st\w*\.? ?dev\w*)[.:]?",
    re.I,
)
_NUMBER = r"(\d+(?:[.,p]\d+)?)"
_WITH_UNIT = re.compile(rf"(?<![\d.,])(?<!\bt(?=[12]\b)){_NUMBER}[\s_(\[]*({_UNIT})\b", re.I)  # T2 (ms) is no echo
_BARE_TIME = re.compile(rf"(?:te|t(?![12]$)|time|echo[\s_-]*time)?[\s_=:-]*{_NUMBER}()", re.I)
_NUMBERED = re.compile(r"(.*?)[\s_#-]*(\d{1,9})(\D*)")


def unit(heading: str) -> str:
    found = re.search(rf"(?<![a-z])({_UNIT})[)\]]?$", heading.lower())
    return found[1] if found else ""


def is_echo(heading: str) -> bool:
    return bool(re.match(r"(te|echo)[\s_#=:-]*\d", heading, re.I))


def is_total(heading: str) -> bool:
    """A mean is a decay; no other statistic is."""
    return bool((found := STATISTIC.fullmatch(heading)) and not found["mean"])


def times(headings: list[str]) -> dict[int, float]:
    """The place and time of each heading such as 10, TE10 or 0.01 s; in ms, if it has a unit."""
    found = {}
    for place, heading in enumerate(headings):
        if match := _WITH_UNIT.search(heading) or _BARE_TIME.fullmatch(heading):
            number, own_unit = match[1].lower().replace(",", ".").replace("p", "."), match[2].lower()
            found[place] = float(number) * MS_PER_UNIT.get(own_unit, 1)
    return found


def series(headings: list[str]) -> list[int]:
    """The places, in order, of the most headings that differ only by an evenly rising number, such as c1, c2, c3."""
    families = defaultdict(list)
    for place, heading in enumerate(headings):
        if match := _NUMBERED.fullmatch(heading.lower()):
            before, number, after = match.groups()
            families[before, after].append((int(number), place))
    *_, runner_up, numbers = sorted([[], [], *map(sorted, families.values())], key=len)
    steps = {after - before for (before, _), (after, _) in pairwise(numbers)}
    is_plain = len(numbers) >= max(len(runner_up) + 1, FEWEST_ECHOES) and len(steps) == 1 and steps != {0}
    return [place for _, place in numbers] if is_plain else []
