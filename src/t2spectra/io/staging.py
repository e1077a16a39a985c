"""Outputs that appear whole or not at all."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from t2spectra.core.errors import InputError

SCRATCH_PREFIX = ".t2spectra-partial-"


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder, so the outputs cannot go in it. Choose another output folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not writable. Choose another output folder.")


@contextmanager
def staged(folder: Path, marker: str, replaces: Collection[str] | None = None) -> Iterator[Path]:
    """Give an empty folder, whose files move to `folder` if the block ends well.

    A new folder appears in one step. In one that exists, the file `marker` goes first and comes last, so it is there
    only beside a complete set. With `replaces`, those files go, as do any in the way; without, none is touched.
    """
    home = folder if folder.exists() else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=home) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        if not folder.exists():
            new.rename(folder)
            return
        coming = sorted((path.name for path in new.iterdir()), key=lambda name: name == marker)
        going = [path.name for path in folder.iterdir() if path.name in coming or path.name in (replaces or ())]
        if going and replaces is None:
            raise InputError(f"{folder / going[0]} exists. Choose another folder, or use --overwrite.")
        if folders := [name for name in going if (folder / name).is_dir()]:
            raise InputError(f"{folder / folders[0]} is a folder, where an output must go. Move it away.")
        old.mkdir()
        going.sort(key=lambda name: name != marker)
        _move_all([(folder / name, old / name) for name in going] + [(new / name, folder / name) for name in coming])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` in one step, as jobs that run side by side need."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those that were made."""
    made = []
    try:
        for source, target in moves:
            made.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(made):
            if not os.path.lexists(source):
                target.rename(source)
        raise
