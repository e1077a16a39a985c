"""The work for one scan of a study. It is the same in this process and on a cluster's worker."""

import os
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import no_progress
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.io.bids import derivatives
from t2spectra.io.bids.calibrations import Shared
from t2spectra.io.bids.companions import b1_unit
from t2spectra.io.bids.dataset import Dataset, MeseScan
from t2spectra.io.bids.records import fingerprints, unchanged
from t2spectra.io.destination import Destination
from t2spectra.workflows.anatomy.placement import Placement
from t2spectra.workflows.bids import calibration
from t2spectra.workflows.bids.extras import extra_files
from t2spectra.workflows.bids.inputs import Inputs
from t2spectra.workflows.bids.request import STUDY, Request
from t2spectra.workflows.save import coming_files, regions_of, write_fit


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
    if "T1-weighted image could not be aligned" in message:
        message += " Choose another with --t1w-filter, or give it as none."
    return Outcome("failed", (" ".join(message.split()),))


def _run(scan: MeseScan, request: Request) -> Outcome:
    inputs, outputs = Inputs.find(scan, request), request.outputs(scan)
    files, extras = inputs.files, [name for name in ("report", "distribution") if getattr(request, name)]
    last = (outputs.finished() or {}).get("bids")
    is_same_scan = last and unchanged(files["scan"], last["inputs"]["scan"])
    # It keeps the calibration that it had, even if the scans which that came from have left the study.
    shared = calibration.kept(last.get("shared"), request) if last and is_same_scan else None
    if (
        last
        and is_same_scan
        and not request.overwrite
        and (last["recipe"], last["inputs"].keys()) == (request.recipe, files.keys())
        and set(extras) <= set(last["extras"])
        and (shared or not last.get("shared"))
        and all(unchanged(paths, last["inputs"][role]) for role, paths in files.items() if role != "scan")
    ):
        return _outcome("up to date", last["row"])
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
    return _fit_and_write(inputs, shared, destination, provenance)


def _outcome(status: Literal["fitted", "up to date"], row: dict[str, Any], notes: tuple[str, ...] = ()) -> Outcome:
    return Outcome(status, notes, row["verdict"], row.get("contradicts_calibration") == "yes")


def _within(paths: list[Path], raw: Dataset, own: Dataset) -> list[str]:
    """Relative to the raw dataset if they lie in it, and else to their own: no folder above either may be named."""
    root = raw.root if own.root.is_relative_to(raw.root) else own.root
    return [path.relative_to(root).as_posix() for path in paths]


def _fit_and_write(inputs: Inputs, shared: Shared | None, destination: Destination, record: dict[str, Any]) -> Outcome:
    # A rerun with nothing to do has no need of the numerical libraries.
    from t2spectra.workflows.fit_files import placed

    scan, request, signal = inputs.scan, inputs.request, inputs.read()
    placement = placed(signal, inputs.anatomy, request.settings.threads)
    shared = (shared or calibration.shared_by(scan, signal, request)) if not request.calibration else None
    result, of_calibration = _fit(signal, inputs, placement, shared)
    regions = regions_of(result, placement, None, no_progress)

    mask = inputs.companions.get("mask")
    fields = {
        "SkullStripped": request.anatomy.needs_brain or bool(mask and "brain" in mask.file.entities.values()),
        "Sources": derivatives.sources(scan.echoes(), request.output, scan.dataset.root),
    }
    study_page = "../" * len(scan.folder.parts) + derivatives.GROUP_PAGE
    files = derivatives.ScanFiles(scan=scan.name, fields=fields, study_page=study_page)
    row = _row(result, of_calibration | {role: found.file.path.name for role, found in inputs.companions.items()})
    write_fit(
        result,
        destination,
        files,
        regions,
        placement=placement,
        report=request.report,
        distribution=request.distribution,
        further=extra_files(result, placement, files),
        more_record={"bids": record | {"shared": shared and shared.name, "row": row}},
    )
    return _outcome("fitted", row, result.warnings)


def _fit(signal: Scan, inputs: Inputs, placement: Placement, shared: Shared | None) -> tuple[Result, dict[str, str]]:
    """The result, and what the study's table says of its calibration."""
    from t2spectra.fitting.fit import fit
    from t2spectra.workflows.fit_files import load_maps

    request, b1, notes = inputs.request, inputs.companions.get("b1"), inputs.notes
    options = asdict(request.settings)
    if b1:
        stated = request.settings.b1_unit or b1_unit(b1)
        options["b1_unit"] = stated or "percent"
        if not stated:
            notes.append("Its B1 map states no unit: it was taken as percent, which BIDS recommends.")
    signal, maps = load_maps(replace(signal, notes=(*signal.notes, *notes)), {"b1": b1.file.path if b1 else None})
    given, source = request.calibration, request.checksums.get("calibration")
    if shared and calibration.is_applied(signal, request):
        given, source = shared.calibration, f"study {shared.name}"
    options["calibration"] = given or ("scan" if options["calibration"] == STUDY else options["calibration"])
    peers = request.calibration or (shared.calibration if shared else None)
    result = fit(signal, mask=placement.mask, b1=maps.get("b1"), peers=peers, **options)
    used = result.settings.calibration
    contradicts = "yes" if given and used != "file" else "no"
    return placement.judged(result), {
        "calibration": str(source if used == "file" else used),
        "contradicts_calibration": contradicts,
    }


def _row(result: Result, used: dict[str, str]) -> dict[str, Any]:
    """The scan's line in the study's table."""
    from t2spectra.fitting import verdict

    acquisition, times_ms = result.acquisition, result.echo_times_ms
    return {
        "echoes": len(times_ms),
        "echo_spacing_ms": result.protocol.spacing_ms,
        "first_echo_ms": float(times_ms[0]),
        "repetition_time_ms": acquisition.repetition_time_ms,
        "field_strength_t": acquisition.field_strength_t,
        "vendor": acquisition.vendor,
        "dimensions": acquisition.dimensions,
        "slice_profile": result.settings.slice_profile,
        "tissue": result.tissue.name,
        "method": result.settings.method,
        "model": result.estimator["name"] if result.settings.method == "network" else None,
        "myelin_cutoff_ms": result.settings.myelin_cutoff_ms,
        **used,
        "verdict": result.verdict,
        **{name: value if np.isfinite(value) else None for name, value in verdict.quality_figures(result).items()},
    }
