"""A BIDS dataset: its file names, its multi-echo scans, and the inheritance of sidecars."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.io.nifti.sidecar import read_sidecar

IMAGE_EXTENSIONS = (".nii", ".nii.gz")
MAP_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "run", "chunk")  # all that a map's name may hold, in order

Entities = dict[str, str]

_NAME = re.compile(r"((?:[a-z]+-[^_./]+_)*)([A-Za-z0-9]+)(\..+)")
_INDICES = ("run", "echo", "chunk")


@dataclass(frozen=True)
class File:
    path: Path
    entities: Entities
    suffix: str
    extension: str

    def has(self, entities: Entities) -> bool:
        return _marks(entities) <= self.marks

    @cached_property
    def marks(self) -> frozenset[tuple[str, str]]:
        """Its entities, as a set within which those of its sidecars lie."""
        return _marks(self.entities)


def _marks(entities: Entities) -> frozenset[tuple[str, str]]:
    return frozenset((key, _plain(key, value)) for key, value in entities.items())


def same(key: str, value: str | None, other: str | None) -> bool:
    return (value and _plain(key, value)) == (other and _plain(key, other))


def _plain(key: str, value: str) -> str:
    """run-01 is run-1, while sub-01 is not sub-1."""
    return (value.lstrip("0") or "0") if key in _INDICES else value


def parse_entities(text: str) -> Entities:
    return dict(re.findall(r"([a-z]+)-([^_]+)", text))


def list_files(folder: Path) -> list[File]:
    """Those with a BIDS name. A link with no target, as in a DataLad dataset, is listed so that its scan fails."""
    names = ((path, _NAME.fullmatch(path.name)) for path in (sorted(folder.iterdir()) if folder.is_dir() else ()))
    return [File(path, parse_entities(name[1]), name[2], name[3]) for path, name in names if name]


def read_merged(sidecars: Iterable[Path]) -> dict[str, Any]:
    return {key: value for path in sidecars for key, value in read_sidecar(path).items()}


class Dataset:
    """Raw or derivative. Its top folder, which grows with the study, is listed only once."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Give the top folder of a BIDS dataset, which holds sub-*.")
        self.root = root.resolve()
        self._top = list_files(self.root)

    def inherited(self, files: Sequence[File], extension: str = ".json") -> list[list[Path]]:
        """For each of these files of one folder, the sidecars that apply to it, from the most general."""
        relative = files[0].path.parent.relative_to(self.root)
        levels = [self._top, *(list_files(self.root / level) for level in [*reversed(relative.parents[:-1]), relative])]
        sidecars = [
            sidecar
            for level in levels
            for sidecar in sorted(level, key=lambda sidecar: len(sidecar.entities))
            if (sidecar.suffix, sidecar.extension) == (files[0].suffix, extension)
        ]
        return [[sidecar.path for sidecar in sidecars if sidecar.marks <= file.marks] for file in files]

    def participants(self, labels: Sequence[str] = ()) -> list[str]:
        """All, or those asked for; with or without `sub-`."""
        present = sorted(path.name for path in self.root.glob("sub-*") if path.is_dir())
        if not present:
            raise InputError(f"{self.root} has no sub-* folder. Give the top folder of a BIDS dataset.")
        wanted = sorted({f"sub-{label}" for label in _labels(labels, "sub-")})
        if absent := sorted(set(wanted) - set(present)):
            raise InputError(f"{self.root} has no {', '.join(absent)}. Give labels like {present[0][4:]}.")
        return wanted or present

    def scans(self, participant: str, sessions: Sequence[str] = ()) -> Iterator["MeseScan"]:
        home = self.root / participant
        for folder in [home, *sorted(home.glob("ses-*"))]:
            if sessions and folder.name.removeprefix("ses-") not in _labels(sessions, "ses-"):
                continue
            groups = defaultdict(list)
            for file in list_files(folder / "anat"):
                if file.suffix == "MESE" and "sub" in file.entities:
                    own = {key: value for key, value in file.entities.items() if key not in ("echo", "part")}
                    groups[frozenset(own.items())].append(file)
            for files in groups.values():
                if any(file.extension in IMAGE_EXTENSIONS for file in files):
                    yield MeseScan(self, tuple(files))


def _labels(typed: Sequence[str], prefix: str) -> list[str]:
    return [label.removeprefix(prefix) for text in typed for label in re.findall(r"[^,\s/]+", text)]


@dataclass(frozen=True)
class MeseScan:
    """The files, sidecars among them, whose names differ only in `echo` and `part`."""

    dataset: Dataset
    files: tuple[File, ...]

    @property
    def entities(self) -> Entities:
        return {key: value for key, value in self.files[0].entities.items() if key not in ("echo", "part")}

    @property
    def folder(self) -> Path:
        """Relative to the dataset."""
        return self.files[0].path.parent.relative_to(self.dataset.root)

    @property
    def name(self) -> str:
        """What its outputs' names start with. Entities that a map may not have, such as `dir`, join `acq`."""
        entities = self.entities
        extra = "".join(key + value for key, value in entities.items() if key not in MAP_ENTITIES)
        entities["acq"] = entities.get("acq", "") + extra
        return "_".join(f"{key}-{entities[key]}" for key in MAP_ENTITIES if entities.get(key))

    def echoes(self) -> dict[Path, list[Path]]:
        """Each magnitude image, or else each real and imaginary one, with its sidecars."""
        present = {file.entities.get("part", "mag") for file in self.files if file.extension in IMAGE_EXTENSIONS}
        parts = {"real", "imag"} if "mag" not in present and {"real", "imag"} <= present else {"mag"}
        files = [file for file in self.files if file.entities.get("part", "mag") in parts]
        images = [file for file in files if file.extension in IMAGE_EXTENSIONS]
        if not images:
            raise InputError(f"{self.name} has no magnitude images. Add those with part-mag.")
        for file in files:
            if "echo" in file.entities and not any(file.marks <= image.marks for image in images):
                raise InputError(f"{file.path} has no image. Restore that echo, or remove its sidecar too.")
        return dict(zip((image.path for image in images), self.dataset.inherited(images), strict=True))
