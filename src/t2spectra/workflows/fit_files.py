"""Files in, files out: what `t2spectra fit` does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.fitting.fit import fit
from t2spectra.io.destination import Destination
from t2spectra.io.files import check_file
from t2spectra.io.load import load
from t2spectra.io.maps import Kind, load_map
from t2spectra.io.results.folder import RECORD, FitFiles
from t2spectra.workflows.save import coming_files, regions_of, write_fit


def fit_files(
    inputs: Sequence[Path],
    folder: Path,
    *,
    reading: Mapping[str, Any] | None = None,
    mask: Path | None = None,
    labels: Path | None = None,
    label_names: Path | None = None,
    b1: Path | None = None,
    overwrite: bool = False,
    report: bool = True,
    distribution: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> Result:
    """`reading` holds keywords for `load`. Whatever can be refused is refused before the fit starts."""
    reading, beside = reading or {}, [mask, labels, label_names, b1]
    given = [*inputs, *beside, *reading.values(), *settings.values()]
    destination = Destination(folder, RECORD, "fit", overwrite=overwrite, inputs=given)
    with destination.held():
        for path in filter(None, beside):
            check_file(path)
        names = _read_names(label_names, labels)
        progress("Reading", 0, 1)
        scan, maps = load_maps(load(inputs, lazy=True, **reading), {"mask": mask, "labels": labels, "b1": b1})
        files = FitFiles.of(scan)
        destination.check(coming_files(files, report=report, distribution=distribution, labels=bool(labels)))
        result = fit(scan, mask=maps.get("mask"), b1=maps.get("b1"), progress=progress, **settings)
        del scan  # a signal that was read whole is not needed to write
        regions = regions_of(result, maps.get("labels"), names, progress)
        write_fit(result, destination, files, regions, report=report, distribution=distribution, progress=progress)
    return result


def load_maps(scan: Scan, paths: Mapping[Kind, Path | None]) -> tuple[Scan, dict[Kind, np.ndarray]]:
    """The given maps on the scan's grid, and the scan with notes on how they got there."""
    maps = {}
    for kind, path in paths.items():
        if path is not None:
            maps[kind], notes = load_map(path, scan, kind)
            scan = replace(scan, notes=scan.notes + notes)
    return scan, maps


def _read_names(path: Path | None, labels: Path | None) -> dict[int, str] | None:
    if path is None:
        return None
    if labels is None:
        raise InputError(f"{path} names regions, but there is no label image. Add --labels FILE.")
    from t2spectra.io.lookup import read_label_names

    return read_label_names(path)
