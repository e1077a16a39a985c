"""Saves a result as a folder: its maps, the table of regions, the report and `fit.json`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.result import Result
from t2spectra.io.results import folder as results
from t2spectra.io.results.tables import DELIMITERS
from t2spectra.io.staging import check_writable, staged

REPORT = "report.html"
OUTPUT_FILES = {results.file_name(name, table) for name in OUTPUTS for table in (None, *DELIMITERS)}
OUTPUT_FILES |= {results.RECORD, REPORT, "regions.tsv", "regions_spectra.tsv", "regions_decays.tsv"}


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

    `overwrite` replaces all the files of an earlier fit there, and leaves any others.
    """
    folder = Path(folder)
    earlier = check_folder(folder, overwrite)
    names = [name for name in result.voxels if distribution or name != "distribution"]
    regions = None
    with staged(folder, results.RECORD, earlier if overwrite else None) as staging:
        if labels is not None:
            from t2spectra.workflows.regions import summarise_regions, write_regions

            progress("Summarising regions", 0, 1)
            regions = summarise_regions(result, labels, label_names)
            write_regions(regions, staging)
        results.write_outputs(result, staging, names, progress)
        if report:
            from t2spectra.report.page import write_report

            progress("Writing the report", 0, 1)
            write_report(result, staging / REPORT, regions)
        results.write_record(result, staging, names)


def check_folder(folder: Path, overwrite: bool) -> set[str]:
    """Refuse a folder that cannot take the outputs. Gives the names of an earlier fit's files in it."""
    check_writable(folder)
    present = {name for name in OUTPUT_FILES if (folder / name).exists()}
    if present and not overwrite:
        example = results.RECORD if results.RECORD in present else min(present)
        raise InputError(
            f"{folder} already holds outputs, such as {example}. Choose another folder, or use --overwrite."
        )
    try:
        return set(results.read_record(folder)["files"])
    except (InputError, KeyError, TypeError):
        # With no record, only our own main map shows that the files with our names are ours.
        return present if results.file_name("mwf") in present else set()
