"""DICOM exports: classic files, one for each slice and echo, or enhanced multi-frame ones."""

from collections.abc import Sequence
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.io.request import Request
from t2spectra.io.scanner.dicom_headers import read_frames
from t2spectra.io.scanner.find import is_dicom
from t2spectra.io.scanner.stack import stack_frames


def read_dicom(paths: Sequence[Path], request: Request) -> Scan:
    """The multi-echo series among these files; any that hold no MR image are passed over."""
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
