"""Finds the mask, labels, lesions, B1 map and T1-weighted image that go with a scan."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.io.bids.dataset import (
    IMAGE_EXTENSIONS,
    Dataset,
    Entities,
    File,
    MeseScan,
    list_files,
    parse_entities,
    read_merged,
    same,
)

SUFFIXES = {
    "mask": ("mask",),
    "labels": ("dseg",),
    "lesions": ("mask", "roi", "probseg"),
    "b1": ("TB1map",),
    "t1w": ("T1w",),
}
TITLES = {"mask": "mask", "labels": "label image", "lesions": "lesion mask", "b1": "B1 map", "t1w": "T1-weighted image"}
DRAWN = ("mask", "labels", "lesions")  # those that may be drawn on a T1-weighted image
NONE = "none"
T1W_SPACES = ("T1w", "anat")

_SCAN_ENTITIES = ("task", "acq", "ce", "rec", "dir", "run", "chunk")
_SCANNER_SPACES = ("orig", "MESE")
_DERIVED = ("MWFmap", "T2map", "R2map", "S0map", "M0map", "PDmap", "t2spectra")
_B1_UNITS = {"%": "percent", "percent": "percent", "p.u.": "percent", "ratio": "ratio"}
_B1_UNITS |= dict.fromkeys(("deg", "degree", "degrees"), "degrees")


@dataclass(frozen=True)
class Companion:
    dataset: Dataset
    file: File

    def sidecars(self, extension: str = ".json") -> list[Path]:
        return self.dataset.inherited([self.file], extension)[0]

    def metadata(self) -> dict[str, Any]:
        return read_merged(self.sidecars())


def kind_of(role: str) -> str:
    """A scan's second label image has the role "labels2"."""
    return "labels" if role.startswith("labels") else role


def check_filter(kind: str, text: str) -> None:
    if text.lower() != NONE and not re.fullmatch(r"[a-z]+-[^_\s,]+(_[a-z]+-[^_\s,]+)*", text):
        raise InputError(f"--{kind}-filter is {text!r}. Give entities as a file name has them (desc-brain), or none.")


def candidates(scan: MeseScan, datasets: Sequence[Dataset], kind: str) -> list[Companion]:
    """Every image of this kind in the scan's own session."""
    return [
        Companion(dataset, file)
        for dataset in datasets
        for datatype in ("anat", "fmap")
        for file in list_files(dataset.root / scan.folder.parent / datatype)
        if file.suffix in SUFFIXES[kind] and file.extension in IMAGE_EXTENSIONS
    ]


def find_companion(
    scan: MeseScan, datasets: Sequence[Dataset], kind: str, wanted: str | None, t1ws: Sequence[Companion] = ()
) -> Companion | None:
    """The one that suits the scan best. `wanted` has entities that it must have; `t1ws` are from `find_t1ws`."""
    required = parse_entities(wanted or "")
    suitable = [found for found in candidates(scan, datasets, kind) if found.file.has(required)]
    best = best_ranked(suitable, lambda found: _rank(found, scan, kind, required, t1ws))
    if len(best) > 1:
        raise InputError(
            f"Several files could be its {TITLES[kind]}: {', '.join(found.file.path.name for found in best)}. "
            f"Choose by their entities with --{kind}-filter, or give it as none."
        )
    return best[0] if best else None


def best_ranked(files: Sequence[Companion], rank: Callable[[Companion], tuple[int, ...] | None]) -> list[Companion]:
    """All that share the highest rank. None is no rank."""
    ranks = [rank(file) for file in files]
    highest = max(filter(None, ranks), default=())
    return [file for file, own in zip(files, ranks, strict=True) if own == highest]


def find_t1ws(scan: MeseScan, datasets: Sequence[Dataset], wanted: str | None) -> list[Companion]:
    """The magnitude images of the session that are in no template's space."""
    required = parse_entities(wanted or "")
    return [
        found
        for found in candidates(scan, datasets, "t1w")
        if found.file.has(required)
        and found.file.entities.get("part", "mag") == "mag"
        and found.file.entities.get("space") in (None, "orig", *T1W_SPACES, required.get("space"))
    ]


def is_named_after(found: Companion, t1w: Companion) -> bool:
    """Whether the T1-weighted image has every entity by which the file names the scan that it came from."""
    return t1w.file.has({key: value for key, value in found.file.entities.items() if key in _SCAN_ENTITIES})


def _rank(
    found: Companion, scan: MeseScan, kind: str, required: Entities, t1ws: Sequence[Companion]
) -> tuple[int, ...] | None:
    """Higher is better; None if the file is not for this scan."""
    own, wanted = {key: value for key, value in found.file.entities.items() if key not in required}, scan.entities
    of_lesions = own.get("label") == "L" or "lesion" in (own.get("label", "") + own.get("desc", "")).lower()
    if kind == "lesions" and not (of_lesions or required):
        return None
    if kind == "mask" and (of_lesions or own.get("label", "brain") != "brain"):  # of one structure
        return None
    usual = (kind == "mask" and own.get("desc", "brain") == "brain") or (
        kind == "lesions" and found.file.suffix == "mask"
    )
    of_t1w = (-1, usual) if kind in DRAWN and t1ws else None
    if own.get("space") in T1W_SPACES:
        return of_t1w
    if own.get("space", _SCANNER_SPACES[0]) not in (*_SCANNER_SPACES, wanted.get("space")):
        return None
    if kind == "b1" and (intended := found.metadata().get("IntendedFor")):
        targets = intended if isinstance(intended, list) else [intended]
        return (1,) if any(_stands_for(str(target), scan) for target in targets) else None
    agreement = {key: same(key, own[key], wanted[key]) for key in _SCAN_ENTITIES if key in own and key in wanted}
    # A B1 map is a scan of its own: only its run has to agree.
    if not all(agrees for key, agrees in agreement.items() if kind != "b1" or key == "run"):
        # Another run's file is no sign of the T1-weighted image, whose runs are counted in the same way.
        return of_t1w if agreement.get("acq") is False and any(is_named_after(found, t1w) for t1w in t1ws) else None
    foreign = kind != "b1" and any(key in own and key not in wanted for key in _SCAN_ENTITIES)
    return 0, sum(agreement.values()), usual, not foreign


def _stands_for(target: str, scan: MeseScan) -> bool:
    """Whether a path or BIDS URI names one of the scan's images, or a map that is derived from them."""
    name = re.split(r"[/\\:]", target)[-1]
    suffix, entities = name.partition(".")[0].rpartition("_")[2], parse_entities(name)
    if suffix == "MESE":
        return any(name.partition(".")[0] == file.path.name.partition(".")[0] for file in scan.files)
    own = scan.entities, parse_entities(scan.name)
    return suffix in _DERIVED and any(
        all(same(key, entities[key], each.get(key)) for key in ("sub", "ses", *_SCAN_ENTITIES) if key in entities)
        for each in own
    )


def b1_unit(b1: Companion) -> str | None:
    """The unit that the map's sidecar states, if it does. BIDS lists the unit of a TB1map as "arbitrary"."""
    stated = str(b1.metadata().get("Units") or "n/a").strip().lower()
    if stated in ("n/a", "arbitrary"):
        return None
    if unit := _B1_UNITS.get(stated):
        return unit
    raise InputError(
        f"The sidecar of {b1.file.path} does not give its Units as percent, ratio or degrees. "
        "Give --b1-unit, or leave B1 maps out with --b1-filter none."
    )
