"""A scanner export as a heap of 2-D frames, and the choice of one series among them, whatever the format."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.repeats import is_one_train
from t2spectra.core.scan import Acquisition
from t2spectra.io.limits import FEWEST_ECHOES

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


class Source(Protocol):
    """A file that holds frames."""

    @property
    def path(self) -> Path: ...

    @property
    def name(self) -> str:
        """The file's name for a message, with the patient's details masked."""
        ...

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """The stored values of these frames, each as (rows, columns)."""
        ...


@dataclass(frozen=True, slots=True)
class Frame:
    source: Source
    index: int  # within the file
    order: int  # the scanner's own count of the series' images

    study: str
    series: str
    series_number: int
    description: str  # free text: matched against the user's choice, never shown
    acquisition: Acquisition
    part: str  # "magnitude", "phase", "real", "imaginary", "map", "derived" or "mosaic"
    repeat: tuple[Hashable, ...]  # what may tell two images of the same slice and echo apart

    echo_time_ms: float | None
    echo_number: int

    shape: tuple[int, int]  # columns, rows
    origin: tuple[float, ...]  # of the first pixel, in RAS mm
    steps: tuple[float, ...]  # to the next column, then to the next row
    thickness_mm: float
    slope: float = 1.0
    intercept: float = 0.0
    run: int = 0  # GE's raw data run number, which alone orders the echoes of its research sequences
    derived: bool = False

    @property
    def echo(self) -> tuple[float, int]:
        """Tells echoes apart, and sorts them by time."""
        return round(self.echo_time_ms or 0.0, 2), self.echo_number

    @property
    def place(self) -> tuple[float, ...]:
        return tuple(round(value, 1) for value in self.origin)

    @property
    def plane(self) -> tuple[float, ...]:
        """Rounded off-centre, so that the usual pixel sizes, such as 0.625 mm, do not lie on a boundary."""
        return (*self.shape, *(round(value + 0.00037, 2) for value in self.steps))


@dataclass(frozen=True)
class Series:
    label: str
    frames: list[Frame]  # one for each slice and echo
    imaginary: list[Frame]  # goes with `frames` where those are real
    left_out: dict[str, int]

    @property
    def echoes(self) -> int:
        return len({frame.echo for frame in self.frames})

    @property
    def is_spin_echo(self) -> bool:
        return not self.frames[0].acquisition.gradient_echo

    @property
    def is_joined(self) -> bool:
        return len({frame.series_number for frame in self.frames}) > 1

    @property
    def is_signal(self) -> bool:
        return self.frames[0].part == "magnitude" or bool(self.imaginary)

    def __str__(self) -> str:
        first = self.frames[0]
        kind = "" if self.is_signal else f", {first.part} images"
        return (
            f"series {self.label}: {first.shape[0]} x {first.shape[1]}, {len(self.frames)} image(s), "
            f"{self.echoes} echo(es){'' if self.is_spin_echo else ', gradient echo'}{kind}"
        )


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def choose_series(frames: list[Frame], wanted: str | None) -> tuple[Series, list[str]]:
    """The series that the user named, or else the only one that can be fitted; and notes on what was left out."""
    found = _find_series(frames)
    named = found if wanted is None else _named(found, str(wanted).strip().lower())
    signals = [series for series in named if series.is_signal]
    multi_echo = [series for series in signals if series.echoes >= FEWEST_ECHOES]
    # Failing those, stacked images that all claim one echo time: the user can still give the true times.
    stacked = [series for series in signals if len(series.frames) >= FEWEST_ECHOES * _slices(series.frames)]
    best = [series for series in multi_echo if series.is_spin_echo] or multi_echo or stacked
    best = [series for series in best if not series.is_joined] or best
    if len(best) > 1:
        raise InputError(f"There are {len(best)} multi-echo series. Choose one with --series NUMBER:{_listed(best)}")
    if not best:
        raise InputError(
            f"No series {'' if wanted is None else 'that you chose '}has magnitude images of {FEWEST_ECHOES} or more "
            f"echoes. Give the whole export of a multi-echo spin-echo scan. Found:{_listed(named)}"
        )
    chosen = best[0]
    notes = [f"Left out {count} {part} image(s) of series {chosen.label}." for part, count in chosen.left_out.items()]
    if chosen.is_joined:
        notes.append(
            f"Series {chosen.label} hold an echo each on one grid, and were joined. If each was acquired by itself, "
            "they have no stimulated echoes (use --flip-angle 180) and must share one receiver gain."
        )
    if wanted is None and len(found) > 1:
        notes.append(f"Took series {chosen.label}, which of the {len(found)} is most like a multi-echo spin-echo scan.")
    return chosen, notes


def _named(found: list[Series], wanted: str) -> list[Series]:
    number = wanted.lstrip("0") or "0"
    named = (
        [series for series in found if number in {series.label, *(str(frame.series_number) for frame in series.frames)}]
        or [series for series in found if wanted == series.frames[0].description.lower()]
        or [series for series in found if not wanted.isdigit() and wanted in series.frames[0].description.lower()]
    )
    if not named:
        raise InputError(f"No series has the number or description {wanted!r}. Choose one of:{_listed(found)}")
    return named


def _listed(found: list[Series]) -> str:
    return "".join(f"\n  {series}" for series in found)


def _slices(frames: list[Frame]) -> int:
    return len({frame.place for frame in frames})


def _find_series(frames: list[Frame]) -> list[Series]:
    """Scans that share a series number, such as its repeats, are labelled 8.1, 8.2 and so on."""
    # De-identification may give each file a study of its own, which then tells nothing.
    studies = group_by(frames, lambda frame: frame.study)
    lone = {study for study, own in studies.items() if study and len({id(frame.source) for frame in own}) == 1}
    frames = [replace(frame, study="") if frame.study in lone else frame for frame in frames]
    ordered = sorted(frames, key=lambda frame: (frame.series_number, frame.order))
    found = []
    for number, namesakes in group_by(ordered, lambda frame: frame.series_number).items():
        scans = [scan for group in _by_identity(namesakes) for scan in _scans(group)]
        found += [Series(f"{number}.{n}" if len(scans) > 1 else str(number), *scan) for n, scan in enumerate(scans, 1)]
    return _with_echoes_joined(found)


def _with_echoes_joined(found: list[Series]) -> list[Series]:
    """Series of one echo each are one scan, if nothing but the echo time differs."""

    def scan(series: Series) -> Hashable:
        first, places = series.frames[0], frozenset(frame.place for frame in series.frames)
        lone = len(places) == len(series.frames) and series.echoes == 1 and first.part == "magnitude"
        return (first.study, first.acquisition, first.plane, places) if lone and first.echo_time_ms else series.label

    joined = []
    for group in group_by(found, scan).values():
        if len(group) >= FEWEST_ECHOES and is_one_train([series.frames[0].echo[0] for series in group]):
            by_time = enumerate(sorted(group, key=lambda series: series.frames[0].echo), 1)
            frames = [replace(frame, echo_number=n) for n, series in by_time for frame in series.frames]
            group = [Series(f"{group[0].label}-{group[-1].label}", frames, [], {})]
        joined += group
    return joined


def _by_identity(namesakes: list[Frame]) -> list[list[Frame]]:
    """Some exports give each echo a series UID of its own: those of one study and number belong together."""
    groups: dict[Hashable, list[Frame]] = defaultdict(list)
    for (study, series), frames in group_by(namesakes, lambda frame: (frame.study, frame.series)).items():
        groups[study, series if len({frame.echo for frame in frames}) > 1 else None] += frames
    return list(groups.values())


def _scans(frames: list[Frame]) -> Iterator[tuple[list[Frame], list[Frame], dict[str, int]]]:
    """Each scan within one series, as the fields of `Series`."""
    if any(frame.echo_time_ms for frame in frames):
        frames = [replace(frame, part="map") if frame.echo_time_ms == 0 else frame for frame in frames]
    parts = group_by(frames, lambda frame: frame.part)
    derived = [frame for frame in parts.get("magnitude", ()) if frame.derived]
    if derived and len(derived) < min(FEWEST_ECHOES * _slices(derived), len(parts["magnitude"]) / 2):  # such as a mean
        parts |= {"magnitude": [frame for frame in parts["magnitude"] if not frame.derived], "derived": derived}
    if "magnitude" not in parts and len(parts.get("real", ())) == len(parts.get("imaginary", ())) > 0:
        pairs = list(zip(_split(parts.pop("real")), _split(parts.pop("imaginary")), strict=False))
    else:
        pairs = [(scan, []) for scan in _split(parts.pop("magnitude" if "magnitude" in parts else frames[0].part))]
    for scan, imaginary in pairs:
        yield scan, imaginary, {part: len(others) for part, others in parts.items()}


def _split(frames: list[Frame]) -> list[list[Frame]]:
    """Part stacks of another orientation, and repeats, as long as each part keeps all the echoes."""
    echoes = {frame.echo for frame in frames}
    keys: list[Callable[..., Hashable]] = [lambda frame: frame.plane]
    if len(echoes) > 1 and len({(frame.place, frame.echo) for frame in frames}) < len(frames):
        keys += [lambda frame, n=n: frame.repeat[n] for n in range(len(frames[0].repeat))]
    for key in keys:
        parts = list(group_by(frames, key).values())
        if len(parts) > 1 and all({frame.echo for frame in part} == echoes for part in parts):
            return [scan for part in parts for scan in _split(part)]
    return [frames]
