"""What all readers and writers ask of a file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from t2spectra.core.errors import InputError
from t2spectra.io.limits import MAX_TEXT_BYTES


def extension(path: Path) -> str:
    """In lower case, and with a `.gz` that follows it."""
    last = path.suffix.lower()
    return Path(path.stem).suffix.lower() + last if last == ".gz" else last


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(extension(path))]


def check_file(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Copy or export it again.")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's failure to decode a file into a refusal that names the file."""
    check_file(path)
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # decoders raise nearly any type on a damaged file
        raise InputError(f"{path} is damaged, cut short or not {kind} ({error}). Copy or export it again.") from error


def check_text_file(path: Path) -> None:
    check_file(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_TEXT_BYTES:,} bytes for text. Save it as a NumPy array.")


def read_text(path: Path) -> str:
    check_text_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding (in Excel: CSV UTF-8).") from error


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(read_text(path))


def write_json(path: Path, content: Any) -> None:
    """NumPy's arrays and numbers are written as plain ones."""
    path.write_text(json.dumps(content, indent=2, default=lambda value: value.tolist()) + "\n", "utf-8")
