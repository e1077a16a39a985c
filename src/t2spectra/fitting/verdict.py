"""Whether a scan can be trusted: a few figures of its tissue, and plain words about each."""

import numpy as np

from t2spectra.calibration.scale import CLINICAL_T, SHORTEST_CLINICAL_T2_MS
from t2spectra.core.checks import HEADLINES, Check, Grade, graded, overall
from t2spectra.core.outputs import FLAG_MEANINGS, OUTPUTS, Flag
from t2spectra.core.parallel import thinning
from t2spectra.core.protocol import MAX_PULSES
from t2spectra.core.result import Result
from t2spectra.fitting.regions import SHARED_ERROR

# Each pair is where a figure becomes doubtful, and where it becomes poor. docs/report.md lists them, and
# `benchmarks/scanners.py` shows how well they foretell the error. A tissue's file has those of its own maps.
SNR_WITH_NEIGHBOURS = (30, 12)
SNR_VOXEL_BY_VOXEL = (60, 25)
FLIP_ANGLE_DEG = (115, 100)
FLAGGED_SHARE = (0.25, 0.5)
ECHO_MISFIT = (0.01, 0.03)  # of the first echo
SCANNER_ERROR = (0.02, 0.05)  # of the mean MWF
WHITE_MARGIN = (0.034, 0.07)  # of white matter's mean MWF; most simulated scans that are 0.03 off lie above the first
LEAST_WHITE_MWF = 0.08
FAULTY_ECHOES = (1, 3)
# A body has much muscle and much fat, by their mean T2. A head has both too, but most of it has the brain's T2.
MUSCLE_MS, FAT_MS, BODY_SHARE = (0, 45), (70, 140), 0.15
SHORTEST_LIVING_MS = 42.0  # of the brain's main peak, at a clinical field
SAMPLE = 20_000
_NOT_TISSUE = "free_water_fraction", "fat_fraction"
_OTHER_TISSUE = "Give --tissue muscle for a limb, --tissue prostate for that gland, or --tissue any for all else."
_DISTRUST = ~(Flag.CLIPPED | Flag.BLANKED)  # those two are dealt with


def percentile(values: np.ndarray, percent: float = 50) -> float:
    """Of the finite values; NaN if there are none."""
    values = values[np.isfinite(values)]
    return float(np.percentile(values, percent)) if len(values) else np.nan


def tissue_rows(result: Result) -> np.ndarray:
    """A sample of the rows that are not mostly fluid or fat; of all rows, if hardly any is."""
    rows = np.r_[thinning(len(result.voxels["flags"]), SAMPLE)]
    aside = next((result.voxels[name] for name in _NOT_TISSUE if name in result.voxels), None)
    tissue = rows if aside is None else rows[~(aside[rows] > 0.5)]
    return tissue if len(tissue) > 0.01 * len(rows) else rows


def quality_figures(result: Result) -> dict[str, float]:
    """The figures that the verdict rests on, by which the scans of a study are compared."""
    voxels, rows = result.voxels, tissue_rows(result)
    figures: dict[str, float] = {"voxels": len(voxels["flags"])} | {
        f"median_{name}": percentile(voxels[name][rows])
        for name in ("snr", "flip_angle_deg", "misfit", *result.leads, "geometric_mean_t2_ms")
    }
    figures["flagged_share"] = int(np.count_nonzero(voxels["flags"][rows] & _DISTRUST.value)) / len(rows)
    figures["worst_echo_misfit"] = percentile(np.abs(result.echo_misfit), 100)
    for name in result.leads:
        if f"{name}_low" in voxels:
            widths = voxels[f"{name}_high"][rows] - voxels[f"{name}_low"][rows]
            figures[f"median_{name}_interval_width"] = percentile(widths)
    return figures


def judge(result: Result) -> tuple[Check, ...]:
    figures = quality_figures(result)
    found = [
        _kind(result),
        _snr(result, figures["median_snr"]),
        None if result.protocol.irregular_times_ms else _flip_angle(result, figures["median_flip_angle_deg"]),
        _scanner(result),
        _white_matter(result),
        _faults(result),
        _echoes(result, figures["worst_echo_misfit"], figures["median_snr"]),
        _flags(result, figures["flagged_share"]),
        _pure_pool(result),
        _myelin(result, figures["median_mwf"]) if result.tissue.is_brain else _asked(result, figures),
        *(_interval(result, name, figures.get(f"median_{name}_interval_width")) for name in result.leads),
    ]
    return tuple(filter(None, found))


