"""Each participant's later sessions against their first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from t2spectra.core.calibration import Z_90
from t2spectra.core.checks import Grade
from t2spectra.core.errors import InputError
from t2spectra.core.layer import Layer
from t2spectra.fitting.change import Visit, changes
from t2spectra.io.bids.dataset import same
from t2spectra.io.bids.people import in_order
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.report.rows import text_of, value_of
from t2spectra.workflows.anatomy.request import BRAIN, layer_file
from t2spectra.workflows.bids.finished import Finished, Row
from t2spectra.workflows.bids.inputs import read_scan

if TYPE_CHECKING:
    from t2spectra.anatomy.contrasts import Contrasts

_CUTOFFS = ("myelin_cutoff_ms", "cutoff_ms", "free_water_cutoff_ms")
_MEANING = ("tissue", "method", "model", *_CUTOFFS)
_PHYSICS = ("echoes", "echo_spacing_ms", "first_echo_ms", "repetition_time_ms", "field_strength_t", "vendor")
_VERDICTS = [grade.name.lower() for grade in Grade]
_NOT_OF_A_FIT = ("brain", "atlas", "atlas_names", "fitted_decays")


def study_changes(scans: Sequence[Finished]) -> tuple[list[Row], dict[str, str]]:
    """The rows, and for each later scan that has none, why."""
    rows, reasons, baseline = [], {}, None
    for first, later in _pairs(scans):
        if baseline is None or baseline.fit is not first:
            baseline = _Images(first)
        try:
            rows += _compared(baseline, _Images(later))
        except InputError as error:
            reasons[later.scan.name] = f"Against {first.scan.name}: {error}"
    return rows, reasons


def change_columns(scans: Sequence[Finished]) -> set[str]:
    """Those that no other table has."""
    endings = ("baseline", "change", "change_low", "change_high")
    of_maps = {f"{name}_{ending}" for scan in scans for name in scan.units for ending in endings}
    return of_maps | {"baseline_session_id", "baseline_scan"}


@dataclass
class _Images:
    """Read once, however many visits a baseline is compared with."""

    fit: Finished

    @cached_property
    def visit(self) -> Visit:
        fit = self.fit
        maps = {name: fit.map(name) for name in fit.units}
        return Visit(np.array(fit.record["affine"]), maps, _layers(fit), fit.record["settings"]["spatial"])

    @cached_property
    def contrasts(self) -> "Contrasts":
        from t2spectra.workflows.anatomy.images import contrasts_of

        recipe = self.fit.recipe
        return contrasts_of(read_scan(self.fit.scan, recipe["echo_times_ms"], recipe["echo_spacing_ms"]))

    @property
    def to_maps(self) -> np.ndarray:
        """From the space of `contrasts`, which is another if the scan's voxel size had to be guessed."""
        return np.asarray(self.visit.affine @ np.linalg.inv(self.contrasts.affine))


def _pairs(scans: Sequence[Finished]) -> Iterator[tuple[Finished, Finished]]:
    """Each scan of a later session that has regions, with the first session's scan that is most like it."""
    for participant, group in groupby(scans, lambda scan: scan.identity["participant_id"]):
        own = [scan for scan in group if scan.identity["session_id"]]
        sessions = {scan.identity["session_id"] for scan in own}
        if len(sessions) < 2:
            continue
        ordered = in_order(own[0].scan.dataset.root, participant, sessions)
        firsts = [scan for scan in own if scan.identity["session_id"] == ordered[0]]
        for later in sorted(own, key=lambda scan: ordered.index(scan.identity["session_id"]))[len(firsts) :]:
            first = max(firsts, key=lambda first: _likeness(first, later))
            if first.path("regions.tsv") or later.path("regions.tsv"):
                yield first, later


def _likeness(first: Finished, later: Finished) -> list[bool]:
    keys = ("acq", "chunk", "task", "ce", "rec", "dir", "run")
    return [same(key, first.scan.entities.get(key), later.scan.entities.get(key)) for key in keys]


def _compared(before: _Images, after: _Images) -> list[Row]:
    first, later, visits = before.fit, after.fit, (before.visit, after.visit)
    facts = [scan.recipe | {key: scan.record["settings"].get(key) for key in _CUTOFFS} for scan in (first, later)]
    if unlike := [key for key in _MEANING if facts[0].get(key) != facts[1].get(key)]:
        raise InputError(f"They were fitted with another {unlike[0]}, so their maps mean different things.")
    rows = changes(*visits, _alignment(before, after))
    if not rows:
        raise InputError("No region holds the same tissue in both.")
    unshared = _unshared_margins(first, later)
    for row in (row for row in rows if "mwf_change" in row):
        margin = float(np.hypot(row["mwf_change_high"] - row["mwf_change"], unshared(row)))
        row |= {"mwf_change_low": row["mwf_change"] - margin, "mwf_change_high": row["mwf_change"] + margin}
    baseline = {f"baseline_{key}": first.identity[key] for key in ("session_id", "scan")}
    verdict = max((scan.row["verdict"] for scan in (first, later)), key=_VERDICTS.index)
    return [later.identity | baseline | row | {"verdict": verdict} for row in rows]


def _layers(scan: Finished) -> dict[str, Layer]:
    names: dict[str, dict[int, str]] = {}
    for row in scan.regions():
        own = names.setdefault(row.get("source", "labels"), {})
        if name := text_of(row, "name"):
            own[int(row["label"])] = name
    layers = {}
    for source, own in names.items():
        if not (path := scan.path(layer_file(source))):
            raise InputError("An earlier version kept no image of the regions. Run the participant level again.")
        layers[source] = Layer(source, VolumeFile(path).read(0).astype(np.int32), own)
    return layers


def _alignment(before: _Images, after: _Images) -> np.ndarray:
    """By the echoes, which owe nothing to the fits that are compared."""
    from t2spectra.anatomy.find import align_visits

    brain = before.fit.path(BRAIN)
    found = align_visits(before.contrasts, after.contrasts, VolumeFile(brain).read(0) > 0 if brain else None)
    return np.asarray(after.to_maps @ found.matrix @ np.linalg.inv(before.to_maps))


def _unshared_margins(first: Finished, later: Finished) -> Callable[[Row], float]:
    """What the error of a fit adds to a region's interval: nothing, as far as both fits share it."""
    pair = first, later
    if _setup(first) != _setup(later) or any(scan.row.get("contradicts_calibration") == "yes" for scan in pair):
        halves = [_half_intervals(scan) for scan in pair]

        def whole(row: Row) -> float:
            known = [half[key] for half in halves if (key := (row["source"], str(row["label"]))) in half]
            return float(np.sqrt(2 * np.mean(np.square(known)))) if known else np.nan

        return whole
    applied = [scan.record["calibration"] if scan.row.get("calibration") != "none" else None for scan in pair]
    alike = [found and found | {"faulty_echoes": None} for found in applied]
    errors = [found["uncertainty"]["mwf"] for found in applied if found and alike[0] != alike[1]]
    return lambda _: Z_90 * float(np.linalg.norm(errors))


def _setup(scan: Finished) -> tuple[object, ...]:
    recipe = {key: value for key, value in scan.recipe.items() if key not in _NOT_OF_A_FIT}
    return recipe, scan.record["bids"].get("shared"), *map(scan.row.get, _PHYSICS)


def _half_intervals(scan: Finished) -> dict[tuple[str, str], float]:
    return {
        (row["source"], row["label"]): (value_of(row, "mwf_region_high") - value_of(row, "mwf_region_low")) / 2
        for row in scan.regions()
    }
