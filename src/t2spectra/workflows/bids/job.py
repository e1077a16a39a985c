"""The work for one scan of a study. It is the same in this process and on a cluster's worker."""

import os
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import no_progress
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.core.settings import Settings
from t2spectra.io import echo_times
from t2spectra.io.bids import derivatives
from t2spectra.io.bids.companions import NONE, SUFFIXES, Companion, b1_unit, candidates, find_companion
from t2spectra.io.bids.dataset import Dataset, MeseScan, read_merged
from t2spectra.io.bids.records import ScanOutputs, fingerprints, unchanged
from t2spectra.io.destination import Destination
from t2spectra.io.maps import Kind
from t2spectra.io.nifti.series import echo_number, read_series
from t2spectra.workflows.save import coming_files, regions_of, write_fit


@dataclass(frozen=True)
class Request:
    """What the user asked of every scan. Paths are absolute."""

    output: Path
    settings: Settings = field(default_factory=Settings)
    model_sha256: str | None = None
    derivatives: tuple[Dataset, ...] = ()
    filters: dict[Kind, str] = field(default_factory=dict)
    echo_times_ms: list[float] | None = None
    echo_spacing_ms: float | None = None
    report: bool = True
    distribution: bool = True
    overwrite: bool = False
    version: str = version("t2spectra")

    @property
    def recipe(self) -> dict[str, Any]:
        """All that decides a scan's results, but for its files."""
        return asdict(self.settings) | {
            "model": self.model_sha256,
            "threads": None,
            "device": None,
            "echo_times_ms": self.echo_times_ms,
            "echo_spacing_ms": self.echo_spacing_ms,
            "version": self.version,
        }

    def outputs(self, scan: MeseScan) -> ScanOutputs:
        return ScanOutputs(self.output / scan.folder, scan.name)


@dataclass(frozen=True)
class Outcome:
    status: Literal["fitted", "up to date", "failed"]
    messages: tuple[str, ...] = ()  # a fit's notes, or why it failed
    verdict: str | None = None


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
    roots = [request.output, scan.dataset.root, *(dataset.root for dataset in request.derivatives)]
    for root in sorted(map(str, roots), key=len, reverse=True):
        message = message.replace(root + os.sep, "").replace(root, ".")
    return Outcome("failed", (" ".join(message.split()),))


def scan_files(echoes: dict[Path, list[Path]]) -> list[Path]:
    return list(dict.fromkeys(path for image, sidecars in echoes.items() for path in (image, *sidecars)))


def _run(scan: MeseScan, request: Request) -> Outcome:
    echoes, companions = scan.echoes(), _companions(scan, request)
    inputs = {"scan": scan_files(echoes)} | {kind: _files(kind, found) for kind, found in companions.items()}
    outputs, extras = request.outputs(scan), [name for name in ("report", "distribution") if getattr(request, name)]
    last = (outputs.finished() or {}).get("bids")
    if (
        last
        and not request.overwrite
        and (last["recipe"], last["inputs"].keys()) == (request.recipe, inputs.keys())
        and set(extras) <= set(last["extras"])
        and all(unchanged(paths, last["inputs"][kind]) for kind, paths in inputs.items())
    ):
        return Outcome("up to date", verdict=last["row"]["verdict"])
    destination = replace(outputs.destination, inputs=[path for paths in inputs.values() for path in paths])
    parts: dict[str, Any] = {
        "report": request.report,
        "distribution": request.distribution,
        "labels": "labels" in companions,
    }
    destination.check(coming_files(derivatives.ScanFiles(scan=scan.name), **parts))
    # Taken before the files are read, so that a change meanwhile shows at the next run.
    prints = {kind: fingerprints(paths) for kind, paths in inputs.items()}
    places = {kind: _within(inputs[kind], scan.dataset, found.dataset) for kind, found in companions.items()}
    provenance = {"recipe": request.recipe, "inputs": prints, "companions": places, "extras": extras}
    return _fit_and_write(scan, request, destination, echoes, companions, provenance)


def _companions(scan: MeseScan, request: Request) -> dict[Kind, Companion]:
    """One that a filter or a B1 unit asks for must be there, and may then lie in the raw dataset too."""
    found = {}
    for kind, suffix in SUFFIXES.items():
        wanted = request.filters.get(kind)
        if not _looks_for(kind, request):
            continue
        companion = find_companion(scan, request.derivatives, kind, wanted)
        if not companion and (wanted or (kind == "b1" and request.settings.b1_unit)):
            companion = find_companion(scan, [scan.dataset], kind, wanted)
            if not companion:
                raise InputError(
                    f"Its session has no *_{suffix} image for it{f' with {wanted}' if wanted else ''}. Give the "
                    f"dataset that holds one with --derivatives, or fit this participant with --{kind}-filter none."
                )
        if companion:
            found[kind] = companion
    return found


