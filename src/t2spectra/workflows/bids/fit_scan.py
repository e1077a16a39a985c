"""One scan of a study: placed, fitted, and saved with its line for the study's table."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from t2spectra.anatomy.errors import Misaligned
from t2spectra.core.errors import InputError
from t2spectra.core.parallel import no_progress
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.fitting.fit import fit
from t2spectra.fitting.verdict import quality_figures
from t2spectra.io.bids import derivatives
from t2spectra.io.bids.calibrations import Shared
from t2spectra.io.bids.companions import b1_unit
from t2spectra.io.destination import Destination
from t2spectra.workflows.bids.calibration import Offer, offer_for
from t2spectra.workflows.bids.extras import extra_files
from t2spectra.workflows.bids.inputs import Inputs
from t2spectra.workflows.bids.request import STUDY
from t2spectra.workflows.fit_files import load_maps, placed
from t2spectra.workflows.save import regions_of, write_fit


def fit_scan(
    inputs: Inputs, kept: Shared | None, destination: Destination, provenance: dict[str, Any]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Gives that line, and the fit's notes. `kept` is the shared calibration that the scan had before."""
    request, signal = inputs.request, inputs.read()
    try:
        placement = placed(signal, inputs.anatomy, request.settings.threads)
    except Misaligned as error:
        raise InputError(f"{error} Choose another with --t1w-filter, or give it as none.") from error
    offer = offer_for(inputs.scan, signal, request, kept)
    result = placement.judged(_fit(signal, inputs, placement.mask, offer))
    row, files = _row(result, inputs, offer), _files(inputs)
    write_fit(
        result,
        destination,
        files,
        regions_of(result, placement, None, no_progress),
        placement=placement,
        report=request.report,
        distribution=request.distribution,
        further=extra_files(result, placement, files),
        more_record={"bids": provenance | {"shared": offer.shared_name, "row": row}},
    )
    return row, result.warnings


def _fit(signal: Scan, inputs: Inputs, mask: np.ndarray | None, offer: Offer) -> Result:
    settings, b1, notes = inputs.request.settings, inputs.companions.get("b1"), inputs.notes
    options = asdict(settings)
    if b1:
        stated = settings.b1_unit or b1_unit(b1)
        options["b1_unit"] = stated or "percent"
        if not stated:
            notes.append("Its B1 map states no unit: it was taken as percent, which BIDS recommends.")
    if offer.is_applied:
        options["calibration"] = offer.calibration
    elif settings.calibration == STUDY:
        options["calibration"] = "scan"
    signal, maps = load_maps(replace(signal, notes=(*signal.notes, *notes)), {"b1": b1.file.path if b1 else None})
    return fit(signal, mask=mask, b1=maps.get("b1"), peers=offer.calibration, **options)


def _files(inputs: Inputs) -> derivatives.ScanFiles:
    scan, request, mask = inputs.scan, inputs.request, inputs.companions.get("mask")
    fields = {
        "SkullStripped": request.anatomy.needs_brain or bool(mask and "brain" in mask.file.entities.values()),
        "Sources": derivatives.sources(scan.echoes(), request.output, scan.dataset.root),
    }
    study_page = "../" * len(scan.folder.parts) + derivatives.GROUP_PAGE
    return derivatives.ScanFiles(scan=scan.name, fields=fields, study_page=study_page)


def _row(result: Result, inputs: Inputs, offer: Offer) -> dict[str, Any]:
    acquisition, times_ms, used = result.acquisition, result.echo_times_ms, result.settings.calibration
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
        "calibration": offer.title if used == "file" else used,
        "contradicts_calibration": "yes" if offer.is_applied and used != "file" else "no",
        **{role: found.file.path.name for role, found in inputs.companions.items()},
        "verdict": result.verdict,
        **{name: value if np.isfinite(value) else None for name, value in quality_figures(result).items()},
    }
