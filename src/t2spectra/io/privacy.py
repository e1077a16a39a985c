"""Keeps the patient and the site out of the names that reach a message or an output."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from isal import isal_zlib

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import warnings_ignored

DETAILS = ("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber", "InstitutionName", "StationName")
BIDS_NAME = re.compile(
    r"sub-[^\W_]+(_(ses|task|acq|ce|rec|dir|run|echo|flip|inv|mt|part|chunk|space|desc)-[a-zA-Z0-9+]+)*"
    r"_(MESE|MEGRE|T2w|PDw|PDT2)\.nii(\.gz)?"
)
_BLOCK_BYTES = 2**20


def mask_details(name: str, details: Iterable[str]) -> str:
    """Hide each word of `details` in a file's name, since scanners name files after the patient."""
    words = {word for detail in details for word in re.findall(r"[^\W_]{2,}", detail)}
    pattern = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.sub(pattern, "*", name, flags=re.IGNORECASE) if words else name


def without_details(name: str, header: Any) -> str:
    """A file's name, less what its DICOM header or sidecar shows to be the patient's or the site's."""
    return mask_details(name, (str(header.get(key) or "") for key in DETAILS))


@contextmanager
def reading_in_private(refusal: Callable[[], str]) -> Iterator[None]:
    """A library's warnings and errors can quote any header value, so none of them is passed on."""
    try:
        with warnings_ignored:
            yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception:
        raise InputError(refusal()) from None


def anonymous_name(kind: str, paths: Iterable[Path]) -> str:
    """What outputs call an input, since people too name files after patients: its kind, and its bytes' checksum."""
    checksum = 0
    for path in dict.fromkeys(paths):
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                checksum = isal_zlib.crc32(block, checksum)
    return f"{kind} (CRC-32 {checksum:08x})"
