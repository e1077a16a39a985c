"""Saves a result, in a folder of its own or in a BIDS dataset: maps, tables of regions, the report and the record."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.parallel import Progress, meanwhile, no_progress
from t2spectra.core.paths import expanded
from t2spectra.core.result import Result
from t2spectra.io.destination import Destination
from t2spectra.io.results.calibration import CALIBRATION, write_calibration
from t2spectra.io.results.folder import RECORD, FitFiles, describe
from t2spectra.workflows.anatomy.placement import Placement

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
    anatomy: Placement | None = None,
    progress: Progress = no_progress,
) -> None:
    """Write every output to `folder`, whole or not at all. `labels`, of the maps' shape, adds the table of regions.

    `anatomy`, from `find_anatomy`, adds its regions instead, its files, and its alignment to the verdict.
    `overwrite` replaces the files of an earlier fit there, as that fit left them. No other file is ever touched.
    """
    if anatomy and labels is not None:
        raise InputError("Both labels and an anatomy are given. Give the label image to `find_anatomy`.")
    result, label_names = anatomy.judged(result) if anatomy else result, expanded(label_names)
    destination = Destination(expanded(Path(folder)), RECORD, "fit", overwrite=overwrite, inputs=[label_names])
    files = FitFiles.of(result)
    parts: dict[str, Any] = {"report": report, "distribution": distribution}
    with destination.held(coming_files(files, result.voxels, labels=labels is not None, **parts)):
        regions = regions_of(result, anatomy or labels, label_names, progress)
        write_fit(result, destination, files, regions, placement=anatomy, progress=progress, **parts)


def coming_files(
    files: FitFiles, outputs: Iterable[str] = OUTPUTS, *, report: bool, distribution: bool, labels: bool
) -> list[str]:
    """What `write_fit` may write, so that a clash is refused before the work. It checks what it did write itself."""
    maps = [file for name in _wanted(outputs, distribution) for file in files.holding(name)]
    return maps + [files.name(file) for file in [CALIBRATION] + [REPORT] * report + [*REGION_FILES] * labels]


def regions_of(
    result: Result, labels: np.ndarray | Placement | None, names: Any, progress: Progress
) -> "Regions | None":
    if labels is None or (isinstance(labels, Placement) and not labels.has_regions):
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
    placement: Placement | None = None,
    report: bool = True,
    distribution: bool = True,
    further: Further | None = None,
    more_record: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> None:
    """Every fit is saved here, to a destination that is held. `files` names its files.

    `placement` adds the anatomy's files and outlines; the result has been `judged` by it already.
    """
    names = _wanted(result.voxels, distribution)
    of_anatomy, about_anatomy = anatomy_parts(placement, result, files)
    with destination.writing(describe(result, names, files) | about_anatomy | dict(more_record or {})) as staging:
        if result.calibration:
            write_calibration(result.calibration, staging / files.name(CALIBRATION))
        others = {**of_anatomy, **(further or {})}
        findings = partial(write_findings, result, staging, files, regions, placement, report, others)
        with meanwhile(findings, result.settings.threads):  # the report is mostly one thread's work
            files.write(result, staging, names, progress)


def anatomy_parts(placement: Placement | None, result: Result, files: FitFiles) -> tuple[Further, dict[str, Any]]:
    """The anatomy's files, and its part of the record."""
    if placement is None or placement.anatomy is None:
        return {}, {}
    from t2spectra.workflows.anatomy.files import anatomy_files

    writers, about = anatomy_files(placement, result, files)
    return writers, {"anatomy": about}


def write_findings(
    result: Result,
    staging: Path,
    files: FitFiles,
    regions: "Regions | None",
    placement: Placement | None,
    report: bool,
    further: Further,
) -> None:
    """All that follows from the maps."""
    if regions is not None:
        from t2spectra.workflows.regions import write_regions

        write_regions(regions, staging, files.name(""))
    if report:
        from t2spectra.report.page import write_report

        outlines = placement.outlines(result.mask.shape) if placement else None
        write_report(result, staging / files.name(REPORT), regions, outlines=outlines, study=files.study_page)
    for name, write in further.items():
        path = staging / files.name(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path)


def _wanted(outputs: Iterable[str], distribution: bool) -> list[str]:
    return [name for name in outputs if distribution or name != "distribution"]
