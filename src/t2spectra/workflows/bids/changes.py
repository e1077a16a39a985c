"""Each participant's later sessions against their first."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np

from t2spectra.core.calibration import Z_90
from t2spectra.core.checks import Grade
from t2spectra.core.errors import InputError
from t2spectra.core.layer import Layer
from t2spectra.io.bids.dataset import same
from t2spectra.io.bids.people import in_order
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.report.rows import text_of, value_of
from t2spectra.workflows.anatomy.request import layer_file
from t2spectra.workflows.bids.finished import Finished, Row
from t2spectra.workflows.bids.inputs import contrasts_of, read_scan

_CUTOFFS = ("myelin_cutoff_ms", "cutoff_ms", "free_water_cutoff_ms")
_MEANING = ("tissue", "method", "model", *_CUTOFFS)
_PHYSICS = ("echoes", "echo_spacing_ms", "first_echo_ms", "repetition_time_ms", "field_strength_t", "vendor")
_VERDICTS = [grade.name.lower() for grade in Grade]
_NOT_OF_A_FIT = ("brain", "atlas", "atlas_names", "fitted_decays")


def study_changes(scans: Sequence[Finished]) -> tuple[list[Row], dict[str, str]]:
    """The rows, and for each later scan that has none, why."""
    rows, reasons = [], {}
    for first, later in _pairs(scans):
        try:
            rows += _compared(first, later)
        except InputError as error:
            reasons[later.scan.name] = f"Against {first.scan.name}: {error}"
    return rows, reasons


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


def _compared(first: Finished, later: Finished) -> list[Row]:
    from t2spectra.fitting.change import Visit, changes

    before, after = (
        Visit(
            np.array(scan.record["affine"]),
            {name: scan.map(name) for name in scan.units},
            _layers(scan),
            scan.record["settings"]["spatial"],
        )
        for scan in (first, later)
    )
    facts = [
        scan.record["bids"]["recipe"] | {key: scan.record["settings"].get(key) for key in _CUTOFFS}
        for scan in (first, later)
    ]
    if unlike := [key for key in _MEANING if facts[0].get(key) != facts[1].get(key)]:
        raise InputError(f"They were fitted with another {unlike[0]}, so their maps mean different things.")
    rows = changes(before, after, _alignment(first, later))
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


def _alignment(first: Finished, later: Finished) -> np.ndarray:
    """By the echoes, which owe nothing to the fits that are compared."""
    from t2spectra.anatomy.find import align_visits

    contrasts = []
    for scan in (first, later):
        recipe = scan.record["bids"]["recipe"]
        signal = read_scan(scan.scan, recipe["echo_times_ms"], recipe["echo_spacing_ms"])
        contrasts.append(contrasts_of(signal))
    brain = first.path("brain_mask.nii.gz")
    found = align_visits(contrasts[0], contrasts[1], VolumeFile(brain).read(0) > 0 if brain else None)
    # A scan that states no voxel size was given a guessed one.
    to_first, to_later = (
        np.array(scan.record["affine"]) @ np.linalg.inv(images.affine)
        for scan, images in zip((first, later), contrasts, strict=True)
    )
    return np.asarray(to_later @ found.matrix @ np.linalg.inv(to_first))


def _unshared_margins(first: Finished, later: Finished) -> Callable[[Row], float]:
    """What the error of a fit adds to a region's interval: nothing, as far as both fits share it."""
    pair = first, later
    recipes = [{k: v for k, v in scan.record["bids"]["recipe"].items() if k not in _NOT_OF_A_FIT} for scan in pair]
    setups = [(scan.record["bids"].get("shared"), *map(scan.row.get, _PHYSICS)) for scan in pair]
    contradicts = any(scan.row.get("contradicts_calibration") == "yes" for scan in pair)
    if recipes[0] != recipes[1] or setups[0] != setups[1] or contradicts:
        halves = [
            {
                (row["source"], row["label"]): (value_of(row, "mwf_region_high") - value_of(row, "mwf_region_low")) / 2
                for row in scan.regions()
            }
            for scan in pair
        ]

        def whole(row: Row) -> float:
            known = [half[key] for half in halves if (key := (row["source"], str(row["label"]))) in half]
            return float(np.sqrt(2 * np.mean(np.square(known)))) if known else np.nan

        return whole
    applied = [scan.record["calibration"] if scan.row.get("calibration") != "none" else None for scan in pair]
    alike = [found and found | {"faulty_echoes": None} for found in applied]
    errors = [found["uncertainty"]["mwf"] for found in applied if found and alike[0] != alike[1]]
    return lambda _: Z_90 * float(np.linalg.norm(errors))
