"""What the output folder remembers of each scan, so that a rerun does only what is missing or has changed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2spectra.io.bids.derivatives import ScanFiles
from t2spectra.io.destination import Destination, Record
from t2spectra.io.files import check_file
from t2spectra.io.results.folder import RECORD
from t2spectra.io.staging import replacing

_SIGNATURE = "t2spectra: "  # tells our note of an error from another file of that name


def fingerprints(paths: Sequence[Path]) -> list[dict[str, Any]]:
    for path in paths:
        check_file(path)
    return [{"name": path.name, "stamp": _stamp(path), "sha256": _digest(path)} for path in paths]


def unchanged(paths: Sequence[Path], recorded: Sequence[Mapping[str, Any]]) -> bool:
    """By content, so that a copied study is not fitted again. An untouched file need not be read to tell."""
    return len(paths) == len(recorded) and all(
        path.name == old["name"] and path.is_file() and (_stamp(path) == old["stamp"] or _digest(path) == old["sha256"])
        for path, old in zip(paths, recorded, strict=True)
    )


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class ScanOutputs:
    """One scan's files, in a folder that it may share with other scans."""

    folder: Path
    scan: str
    lead: str = "mwf"

    def path(self, name: str) -> Path:
        return self.folder / ScanFiles(scan=self.scan).name(name)

    def map_path(self, output: str) -> Path:
        return self.folder / ScanFiles(scan=self.scan).holding(output)[0]

    @property
    def destination(self) -> Destination:
        """Its marker is the leading map, which is what people look for."""
        files = ScanFiles(scan=self.scan)
        return Destination(self.folder, files.name(RECORD), "fit", marker=files.holding(self.lead)[0])

    def finished(self) -> Record | None:
        """The record of the last fit, if all its files are there and whole."""
        record = self.destination.last_record()
        sizes = {self.folder / name: about.get("size") for name, about in self.destination.listed(record).items()}
        whole = all(path.is_file() and path.stat().st_size == size for path, size in sizes.items())
        return record if sizes and whole else None

    def error(self) -> str | None:
        """Why the last attempt failed, if it did. The files of an earlier fit are kept."""
        note = self._note()
        # Release 0.1.0 did not sign its notes. Those are never removed, so a finished fit overrules them.
        if note and (note.startswith(_SIGNATURE) or not self.finished()):
            return note.removeprefix(_SIGNATURE).strip()
        return None

    def set_error(self, message: str | None) -> None:
        if (note := self._note()) is not None and not note.startswith(_SIGNATURE):
            return
        if message is None:
            self.path("error.txt").unlink(missing_ok=True)
            return
        with replacing(self.path("error.txt")) as path:
            path.write_text(f"{_SIGNATURE}{message}\n", "utf-8", "replace")

    def _note(self) -> str | None:
        path = self.path("error.txt")
        return path.read_text("utf-8", "replace") if path.is_file() else None
