"""Files in, a calibration's file out: what `t2spectra calibrate` does."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.scan import Scan
from t2spectra.fitting.calibrate import calibrate
from t2spectra.io.load import load
from t2spectra.io.maps import load_map
from t2spectra.io.results.calibration import read_calibration, write_calibration
from t2spectra.io.staging import named_output, replacing


def calibrate_files(
    inputs: Sequence[Path],
    output: Path,
    *,
    masks: Sequence[Path] | None = None,
    reading: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Calibration:
    if masks and len(masks) != len(inputs):
        raise InputError(f"There are {len(inputs)} scans and {len(masks)} masks. Give one for each scan, or none.")

    def scans() -> Iterator[tuple[Scan, np.ndarray | None]]:
        for number, path in enumerate(inputs):
            progress("Reading", number, len(inputs))
            scan = load(path, lazy=True, **(reading or {}))
            yield scan, load_map(masks[number], scan, "mask")[0] if masks else None
        progress("Calibrating", 0, 1)

    with named_output(output, overwrite):
        if output.exists():
            read_calibration(output)  # nothing else is ever replaced
        found = calibrate(scans(), **options)
        with replacing(output) as path:
            write_calibration(found, path)
    return found
