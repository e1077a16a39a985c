"""Saves a result, in a folder of its own or in a BIDS dataset: maps, tables of regions, the report and the record."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.paths import expanded
from t2spectra.core.result import Result
from t2spectra.io.destination import Destination
from t2spectra.io.results.calibration import CALIBRATION, write_calibration
from t2spectra.io.results.folder import RECORD, FitFiles, describe

if TYPE_CHECKING:
    from t2spectra.fitting.regions import Regions

REPORT = "report.html"
REGION_FILES = ("regions.tsv", "regions_spectra.tsv", "regions_decays.tsv")

Further = Mapping[str, Callable[[Path], object]]
"""More files: each one's name in a fit's own folder, which may hold a subfolder, and what writes it to a path."""


def save(
    result: Result,
    folder: str | Path,
    *,
    overwrite: bool = False,
    report: bool = True,
    distribution: bool = True,
    labels: np.ndarray | None = None,
    label_names: Mapping[int, str] | str | Path | None = None,
    progress: Progress = no_progress,
) -> None:
    """Write every output to `folder`, whole or not at all. `labels`, of the maps' shape, adds the table of regions.

    `overwrite` replaces the files of an earlier fit there, as that fit left them. No other file is ever touched.
    """
    label_names = expanded(label_names)
    destination = Destination(expanded(Path(folder)), RECORD, "fit", overwrite=overwrite, inputs=[label_names])
    files, parts = FitFiles.of(result), {"report": report, "distribution": distribution}
    with destination.held(coming_files(files, result.voxels, labels=labels is not None, **parts)):
        regions = regions_of(result, labels, label_names, progress)
        write_fit(result, destination, files, regions, report=report, distribution=distribution, progress=progress)


def coming_files(
    files: FitFiles, outputs: Iterable[str] = OUTPUTS, *, report: bool, distribution: bool, labels: bool
) -> list[str]:
    """What `write_fit` may write, so that a clash is refused before the work. It checks what it did write itself."""
    maps = [file for name in _wanted(outputs, distribution) for file in files.holding(name)]
    return maps + [files.name(file) for file in [CALIBRATION] + [REPORT] * report + [*REGION_FILES] * labels]


def regions_of(result: Result, labels: np.ndarray | None, names: Any, progress: Progress) -> "Regions | None":
    if labels is None:
        return None
    from t2spectra.workflows.regions import summarise_regions

    progress("Summarising regions", 0, 1)
    return summarise_regions(result, labels, names)


def write_fit(
    result: Result,
    destination: Destination,
    files: FitFiles,
    regions: "Regions | None" = None,
    *,
    report: bool = True,
    distribution: bool = True,
    further: Further | None = None,
    more_record: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> None:
    """Every fit is saved here, to a destination that is held. `files` names its files."""
    names = _wanted(result.voxels, distribution)
    with destination.writing(describe(result, names, files) | dict(more_record or {})) as staging:
        files.write(result, staging, names, progress)
        if result.calibration:
            write_calibration(result.calibration, staging / files.name(CALIBRATION))
        if regions is not None:
            from t2spectra.workflows.regions import write_regions

            write_regions(regions, staging, files.name(""))
        if report:
            from t2spectra.report.page import write_report

            progress("Writing the report", 0, 1)
            write_report(result, staging / files.name(REPORT), regions, study=files.study_page)
        for name, write in (further or {}).items():
            path = staging / files.name(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path)


def _wanted(outputs: Iterable[str], distribution: bool) -> list[str]:
    return [name for name in outputs if distribution or name != "distribution"]
