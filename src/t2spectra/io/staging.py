"""Files that appear whole or not at all, written by one run at a time."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from t2spectra.core.errors import InputError
from t2spectra.core.signals import handling

SCRATCH_PREFIX = ".t2spectra-partial-"


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder, so the outputs cannot go in it. Choose another output folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not writable. Choose another output folder.")


@contextmanager
def locked(path: Path, wait: bool = False) -> Iterator[None]:
    """Keep other runs from writing `path`. The lock dies with its process, and a run that fails leaves no folder."""
    check_writable(path.parent)
    made = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=wait)
    except filelock.Timeout as error:
        raise InputError(f"Another run is writing {path}. Wait for it, or choose another output.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # while it is held, so that a waiting run sees it gone; Windows removes it on release
            Path(lock.lock_file).unlink()
        lock.release()
        _remove_empty(made)


@contextmanager
def named_output(path: Path, overwrite: bool) -> Iterator[None]:
    """Hold a single file that the user named."""
    with locked(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Choose another name.")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` in one step, as jobs that run side by side need."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if _is_entry(path))


class Swap:
    """Exchanges one set of files for another, under the lock of `record`.

    All the old files leave before any new one comes. `marker` leaves first and comes last, so it lies only beside a
    whole set. The names of the scratch folders tell `settle` how far a swap had come when its process was killed.
    """

    def __init__(self, record: Path, marker: str) -> None:
        self._folder, self._marker = record.parent, marker
        self._scratch = record.with_name(SCRATCH_PREFIX + record.name)
        self.new, self._old, self._coming = (self._scratch / name for name in ("new", "old", "coming"))

    def commit(self, going: Iterable[str]) -> None:
        """Replace the files `going` by those in `new`."""
        going = sorted(going, key=lambda name: name != self._marker)
        with uninterrupted():
            try:
                for name in going:
                    _move(self._folder / name, self._old / name)
                self.new.rename(self._coming)  # from here on, the new files count
            finally:
                self.settle()
            _remove_empty(self._folder / parent for name in going for parent in Path(name).parents[:-1])

    def settle(self) -> None:
        """Bring in the new files if all the old have left, and else the old ones back."""
        source = self._coming if self._coming.exists() else self._old
        for name in sorted(files_in(source), key=lambda name: name == self._marker):
            if os.path.lexists(self._folder / name):
                raise InputError(f"{self._folder / name} is in the way of a save that was cut short. Move it away.")
            _move(source / name, self._folder / name)
        for folder in (self._old, self._scratch):  # in this order, or a kill between could bring old files back
            if folder.exists():
                shutil.rmtree(folder)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and the requests to stop until the block has ended."""
    received: list[int] = []
    try:
        with handling(("SIGINT", "SIGTERM", "SIGHUP"), lambda number, _: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


def _is_entry(path: Path) -> bool:
    return path.is_symlink() or not path.is_dir()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
