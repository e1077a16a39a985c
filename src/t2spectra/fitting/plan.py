"""Turning a request into a plan. Whatever can be refused without reading a voxel is refused here."""

import re
from collections.abc import Set
from dataclasses import replace

import numpy as np

from t2spectra.calibration.scale import LADDER
from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.plan import Origin, Plan
from t2spectra.core.protocol import MAX_PULSES, Protocol
from t2spectra.core.pulses import TYPICAL_WIDTH
from t2spectra.core.scan import Scan
from t2spectra.core.settings import Settings
from t2spectra.core.tissue import Tissue, load_tissue
from t2spectra.estimators.base import Method

SLOWEST_WATER_MS = 4000.0
USUAL_ECHOES = 32
ADAPTED = {"t2_min_ms", "t2_max_ms", "t2_bins", "chi2_factor"}  # to the scan, unless they are given
LONGEST_TRAINED = 1024  # echoes that a lab's recipe may have


def method_of(settings: Settings) -> Method:
    if settings.method == "nnls":
        from t2spectra.estimators.nnls import Nnls

        return Nnls()
    if settings.method == "pools":
        from t2spectra.estimators.pools import Pools

        return Pools()
    from t2spectra.estimators.models import load_model
    from t2spectra.estimators.network import Network

    return Network(load_model(settings.model, settings.device))


def tissue_of(settings: Settings) -> Tissue:
    """The one that is given or, if none is, the one whose windows the model's recipe names."""
    if settings.tissue == "brain" and settings.method == "network":
        from t2spectra.estimators.models import load_model

        return load_model(settings.model, settings.device).card.recipe.maps or load_tissue("brain")
    return load_tissue(settings.tissue)


def first_plan(
    scan: Scan,
    protocol: Protocol,
    settings: Settings,
    method: Method,
    given: Calibration | None,
    named: Set[str] = frozenset(),
) -> Plan:
    """What the user, the header and the method say. The rest is left open, for the scan itself to tell.

    `named` are the settings that the user gave, if only at their defaults.
    """
    tissue = _checked_tissue(settings)
    if not tissue.is_brain and settings.tissue == "brain":  # the model names it, and its first window
        cutoff_ms = settings.cutoff_ms or settings.myelin_cutoff_ms
        settings = replace(settings, tissue=tissue.name, cutoff_ms=cutoff_ms, myelin_cutoff_ms=None)
    settings.check_use()
    if not scan.is_image and (needy := [name for name in ("spatial", "degibbs") if getattr(settings, name)]):
        raise InputError(
            f"A signal of shape {scan.signal.shape} holds independent decays, and has no neighbours for "
            f"'{needy[0]}' to use. Give an image, or drop that option."
        )
    if not scan.is_image and settings.calibration == "scan":
        raise InputError(
            f"A signal of shape {scan.signal.shape} holds independent decays, which cannot calibrate a scanner. "
            "Give an image, or a file from `t2spectra calibrate`, or drop that option."
        )
    if given and not protocol.has_timing(given.spacing_ms, given.first_interval_ms):
        raise InputError(
            f"The calibration is for echoes {given.spacing_ms:g} ms apart from {given.first_interval_ms:g} ms, and the "
            f"scan's are {protocol.spacing_ms:g} ms apart from {protocol.first_interval_ms:g}. "
            "Give one for its sequence."
        )
    plan = Plan(settings, protocol, dict.fromkeys([*settings.given, *sorted(named & ADAPTED)], "given"), tissue=tissue)
    if settings.method == tissue.method:
        plan = replace(plan, origins=plan.origins | {"method": "default"})
    if protocol.irregular_times_ms:  # plain exponentials, which no pulse shapes
        plan = plan.settle("default", slice_profile="hard", calibration="none", flip_angle_deg=180.0)
    plan = plan.settle("given", slice_profile="2d" if settings.refocusing_width else None)
    plan = plan.settle("header", slice_profile={"2D": "2d", "3D": "hard", None: None}[scan.acquisition.dimensions])
    plan = method.settle(plan.settle("default", spatial=None if scan.is_image else False))
    scales = (1.0, *LADDER) if method.takes_time_scale and tissue.is_brain else (1.0,)
    if all(objections := [method.objection(replace(plan, time_scale=scale)) for scale in scales]):
        raise InputError(objections[0])
    return plan


