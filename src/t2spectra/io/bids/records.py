"""What the output folder remembers of each scan, so that a rerun does only what is missing or has changed."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.io.bids.derivatives import image_name
from t2spectra.io.files import check_file, read_json, write_json
from t2spectra.io.results.folder import FORMAT_VERSION
from t2spectra.io.staging import SCRATCH_PREFIX, replacing, staged

Record = dict[str, Any]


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

    def path(self, ending: str) -> Path:
        return self.folder / f"{self.scan}_{ending}"

    def _record(self) -> Record:
        """Empty if it is missing or damaged."""
        path = self.path("fit.json")
        try:
            record = read_json(path)
        except InputError:
            return {}
        if not isinstance(record, dict) or not isinstance(found := record.get("format_version"), int):
            return {}
        if found > FORMAT_VERSION:
            raise InputError(f"{path} has format version {found}, which is newer. Upgrade t2spectra.")
        return record

    def finished(self) -> Record | None:
        """The record of the last fit, if all its files are there and whole."""
        record = self._record()
        sizes = {self.folder / name: size for name, size in record.get("files", {}).items()}
        return (
            record if sizes and all(path.is_file() and path.stat().st_size == sizes[path] for path in sizes) else None
        )

    @contextmanager
    def writing(self, record: Record) -> Iterator[Path]:
        """Give an empty folder for the files. They and `record` then replace those of the last fit.

        The MWF map, which is what people look for, goes first and comes last: it is there only beside a whole set.
        """
        marker, record_name = image_name(self.scan, "mwf"), self.path("fit.json").name
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in (marker, record_name):
            for left_by_a_kill in list(self.folder.glob(f"{SCRATCH_PREFIX}*/*/{name}")):
                shutil.rmtree(left_by_a_kill.parents[1], ignore_errors=True)
        with staged(self.folder, marker, list(self._record().get("files", ()))) as staging:
            (staging / record_name).touch()  # tells whose scratch folder this is
            yield staging
            sizes = {path.name: path.stat().st_size for path in sorted(staging.iterdir()) if path.name != record_name}
            write_json(staging / record_name, record | {"files": sizes})

    def error(self) -> str | None:
        """Why the last attempt failed, if it did. The files of an earlier fit are kept."""
        path = self.path("error.txt")
        return path.read_text("utf-8").strip() if path.is_file() else None

    def set_error(self, message: str | None) -> None:
        if message is None:
            self.path("error.txt").unlink(missing_ok=True)
            return
        with replacing(self.path("error.txt")) as path:
            path.write_text(message + "\n", "utf-8")