def _looks_for(kind: Kind, request: Request) -> bool:
    return request.filters.get(kind) != NONE and (kind != "b1" or request.settings.flip_angle_deg is None)


def _files(kind: Kind, companion: Companion) -> list[Path]:
    beside = {"mask": [], "labels": companion.sidecars(".tsv")[-1:], "b1": companion.sidecars()}
    return [companion.file.path, *beside[kind]]


def _within(paths: list[Path], raw: Dataset, own: Dataset) -> list[str]:
    """Relative to the raw dataset if they lie in it, and else to their own: no folder above either may be named."""
    root = raw.root if own.root.is_relative_to(raw.root) else own.root
    return [path.relative_to(root).as_posix() for path in paths]


def _read(echoes: dict[Path, list[Path]], request: Request) -> Scan:
    times, spacing = request.echo_times_ms, request.echo_spacing_ms
    given = echo_times.what_is_given(times, spacing)
    scan = read_series(list(echoes), [read_merged(paths) for paths in echoes.values()], lazy=True, given=given)
    numbers = sorted(filter(None, map(echo_number, echoes)))
    if skips := [number for number, following in pairwise(numbers) if following > number + 1]:
        scan = replace(scan, notes=(*scan.notes, f"The file names skip after echo-{skips[0]:g}: is an echo missing?"))
    return echo_times.with_times(scan, times, spacing)


def _fit_and_write(
    scan: MeseScan,
    request: Request,
    destination: Destination,
    echoes: dict[Path, list[Path]],
    companions: dict[Kind, Companion],
    provenance: dict[str, Any],
) -> Outcome:
    # A rerun with nothing to do has no need of the numerical libraries.
    from t2spectra.fitting.fit import fit
    from t2spectra.io.lookup import read_label_names
    from t2spectra.workflows.fit_files import load_maps

    options = asdict(request.settings)
    notes = []
    if "b1" in companions:
        stated = request.settings.b1_unit or b1_unit(companions["b1"])
        options["b1_unit"] = stated or "percent"
        if not stated:
            notes.append("Its B1 map states no unit: it was taken as percent, which BIDS recommends.")
    tables = companions["labels"].sidecars(".tsv") if "labels" in companions else []
    label_names = read_label_names(tables[-1]) if tables else None
    used = {kind: found.file.path for kind, found in companions.items()}
    signal, maps = load_maps(_read(echoes, request), used)
    if request.derivatives and "mask" not in used and request.filters.get("mask") != NONE:
        notes.append("No mask was found for it: all but the background was fitted.")
    if "b1" not in used and _looks_for("b1", request) and (others := candidates(scan, request.derivatives, "b1")):
        notes.append(f"{others[0].file.path.name} was not used: its IntendedFor, run or space is not this scan's.")
    signal = replace(signal, notes=(*signal.notes, *notes))
    result = fit(signal, mask=maps.get("mask"), b1=maps.get("b1"), **options)
    regions = regions_of(result, maps.get("labels"), label_names, no_progress)

    shared = {
        "SkullStripped": "mask" in companions and "brain" in companions["mask"].file.entities.values(),
        "Sources": derivatives.sources(echoes, request.output, scan.dataset.root),
    }
    study_page = "../" * len(scan.folder.parts) + derivatives.GROUP_PAGE
    files, row = derivatives.ScanFiles(scan=scan.name, fields=shared, study_page=study_page), _row(result, used)
    parts: dict[str, Any] = {"report": request.report, "distribution": request.distribution}
    write_fit(result, destination, files, regions, more_record={"bids": provenance | {"row": row}}, **parts)
    return Outcome("fitted", result.warnings, row["verdict"])


def _row(result: Result, used: dict[Kind, Path]) -> dict[str, Any]:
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
        "method": result.settings.method,
        "model": result.estimator["name"] if result.settings.method == "network" else None,
        "myelin_cutoff_ms": result.settings.myelin_cutoff_ms,
        **{kind: path.name for kind, path in used.items()},
        "verdict": result.verdict,
        **{name: value if np.isfinite(value) else None for name, value in verdict.quality_figures(result).items()},
    }
