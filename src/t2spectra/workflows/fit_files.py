"""Files in, files out: what `t2spectra fit` does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.core.settings import Settings
from t2spectra.core.tissue import load_tissue
from t2spectra.fitting.fit import fit
from t2spectra.io.destination import Destination
from t2spectra.io.files import check_file
from t2spectra.io.load import load
from t2spectra.io.maps import Kind, load_map
from t2spectra.io.results.folder import RECORD, FitFiles
from t2spectra.workflows.anatomy.placement import Placement
from t2spectra.workflows.anatomy.request import AnatomyRequest
from t2spectra.workflows.save import coming_files, regions_of, write_fit


def fit_files(
    inputs: Sequence[Path],
    folder: Path,
    *,
    reading: Mapping[str, Any] | None = None,
    anatomy: AnatomyRequest | None = None,
    b1: Path | None = None,
    overwrite: bool = False,
    report: bool = True,
    distribution: bool = True,
    progress: Progress = no_progress,
    **settings: Any,
) -> Result:
    """`reading` holds keywords for `load`. Whatever can be refused is refused before the fit starts."""
    reading, request = reading or {}, anatomy or AnatomyRequest()
    given = [*inputs, *request.paths, b1, *reading.values(), *settings.values()]
    destination = Destination(folder, RECORD, "fit", overwrite=overwrite, inputs=given)
    parts: dict[str, Any] = {"report": report, "distribution": distribution}
    with destination.held():
        request.check()
        request.check_tissue(load_tissue(Settings(tissue=settings.get("tissue", "brain")).tissue))
        if b1:
            check_file(b1)
        progress("Reading", 0, 1)
        scan, maps = load_maps(load(inputs, lazy=True, **reading), {"b1": b1})
        files = FitFiles.of(scan)
        destination.check(coming_files(files, labels=request.has_regions, **parts) + request.coming_files(files.name))
        placement = placed(scan, request, settings.get("threads"), progress)
        result = placement.judged(fit(scan, mask=placement.mask, b1=maps.get("b1"), progress=progress, **settings))
        del scan  # a signal that was read whole is not needed to write
        regions = regions_of(result, placement, None, progress)
        write_fit(result, destination, files, regions, placement=placement, progress=progress, **parts)
    return result


def placed(scan: Scan, request: AnatomyRequest, threads: int | None, progress: Progress = no_progress) -> Placement:
    """A plain fit does without the libraries of anatomy."""
    if not (request.paths or request.brain):
        return Placement()
    from t2spectra.workflows.anatomy.place import place
    from t2spectra.workflows.regions import checked_layers

    if request.needs_anatomy:
        progress("Finding the anatomy", 0, 1)
    placement = place(scan, request, threads)
    if placement.has_regions:
        checked_layers(placement, scan.shape)
    return placement


def load_maps(scan: Scan, paths: Mapping[Kind, Path | None]) -> tuple[Scan, dict[Kind, np.ndarray]]:
    """The given maps on the scan's grid, and the scan with notes on how they got there."""
    maps = {}
    for kind, path in paths.items():
        if path is not None:
            maps[kind], notes = load_map(path, scan, kind)
            scan = replace(scan, notes=scan.notes + notes)
    return scan, maps
