"""Regions of a saved fit: what `t2spectra regions` does."""

from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.io.destination import Destination
from t2spectra.io.results.folder import RECORD, FitFiles
from t2spectra.io.results.plans import describe_checks
from t2spectra.workflows.anatomy.files import open_anatomy
from t2spectra.workflows.anatomy.place import place
from t2spectra.workflows.anatomy.request import AnatomyRequest
from t2spectra.workflows.regions import summarise_regions
from t2spectra.workflows.reopen import open_result
from t2spectra.workflows.save import REGION_FILES, REPORT, anatomy_parts, write_findings


def regions_again(
    fit: Path,
    folder: Path,
    request: AnatomyRequest,
    *,
    overwrite: bool = False,
    report: bool = True,
    progress: Progress = no_progress,
) -> tuple[Result, tuple[str, ...]]:
    """Gives the fit with its new verdict, and notes. The anatomy that was saved with the fit is used again."""
    if (folder / RECORD).exists():
        raise InputError(f"{folder} holds a fit, whose files stay. Choose another folder, such as {folder / 'again'}.")
    destination = Destination(folder, "regions.json", "regions", overwrite=overwrite, inputs=request.paths)
    files = FitFiles()
    with destination.held([*REGION_FILES, *[REPORT] * report, *request.coming_files(files.name)]):
        progress("Reading", 0, 1)
        result, saved = open_result(fit), open_anatomy(fit)
        request.check_tissue(result.tissue)
        if not request.has_regions:
            raise InputError("No regions are asked for. Add --brain, --labels, --lesions or --atlas.")
        grid = Scan(np.broadcast_to(np.float32(0), (*result.mask.shape, 1)), affine=result.affine, layout=result.layout)
        progress("Finding the anatomy", 0, 1)
        placement = place(grid, request, saved=result, known=saved.anatomy if saved else None)
        result = placement.judged(result)
        regions = summarise_regions(result, placement)
        further, about = anatomy_parts(placement, result, files)
        checks = describe_checks(placement.checks)
        record = {"verdict": result.verdict, "checks": checks, "warnings": list(placement.notes)} | about
        with destination.writing(record) as staging:
            progress("Writing", 0, 1)
            write_findings(result, staging, files, regions, placement, report, further)
    return result, placement.notes
