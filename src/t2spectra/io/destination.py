"""Where a run saves its files, and which files there it may replace.

A run's record lists its files with their checksums. A later run replaces or deletes those that are listed and
unchanged, and no others.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.core.versions import FORMAT_VERSIONS, stored_version
from t2spectra.io.files import read_json, write_json
from t2spectra.io.staging import Swap, files_in, locked

Record = dict[str, Any]
LONGEST_SAVE_S = 600


@dataclass(frozen=True)
class Destination:
    folder: Path
    record: str  # the name of the JSON file that lists the others
    kind: str  # in `FORMAT_VERSIONS`
    marker: str = ""  # the file that is there only beside a whole set; by default the record
    overwrite: bool = True
    inputs: Sequence[Any] = ()  # what the run was given; those that name a file keep it safe
    unlisted: Sequence[str] = ()  # the files of a run of release 0.1.0 that kept no list

    @contextmanager
    def held(self, names: Iterable[str] = (), wait: bool = False) -> Iterator[None]:
        """Keep other runs out. `names` are files that will come: a clash with one is refused at once."""
        with locked(self.folder / self.record, wait):
            self._swap().settle()
            self.check(names)
            yield

    def check(self, names: Iterable[str]) -> list[str]:
        """Refuse unless these files can be written. Gives those of the earlier run, which then go."""
        inputs = [Path(each) for each in self.inputs if isinstance(each, str | Path) and os.path.isfile(each)]  # noqa: PTH113

        def is_input(name: str) -> bool:
            return any((self.folder / name).exists() and path.samefile(self.folder / name) for path in inputs)

        earlier, names = self._earlier(), {self.record, *names}
        taken = sorted(name for name in names if os.path.lexists(self.folder / name))
        if name := next(filter(is_input, taken), None):
            raise InputError(f"{self.folder / name} is an input, and an output would replace it. Save elsewhere.")
        if self.record in earlier and not self.overwrite:
            raise InputError(f"{self.folder} already holds a {self.kind}. Choose another folder, or use --overwrite.")
        subfolders = {parent for name in names for parent in Path(name).parents[:-1]}
        foreign = [name for name in taken if name not in earlier]
        foreign += [name.as_posix() for name in subfolders if _bars_a_folder(self.folder / name)]
        if foreign:
            listed = ", ".join(foreign[:5]) + (f" and {len(foreign) - 5} more" if foreign[5:] else "")
            raise InputError(
                f"In {self.folder}, outputs would replace what t2spectra has no record of writing, or what was changed "
                f"since: {listed}. Move that away, or choose another folder."
            )
        return [name for name in earlier if not is_input(name)]

    @contextmanager
    def writing(self, record: Record) -> Iterator[Path]:
        """While held: give an empty folder. If all goes well, its files and `record` replace the earlier run's."""
        swap = self._swap()
        try:
            swap.new.mkdir(parents=True)
            yield swap.new
            files = {name: _checksum(swap.new / name) for name in files_in(swap.new)}
            versions = {"format_version": FORMAT_VERSIONS[self.kind], "versions": {"t2spectra": version("t2spectra")}}
            write_json(swap.new / self.record, versions | record | {"files": files})
            swap.commit(self.check(files))
        finally:
            swap.settle()

    def last_record(self) -> Record:
        """Empty if it is missing, damaged or another program's."""
        try:
            record = read_json(self.folder / self.record)
        except InputError:
            return {}
        if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
            return {}
        stored_version(record, self.kind, self.folder / self.record)
        return record

    def listed(self, record: Record) -> dict[str, dict[str, int]]:
        """What a record knows of each file. Release 0.1.0 kept names alone, or in BIDS names and sizes."""
        files = record["files"] if _lists_our_files(record) else self.unlisted
        known = files if isinstance(files, dict) else {name: {} for name in files}
        return {
            name: about if isinstance(about, dict) else {"size": about}
            for name, about in known.items()
            if not Path(name).anchor and ".." not in Path(name).parts
        }

    def _earlier(self) -> list[str]:
        record = self.last_record()
        own = [name for name, about in self.listed(record).items() if self._is_unchanged(self.folder / name, about)]
        return [*own, self.record] if _lists_our_files(record) or (record and self.unlisted) else own

    def _is_unchanged(self, path: Path, about: dict[str, int]) -> bool:
        if not path.is_file():
            return False
        if about:
            return about["size"] == path.stat().st_size and about.items() <= _checksum(path).items()
        # With a name alone to go by, a file must have been written just before the marker.
        marker = self.folder / (self.marker or self.record)
        return marker.exists() and 0 <= marker.stat().st_mtime - path.stat().st_mtime < LONGEST_SAVE_S

    def _swap(self) -> Swap:
        return Swap(self.folder / self.record, self.marker or self.record)


def _lists_our_files(record: Record) -> bool:
    return isinstance(record.get("files"), dict | list) and "t2spectra" in str(record.get("versions"))


def _bars_a_folder(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _checksum(path: Path) -> dict[str, int]:
    size, crc = path.stat().st_size, 0
    with path.open("rb") as file:
        if path.suffix == ".gz":  # it ends with a checksum of its content, which spares reading the large maps
            file.seek(max(size - 8, 0))
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return {"size": size, "crc32": crc}