def _checked_tissue(settings: Settings) -> Tissue:
    tissue, method = tissue_of(settings), settings.method
    if method == "pools" and not tissue.has_pools:
        raise InputError(
            f"The tissue '{tissue.name}' has no pools. Give --tissue prostate or muscle, or drop --method."
        )
    if method != "pools" and tissue.windows and not tissue.cutoffs_ms:
        raise InputError(
            f"The pools of '{tissue.name}' overlap in T2, so the method '{method}' cannot part them. "
            "Drop --method and --model or, for the distribution alone, give --tissue any."
        )
    if settings.cutoff_ms and not tissue.windows:
        raise InputError(f"The tissue '{tissue.name}' has no windows. Drop --cutoff, or name some in a tissue's file.")
    return tissue


def final_plan(plan: Plan, method: Method, time_scale: float) -> Plan:
    """With defaults for all that is still open."""
    if not (method.takes_time_scale and plan.tissue.is_brain):
        time_scale = 1.0
    scaled: Origin = "default" if time_scale == 1 else "estimated"
    if plan.tissue.is_brain:
        myelin_ms, free_ms = (cutoff * time_scale for cutoff in method.cutoffs_ms)
        plan = plan.settle(scaled, myelin_cutoff_ms=myelin_ms)
        plan = plan.settle(scaled, free_water_cutoff_ms=_above(plan.cutoffs_ms[0], myelin_ms, free_ms))
    plan = plan.settle("default", spatial=True, calibration="scan" if plan.calibration else "none")
    if found := plan.applied:
        width = found.slice_pulses.refocusing_width if found.slice_pulses else None
        plan = plan.settle("estimated", slice_profile=found.slice_profile, refocusing_width=width)
    if plan.settings.method == "pools":
        return plan
    if plan.settings.method == "nnls":
        if plan.protocol.is_long or not plan.tissue.is_brain:
            plan = _covering(plan)
        plan = plan.settle(scaled, t2_min_ms=Settings.t2_min_ms * time_scale).settle("default", slice_profile="hard")
        is_2d = plan.settings.slice_profile == "2d" and not plan.protocol.irregular_times_ms
        return replace(plan.settle("default", refocusing_width=TYPICAL_WIDTH if is_2d else None), time_scale=time_scale)
    # Stretched times must stay within what the model knows, and the cutoff inside its grid.
    for scale in sorted({1.0, *LADDER}):
        plan = replace(plan, time_scale=scale)
        if scale >= time_scale and not method.objection(plan):
            return replace(plan, t1_ms=plan.t1_ms * scale)
    raise InputError(method.objection(plan))


def _covering(plan: Plan) -> Plan:
    """With a grid from a T2 of which a quarter is left at the first echo, to one that has hardly begun to decay."""
    times, settings = plan.protocol.echo_times_ms, plan.settings
    shortest = float(np.clip(0.7 * times[times > 0][0], 0.01, 1000))
    longest = min(max(3 * times[-1], min(30 * times[-1], SLOWEST_WATER_MS)), 1e5)
    shortest = min(shortest, settings.t2_max_ms / 10) if not plan.is_open("t2_max_ms") else shortest
    plan = plan.settle("estimated", t2_min_ms=float(f"{shortest:.2g}"), t2_max_ms=float(f"{longest:.2g}"))
    bins = int(np.clip(20 * np.log10(plan.settings.t2_max_ms / plan.settings.t2_min_ms), Settings.t2_bins, 120))
    plan = plan.settle("estimated", t2_bins=bins)
    if plan.protocol.is_long and settings.regularization == "chi2":
        # The misfit's own scatter shrinks with the root of the echoes, and the usual growth would blur every peak.
        growth = (Settings.chi2_factor - 1) * (USUAL_ECHOES / plan.protocol.echoes) ** 0.5
        plan = plan.settle("estimated", chi2_factor=round(1 + growth, 5))
    return plan


