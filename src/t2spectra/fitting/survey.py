"""What an image shows of itself before it is fitted: its noise, its scanner, and echoes that are of no use."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from t2spectra.calibration.scale import is_other_tissue, time_scale
from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.noise import NoiseModel
from t2spectra.core.parallel import thinning
from t2spectra.core.plan import Plan
from t2spectra.core.pulses import HIGHEST_ANGLE_DEG
from t2spectra.core.scan import Scan
from t2spectra.estimators.base import Method
from t2spectra.fitting.gather import Gathered
from t2spectra.fitting.plan import final_plan
from t2spectra.physics.magnitude import is_signed

if TYPE_CHECKING:
    from t2spectra.calibration.find import Evidence
    from t2spectra.spatial.survey import Survey

MOST_ERRATIC = 2
LOWEST_ANGLE_DEG = 90.0
_TAKEN_AS_2D = "The decays are those of 2-D slices, and were fitted so. If the scan is 3-D, give --slice-profile hard."
_CONTRADICTED = "The scan contradicts the calibration that it was given, and was fitted with its own."
_UNCALIBRATED = "The scan has too few clear voxels or echoes to calibrate, so its physics were taken from the textbook."


@dataclass(frozen=True)
class Surveyed:
    plan: Plan
    gathered: Gathered  # without the echoes that were left out
    noise: "Survey | None" = None
    evidence: "Evidence | None" = None
    notes: tuple[str, ...] = ()

    def without(self, echoes: dict[int, str], method: Method) -> "Surveyed | None":
        """`echoes` gives a reason for each position. None if the method cannot do without them."""
        protocol = self.plan.protocol
        kept = [position for position in range(protocol.echoes) if position not in echoes]
        if len(kept) < 3 or method.objection(plan := replace(self.plan, protocol=protocol.keep(kept))):
            return None
        left_out = {protocol.echo_numbers[position]: why for position, why in sorted(echoes.items())}
        return Surveyed(replace(plan, left_out=plan.left_out | left_out), self.gathered.keep(kept))


def survey(
    scan: Scan, plan: Plan, gathered: Gathered, method: Method, given: Calibration | None, peers: Calibration | None
) -> Surveyed:
    """Its plan is final."""
    found = examine(scan, plan, gathered, method)
    for _ in range(MOST_ERRATIC):
        echo = found.evidence.erratic_echo() if found.evidence and plan.settings.calibration != "none" else None
        if echo is None or not (fewer := found.without({echo: "erratic across the image"}, method)):
            break
        found = examine(scan, fewer.plan, fewer.gathered, method)
    plan, notes = _calibrated(found.plan, found.evidence, given)
    if found.noise is None:
        plan = plan.overruled(spatial=False)
    scale = plan.calibration.time_scale if plan.calibration else time_scale(None, scan.acquisition.field_strength_t)
    if peers and peers.tissue_t2_ms and not is_other_tissue(plan.calibration, peers):
        scale = peers.time_scale
    plan = final_plan(plan, method, scale)
    if plan.calibration and found.evidence and not plan.applied:
        error = found.evidence.textbook_error(plan.settings.slice_profile)
        plan = replace(plan, calibration=replace(plan.calibration, textbook_error=error))
    if plan.origins.get("slice_profile") == "estimated" and plan.settings.slice_profile == "2d":
        notes.append(_TAKEN_AS_2D)
    return replace(found, plan=plan, gathered=_with_angles(found, plan), notes=tuple(notes))


def _with_angles(found: Surveyed, plan: Plan) -> Gathered:
    """Where a voxel cannot tell its own flip angle, and none is given, the image does."""
    gathered, given = found.gathered, found.gathered.angles_deg
    if not (
        plan.applied and found.evidence and found.noise and plan.physics.pulses.is_ambiguous and np.isnan(given).any()
    ):
        return gathered
    from t2spectra.calibration.angles import angle_map

    dome = found.evidence.dome(plan.applied)
    angles_deg = angle_map(gathered.decays, found.noise, plan.protocol, plan.applied, dome, plan.settings.threads)
    angles_deg[~((angles_deg > LOWEST_ANGLE_DEG) & (angles_deg < HIGHEST_ANGLE_DEG))] = np.nan
    return replace(gathered, angles_deg=np.where(np.isnan(given), angles_deg, given))


def examine(scan: Scan, plan: Plan, gathered: Gathered, method: Method) -> Surveyed:
    """The noise, and the evidence for a calibration."""
    found, settings = Surveyed(plan, gathered), plan.settings
    if scan.is_image and (common := gathered.unknown.common(len(gathered.decays))):
        found = found.without(common, method) or found
    plan, decays, noise = found.plan, found.gathered.decays, None
    if scan.is_image:
        from t2spectra.spatial.survey import survey_noise

        place = gathered.mask, scan.voxel_size_mm
        with found.gathered.complete_decays() as whole:
            noise = survey_noise(whole, *place, plan.protocol, settings.coils, settings.threads, found.gathered.air)
    if noise is None:
        coils = settings.coils or (0 if is_signed(decays[thinning(len(decays), 5000)]) else 1)
        return replace(found, plan=replace(plan, noise=NoiseModel(coils)))
    plan = replace(plan, noise=NoiseModel(noise.coils, noise.thermal_share)).settle(
        "estimated", coils=noise.coils or None
    )
    # Even where it is not applied, it tells 2-D from 3-D, the time scale, and how much leaving it out matters.
    is_unwanted = plan.origins.get("calibration") == "given" and settings.calibration == "none"
    is_unused = settings.calibration == "none" and not plan.tissue.is_brain
    if plan.protocol.irregular_times_ms or is_unused or (is_unwanted and not plan.is_open("slice_profile")):
        return replace(found, plan=plan, noise=noise)
    from t2spectra.calibration.clusters import find_clusters
    from t2spectra.calibration.find import FEWEST_ECHOES, Evidence

    clusters = find_clusters(decays, noise) if plan.protocol.echoes >= FEWEST_ECHOES else None
    known = settings.slice_profile, settings.refocusing_width, scan.acquisition.field_strength_t
    return replace(
        found, plan=plan, noise=noise, evidence=Evidence(clusters, plan.protocol, *known) if clusters else None
    )


def _calibrated(plan: Plan, evidence: "Evidence | None", given: Calibration | None) -> tuple[Plan, list[str]]:
    """The plan with the scan's calibration, or the given one where that holds; and notes on any disappointment."""
    asked, notes = plan.settings.calibration, []
    if given:
        is_other_kind = plan.settings.slice_profile not in ("auto", given.slice_profile)
        unchecked = None if is_other_kind else given
        if found := evidence.under(given) if evidence else unchecked:
            return replace(plan, calibration=found), []
        if evidence is None:
            kind = "2-D slices" if given.slice_pulses else "hard pulses"
            raise InputError(f"The calibration is for {kind}, and these decays are not. Give one for their sequence.")
        asked, notes = "scan", [_CONTRADICTED]
    if evidence is None and asked == "scan":
        asked, notes = "none", [_UNCALIBRATED]
    plan = replace(plan.overruled(calibration=asked), calibration=evidence.calibration if evidence else None)
    if plan.calibration and plan.settings.method == "network":
        plan = plan.settle("estimated", slice_profile=plan.calibration.slice_profile)
    return plan, notes
