"""DICOM exports: classic files, one for each slice and echo, or enhanced multi-frame ones."""

from collections.abc import Sequence
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.io.request import Request
from t2spectra.io.scanner.stack import stack_frames


def is_dicom(path: Path) -> bool:
    """Whether a file starts as DICOM does, whatever its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    # Some archives store the bare data set, which opens with one of the first elements of group 0008.
    return start[128:] == b"DICM" or start[:4] in (b"\x08\x00\x00\x00", b"\x08\x00\x05\x00", b"\x08\x00\x08\x00")


def read_dicom(paths: Sequence[Path], request: Request) -> Scan:
    """The multi-echo series among these files; any that hold no MR image are passed over."""
    from t2spectra.io.scanner.dicom_headers import read_frames

    # Archives often hold a file twice.
    unique = {
        (identity, frame.index, frame.order, frame.run, frame.series, frame.part, frame.echo, frame.origin): frame
        for path in paths
        if is_dicom(path)
        for identity, frame in read_frames(path.absolute())
    }
    if not unique:
        raise InputError(
            f"None of the {len(paths)} file(s) is a DICOM MR image. Give the folder that holds the scan's images."
        )
    return stack_frames(list(unique.values()), request.series, "DICOM")