def _above(cutoff_ms: float, myelin_ms: float, free_water_ms: float) -> float:
    """The second cutoff stays until the first nears it, then rises evenly to where the two are in their usual ratio."""
    ratio = free_water_ms / myelin_ms
    near = np.interp(
        cutoff_ms, [max(free_water_ms / 4, myelin_ms), free_water_ms], [free_water_ms, ratio * free_water_ms]
    )
    return float(near) if cutoff_ms < free_water_ms else ratio * cutoff_ms


def scan_protocol(scan: Scan, settings: Settings) -> tuple[Protocol, list[int]]:
    """The scan's whole protocol, and the positions of the echoes to fit."""
    if scan.acquisition.gradient_echo and not settings.spin_echo:
        raise InputError(
            "The header says that this is a gradient-echo scan, or a research sequence that may be one. Those decay "
            "with T2*, not T2. "
            "Give a multi-echo spin-echo scan or, if the header is wrong, add --spin-echo."
        )
    shape = tuple(scan.signal.shape)
    if scan.echoes < 3:
        raise InputError(
            f"The signal has shape {shape}: only {scan.echoes} echo(es) along its last axis, where 3 is the least. "
            "If the slice and echo axes are swapped, put the echoes last."
        )
    if scan.echo_times_ms is None:
        raise InputError("The echo times are unknown. Give --echo-spacing or --echo-times (echo_times_ms), in ms.")
    most = LONGEST_TRAINED if settings.model != "default" else MAX_PULSES
    protocol = Protocol.from_echo_times(scan.echo_times_ms, settings.first_echo, most)
    if protocol.echoes != scan.echoes:
        advice = "Give one time for each echo."
        if protocol.echoes in shape:
            advice = f"Axis {shape.index(protocol.echoes) + 1} has that length: the axes look swapped. Put echoes last."
        raise InputError(f"There are {protocol.echoes} echo times, but the signal has shape {shape}. {advice}")
    if protocol.irregular_times_ms:
        _check_exponentials(protocol, settings)
    return protocol, _echo_positions(settings.echoes, scan.echoes)


def _check_exponentials(protocol: Protocol, settings: Settings) -> None:
    """In a scan of the brain, such times are more often a mistake than not, so exponentials must be asked for."""
    is_meant = settings.flip_angle_deg == 180 or protocol.is_long or settings.tissue != "brain"
    if settings.method != "network" and is_meant and settings.flip_angle_deg in (None, 180) and not settings.b1_unit:
        return
    advice = "Check them; if these are separate spin echoes, use --method nnls --flip-angle 180, or --tissue any."
    if protocol.is_long:
        advice = "It is fitted with plain exponentials: give --tissue any, with no other method, flip angle or B1 map."
    raise InputError(f"{protocol.irregularity[0].upper()}{protocol.irregularity[1:]}. {advice}")


def _echo_positions(text: str | None, count: int) -> list[int]:
    if text is None:
        return list(range(count))
    numbers: set[int] = set()
    for part in re.split(r"[,;\s]+", re.sub(r"\s*-\s*", "-", text.strip("[]() "))):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= count:
            raise InputError(
                f"Echoes {text!r}: {part!r} is no echo or range within 1-{count}. Count them from 1, as in 1-8,10."
            )
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    if len(numbers) < 3:
        raise InputError(f"Echoes {text!r} keeps {len(numbers)} echo(es). Keep at least 3; the first 20 are 1-20.")
    return [number - 1 for number in sorted(numbers)]