def echo_misfit_limits(result: Result, snr: float | None = None) -> tuple[float, float]:
    """In units of the noise. The median of a few decays is itself noisy, and so is the floor of a noisy scan."""
    snr = percentile(result.voxels["snr"][tissue_rows(result)]) if snr is None else snr
    chance = 0.5 + (5.5 if result.protocol.is_long else 3.5) / len(result.voxels["snr"]) ** 0.5
    doubtful, poor = (
        float(np.hypot(share * np.nan_to_num(snr), chance * share / ECHO_MISFIT[0])) for share in ECHO_MISFIT
    )
    return doubtful, poor


def summary(result: Result) -> list[str]:
    """The lines that a command ends with."""
    marks = {Grade.GOOD: "ok", Grade.DOUBTFUL: "check", Grade.POOR: "POOR"}
    return [HEADLINES[overall(result.checks)], *(f"  {marks[check.grade]:<6}{check.text}" for check in result.checks)]


def _shown(value: float, form: str, unit: str = "") -> str:
    return "unknown" if np.isnan(value) else f"{value:{form}}{unit}"


def _share(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else _shown(share, ".1%").replace(".0%", "%")


def _snr(result: Result, snr: float) -> Check:
    limits = SNR_WITH_NEIGHBOURS if result.settings.spatial else SNR_VOXEL_BY_VOXEL
    if result.protocol.is_long:  # its many echoes average the noise
        doubtful, poor = (limit * (MAX_PULSES / result.protocol.echoes) ** 0.5 for limit in limits)
        limits = max(round(doubtful), 10), max(round(poor), 5)
    value = _shown(snr, ".0f")
    remedy = "voxels is noisy: prefer regions" if result.space.is_image else "decays is noisy: average several first"
    advice = f"Below {limits[0]}, the {OUTPUTS[result.leads[0]].short} of single {remedy}."
    return Check("snr", "SNR", value, graded(snr, limits), f"The median SNR of the first echo is {value}.", advice)


def _flip_angle(result: Result, angle: float) -> Check:
    kind = "median" if result.settings.flip_angle_deg is None else "given"
    finding = f"The {kind} refocusing angle is {_shown(angle, '.0f', ' degrees')}."
    advice = "Stimulated echoes then carry much of the signal. If the scan is 2-D, check that the slice profile is too."
    grade = graded(angle, FLIP_ANGLE_DEG)
    return Check("flip_angle_deg", "Flip angle", _shown(angle, ".0f", "°"), grade, finding, advice)


def _scanner(result: Result) -> Check | None:
    if (found := result.calibration) is None:
        return None
    if not result.tissue.is_brain:
        return Check("scanner", "Scanner", "calibrated", Grade.GOOD, f"Calibrated for {found}.")
    if found.textbook_error is None:
        error = found.mwf_margin
        finding = f"Calibrated for {found}. That leaves the mean MWF open by {error:.3f} either way."
        advice = "Calibrate on several scans together, with `t2spectra calibrate`."
    else:
        error = abs(found.textbook_error)
        finding = (
            f"The scan shows {found}. The fit ignores that, which moves the mean MWF by {found.textbook_error:+.3f}."
        )
        advice = "To correct it, give --calibration scan."
    return Check("scanner", "Scanner", f"±{error:.3f}", graded(error, SCANNER_ERROR), finding, advice)


def _white_matter(result: Result) -> Check | None:
    """What no number of voxels averages out. Denoised voxels' intervals are mostly that."""
    if not (result.tissue.is_brain and result.plan.applied and result.settings.spatial and "mwf_low" in result.voxels):
        return None
    rows = tissue_rows(result)
    rows = rows[(result.voxels["mwf"][rows] > LEAST_WHITE_MWF) & (result.voxels["free_water_fraction"][rows] < 0.1)]
    if len(rows) < 100:
        return None
    margin = SHARED_ERROR * percentile(result.voxels["mwf_high"][rows] - result.voxels["mwf_low"][rows]) / 2
    finding = f"The mean MWF of white matter is known to {margin:.3f} either way."
    advice = "Differences between scans of this protocol are known better. More echoes or signal would narrow it."
    return Check("white_matter", "White matter", f"±{margin:.3f}", graded(margin, WHITE_MARGIN), finding, advice)


def _faults(result: Result) -> Check | None:
    plan, faulty = result.plan, result.calibration.faulty_echoes if result.calibration else {}
    if not (faulty or plan.left_out):
        return None
    outcome = "was corrected" if plan.applied else "was not corrected"
    findings = [
        f"Echo {echo} is {abs(gain - 1):.0%} too {'bright' if gain > 1 else 'dim'}, and {outcome}."
        for echo, gain in faulty.items()
    ]
    for why in dict.fromkeys(plan.left_out.values()):
        first, *more = (echo for echo, reason in plan.left_out.items() if reason == why)
        echoes = f"{len(more) + 1} echoes, from {first} to {more[-1]}, were" if more else f"Echo {first} was"
        findings.append(f"{echoes} {why}, and left out.")
    grade, advice = graded(len(faulty), FAULTY_ECHOES), "Check that the echoes are in order, and were scaled alike."
    if faulty and not plan.applied and grade < Grade.POOR:
        grade, advice = Grade.DOUBTFUL, "Give --calibration scan, or leave it out with --echoes."
    return Check("faults", "Faulty echoes", str(len(faulty) + len(plan.left_out)), grade, " ".join(findings), advice)


def _echoes(result: Result, worst: float, snr: float) -> Check:
    size, limits = np.nan_to_num(np.abs(result.echo_misfit)), echo_misfit_limits(result, snr)
    value, misfits = _share(worst / snr), np.count_nonzero(size > limits[0])
    if misfits:
        echo = size.argmax()
        name = f"Echo {result.protocol.echo_numbers[echo]} ({result.echo_times_ms[echo]:g} ms)"
        finding = f"{name} lies {'above' if result.echo_misfit[echo] > 0 else 'below'} the fit by {value} of the signal"
        finding += f"; {misfits} echoes misfit in all." if misfits > 1 else "."
    elif np.isnan(worst):
        finding = "How well the echoes fit is unknown."
    else:
        finding = f"No echo strays from the fit by more than {value.removeprefix('under ')} of the signal."
    advice = "Check the echoes' times, order and scaling, and the slice profile; or leave one out with --echoes."
    return Check("echo_misfit", "Worst echo", value, graded(worst, limits), finding, advice)


def _flags(result: Result, share: float) -> Check:
    counts = sorted(result.flag_counts().items(), key=lambda item: -item[1])
    reasons = "; ".join(f"{FLAG_MEANINGS[flag].partition(':')[0]} ({count:,})" for flag, count in counts if count)
    total = len(result.voxels["flags"])
    if result.space.is_image:
        whole, kind = "the tissue", "voxel"
        advice = "See where they lie in the flags map; if it is outside the tissue of interest, give a mask."
    else:
        whole, kind, advice = "the decays", "decay", "The table's flags column tells which."
    among = f"{total:,} {kind}{'s' * (total != 1)}"
    finding = (
        f"Flagged: {_share(share)} of {whole}. Among all {among}: {reasons}." if reasons else f"No flags in {among}."
    )
    return Check("flags", "Flagged", _share(share), graded(share, FLAGGED_SHARE), finding, advice)


def _kind(result: Result) -> Check | None:
    """A limb or a trunk fits as well as a brain at a high field does, so it is told by what else it holds."""
    found, field_t = result.calibration, result.acquisition.field_strength_t
    is_stated = result.plan.origins.get("myelin_cutoff_ms") == "given"
    if not result.tissue.is_brain or not found or is_stated or (field_t or 0) > CLINICAL_T:
        return None
    main_ms, t2_ms = found.tissue_t2_ms, result.voxels["geometric_mean_t2_ms"]
    muscle, fat = (np.mean((t2_ms > low) & (t2_ms < high)) for low, high in (MUSCLE_MS, FAT_MS))
    if min(muscle, fat) > BODY_SHARE and (main_ms or 0) < SHORTEST_CLINICAL_T2_MS:
        grade, finding = Grade.POOR, f"{muscle:.0%} of the voxels decay as muscle does, and {fat:.0%} as fat does."
    elif field_t and main_ms and main_ms < SHORTEST_LIVING_MS:
        grade, finding = Grade.DOUBTFUL, f"Its T2 of {main_ms:.0f} ms is too short for a living one at {field_t:.2g} T."
    else:
        return None
    advice = f"{_OTHER_TISSUE} If it is brain, give a mask of it, or --myelin-cutoff."
    return Check("kind", "Tissue", "not brain", grade, f"This does not look like a brain. {finding}", advice)


def _myelin(result: Result, mwf: float) -> Check | None:
    """What no misfit shows: a fit can be perfect and still be no measurement of myelin."""
    echoes, cutoff, limits = result.protocol.echoes, f"{result.settings.myelin_cutoff_ms:g} ms", result.tissue.checks
    if grade := graded(np.nan_to_num(mwf), limits.median["mwf"]):
        finding = f"{mwf:.0%} of the typical voxel's water has a T2 under {cutoff}, which is too much to be myelin."
        advice = f"If it is brain or cord, check that its times are in ms, or lower --myelin-cutoff. {_OTHER_TISSUE}"
        return Check("myelin", "Myelin", f"{mwf:.2f}", grade, finding, advice)
    if limits.echoes and (grade := graded(echoes, limits.echoes)):
        finding = f"{echoes} echoes can hardly tell myelin water from the rest."
        advice = "Mean T2 asks less of the data: --tissue any gives it."
        return Check("myelin", "Myelin", f"{echoes} echoes", grade, finding, advice)
    if result.plan.time_scale != 1 and not _kind(result):
        finding = f"The tissue's T2 is short, as at a high field, so myelin water is taken to end at {cutoff}."
        return Check("myelin", "Myelin cutoff", cutoff, Grade.GOOD, finding)
    return None


def _asked(result: Result, figures: dict[str, float]) -> Check:
    """Whether this scan can measure what was asked of another tissue."""
    tissue, echoes, last_ms = result.tissue, result.protocol.echoes, result.echo_times_ms[-1]
    limits, rows, less = tissue.checks, tissue_rows(result), "Rely on mean T2, which asks less of the data."
    found = []
    for value, limit, fact in (
        (echoes, limits.echoes, f"{echoes} echoes are too few"),
        (last_ms, limits.last_echo_ms, f"The last echo, at {last_ms:.4g} ms, is too early"),
    ):
        if limit:
            found.append((graded(value, limit), f"{fact} to measure the {tissue.asked} well. {less}"))
    for name, limit in limits.median.items():
        if name in result.voxels:
            advice = (
                f"The {OUTPUTS[name].words} is unusual for the tissue '{tissue.name}'. Check --tissue, and the mask."
            )
            found.append((graded(percentile(result.voxels[name][rows]), limit), advice))
    grade, advice = max(found, key=lambda each: each[0], default=(Grade.GOOD, ""))
    medians = {name: _value(name, figures[f"median_{name}"]) for name in result.leads}
    finding = " ".join(f"The {OUTPUTS[name].words} is typically {value}." for name, value in medians.items())
    return Check("asked", OUTPUTS[result.leads[0]].title, medians[result.leads[0]], grade, finding, advice)


def _pure_pool(result: Result) -> Check | None:
    if result.settings.method != "pools" or not result.plan.pools[1].calibrate:
        return None
    pool, words, measured = result.plan.pools[1], result.tissue.windows[1].words, result.plan.measured
    title, t2 = f"{words.capitalize()} calibration", f"{pool.t2_ms:.0f} ms"
    if measured and measured.pure_voxels:
        return Check("pure", title, t2, Grade.GOOD, f"The image's own {words} was measured: its mean T2 is {t2}.")
    finding = f"With no pure {words} to measure, its T2 was taken to be near {t2}."
    return Check("pure", title, "none", Grade.DOUBTFUL, finding, f"Fit an image, with some pure {words} in its mask.")


def _interval(result: Result, name: str, width: float | None) -> Check | None:
    if width is None:
        return None
    output, value, limits = OUTPUTS[name], _value(name, width), result.tissue.checks.interval_width.get(name)
    return Check(
        "interval" if name == result.leads[0] else f"{name}_interval",
        f"{output.short[0].upper()}{output.short[1:]} interval",
        value,
        graded(width, limits) if limits else Grade.GOOD,
        f"The median width of the {output.short}'s 90% interval is {value}.",
        f"A single decay of this scan says little about its {output.words}. Mean T2 asks less of the data.",
    )


def _value(name: str, value: float) -> str:
    if OUTPUTS[name].unit == "ms":
        return _shown(value, ".4g" if value >= 1000 else ".3g", " ms")
    return _shown(value, ".3f")
