"""The work for one scan of a study. It is the same in this process and on a cluster's worker."""

import os
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from t2spectra.core.errors import InputError
from t2spectra.io.bids import derivatives
from t2spectra.io.bids.dataset import Dataset, MeseScan
from t2spectra.io.bids.records import fingerprints, unchanged
from t2spectra.workflows.bids.inputs import Inputs
from t2spectra.workflows.bids.request import Request
from t2spectra.workflows.save import coming_files


@dataclass(frozen=True)
class Outcome:
    status: Literal["fitted", "up to date", "failed"]
    messages: tuple[str, ...] = ()  # a fit's notes, or why it failed
    verdict: str | None = None
    contradicts: bool = False  # the calibration that it was to share


def run_job(scan: MeseScan, request: Request) -> Outcome:
    """Fit the scan unless its outputs are up to date. Whatever goes wrong fails this scan alone."""
    try:
        if not (request.output / derivatives.DESCRIPTION).exists() or request.version != version("t2spectra"):
            raise InputError(
                f"The worker needs t2spectra {request.version}, and the output folder at the path where the command "
                "has it."
            )
        with request.outputs(scan).destination.held(wait=True):  # for another run that is at this scan
            return _run(scan, request)
    except Exception as error:
        return failure(error, scan, request)


def failure(error: BaseException, scan: MeseScan, request: Request) -> Outcome:
    """The message is saved with the outputs, so it names no folder above the datasets."""
    message = str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
    for path in (*request.anatomy.paths, Path(request.settings.model), Path(request.settings.tissue)):
        message = message.replace(str(path), path.name)
    roots = [request.output, scan.dataset.root, *(dataset.root for dataset in request.derivatives)]
    for root in sorted(map(str, roots), key=len, reverse=True):
        message = message.replace(root + os.sep, "").replace(root, ".")
    return Outcome("failed", (" ".join(message.split()),))


def _run(scan: MeseScan, request: Request) -> Outcome:
    inputs, outputs = Inputs.find(scan, request), request.outputs(scan)
    files, extras = inputs.files, [name for name in ("report", "distribution") if getattr(request, name)]
    last, kept = (outputs.finished() or {}).get("bids"), None
    if last and unchanged(files["scan"], last["inputs"]["scan"]):
        # It keeps the calibration that it had, even if the scans which that came from have left the study.
        kept = request.stored_calibration(last.get("shared"))
        if (
            not request.overwrite
            and (last["recipe"], last["inputs"].keys()) == (request.recipe, files.keys())
            and set(extras) <= set(last["extras"])
            and (kept or not last.get("shared"))
            and all(unchanged(paths, last["inputs"][role]) for role, paths in files.items() if role != "scan")
        ):
            return _outcome("up to date", last["row"])
    from t2spectra.workflows.bids.fit_scan import fit_scan  # a rerun with nothing to do needs no numerical library

    given = [*request.anatomy.paths, *(path for paths in files.values() for path in paths)]
    destination, anatomy = replace(outputs.destination, inputs=given), inputs.anatomy
    names = derivatives.ScanFiles(scan=scan.name)
    coming = coming_files(
        names, request.maps, report=request.report, distribution=request.distribution, labels=anatomy.has_regions
    )
    destination.check(coming + anatomy.coming_files(names.name))
    # Taken before the files are read, so that a change meanwhile shows at the next run.
    prints = {role: fingerprints(paths) for role, paths in files.items()}
    places = {role: _within(files[role], scan.dataset, found.dataset) for role, found in inputs.companions.items()}
    provenance = {"recipe": request.recipe, "inputs": prints, "companions": places, "extras": extras}
    return _outcome("fitted", *fit_scan(inputs, kept, destination, provenance))


def _outcome(status: Literal["fitted", "up to date"], row: dict[str, Any], notes: tuple[str, ...] = ()) -> Outcome:
    return Outcome(status, notes, row["verdict"], row.get("contradicts_calibration") == "yes")


def _within(paths: list[Path], raw: Dataset, own: Dataset) -> list[str]:
    """Relative to the raw dataset if they lie in it, and else to their own: no folder above either may be named."""
    root = raw.root if own.root.is_relative_to(raw.root) else own.root
    return [path.relative_to(root).as_posix() for path in paths]
