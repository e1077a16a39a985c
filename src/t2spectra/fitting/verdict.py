"""Whether a scan can be trusted: a few figures of its tissue, and plain words about each."""

import numpy as np

from t2spectra.core.checks import HEADLINES, Check, Grade, graded, overall
from t2spectra.core.outputs import FLAG_MEANINGS, Flag
from t2spectra.core.result import Result

# Each pair is where a figure becomes doubtful, and where it becomes poor. docs/report.md lists them, and
# `benchmarks/scanners.py` shows how well they foretell the error.
SNR_WITH_NEIGHBOURS = (30, 12)
SNR_VOXEL_BY_VOXEL = (60, 25)
FLIP_ANGLE_DEG = (115, 100)
FLAGGED_SHARE = (0.25, 0.5)
ECHO_MISFIT = (0.01, 0.03)  # of the first echo
SCANNER_ERROR = (0.02, 0.05)  # of the mean MWF
FAULTY_ECHOES = (1, 3)
INTERVAL_WIDTH = (0.2, 0.5)
ECHOES = (12, 6)
HIGHEST_MWF = (0.45, 0.6)  # the cord, which has the most, stays under 0.4
SAMPLE = 20_000
_NOT_TISSUE = "free_water_fraction", "fat_fraction"
_DISTRUST = ~(Flag.CLIPPED | Flag.BLANKED)  # those two are dealt with


def percentile(values: np.ndarray, percent: float = 50) -> float:
    """Of the finite values; NaN if there are none."""
    values = values[np.isfinite(values)]
    return float(np.percentile(values, percent)) if len(values) else np.nan


def tissue_rows(result: Result) -> np.ndarray:
    """A sample of the rows that are not mostly fluid or fat; of all rows, if hardly any is."""
    rows = np.arange(0, len(result.voxels["flags"]), len(result.voxels["flags"]) // SAMPLE + 1)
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
        _snr(result, figures["median_snr"]),
        _flip_angle(result, figures["median_flip_angle_deg"]),
        _scanner(result),
        _faults(result),
        _echoes(result, figures["worst_echo_misfit"], figures["median_snr"]),
        _flags(result, figures["flagged_share"]),
        _myelin(result, figures["median_mwf"]) if result.tissue.is_brain else None,
        _interval(figures["median_mwf_interval_width"]) if "median_mwf_interval_width" in figures else None,
    ]
    return tuple(filter(None, found))


def echo_misfit_limits(result: Result, snr: float | None = None) -> tuple[float, float]:
    """In units of the noise. The median of a few decays is itself noisy, and so is the floor of a noisy scan."""
    snr = percentile(result.voxels["snr"][tissue_rows(result)]) if snr is None else snr
    chance = 0.5 + 3.5 / len(result.voxels["snr"]) ** 0.5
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
    value = _shown(snr, ".0f")
    advice = "voxels is noisy: prefer regions" if result.space.is_image else "decays is noisy: average several first"
    finding = f"The median SNR of the first echo is {value}."
    return Check("snr", "SNR", value, graded(snr, limits), finding, f"Below {limits[0]}, the MWF of single {advice}.")


def _flip_angle(result: Result, angle: float) -> Check:
    given = result.settings.flip_angle_deg is not None
    return Check(
        "flip_angle_deg",
        "Flip angle",
        _shown(angle, ".0f", "°"),
        graded(angle, FLIP_ANGLE_DEG),
        f"The {'given' if given else 'median'} refocusing angle is {_shown(angle, '.0f', ' degrees')}.",
        "Stimulated echoes then carry much of the signal. If the scan is 2-D, check that the slice profile is too.",
    )


def _scanner(result: Result) -> Check | None:
    if (found := result.calibration) is None:
        return None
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
        finding = f"No echo strays from the fit by more than {value} of the signal."
    advice = "Check the echoes' times, order and scaling, and the slice profile; or leave one out with --echoes."
    return Check("echo_misfit", "Worst echo", value, graded(worst, limits), finding, advice)


def _flags(result: Result, share: float) -> Check:
    counts = sorted(result.flag_counts().items(), key=lambda item: -item[1])
    reasons = "; ".join(f"{FLAG_MEANINGS[flag].partition(':')[0]}: {count:,}" for flag, count in counts if count)
    total = len(result.voxels["flags"])
    if result.space.is_image:
        whole, kind = "the tissue", "voxel"
        advice = "See where they lie in the flags map; if it is outside the tissue of interest, give a mask."
    else:
        whole, kind, advice = "the decays", "decay", "The table's flags column tells which."
    among = f"{total:,} {kind}{'s' * (total != 1)}"
    finding = f"Flagged: {_share(share)} of {whole} (in {among}, {reasons})." if reasons else f"No flags in {among}."
    return Check("flags", "Flagged", _share(share), graded(share, FLAGGED_SHARE), finding, advice)


def _myelin(result: Result, mwf: float) -> Check | None:
    """What no misfit shows: a fit can be perfect and still be no measurement of myelin."""
    echoes, cutoff = result.protocol.echoes, f"{result.settings.myelin_cutoff_ms:g} ms"
    if grade := graded(np.nan_to_num(mwf), HIGHEST_MWF):
        finding = f"{mwf:.0%} of the typical voxel's water has a T2 under {cutoff}, which is too much to be myelin."
        advice = "Check that this is a spin-echo scan of brain or cord, with its times in ms; or lower --myelin-cutoff."
        return Check("myelin", "Myelin", f"{mwf:.2f}", grade, finding, advice)
    if grade := graded(echoes, ECHOES):
        finding = f"{echoes} echoes can hardly tell myelin water from the rest."
        return Check("myelin", "Myelin", f"{echoes} echoes", grade, finding, "Mean T2 asks less of the data.")
    if result.plan.time_scale != 1:
        finding = f"The tissue's T2 is short, as at a high field, so myelin water is taken to end at {cutoff}."
        return Check("myelin", "Myelin cutoff", cutoff, Grade.GOOD, finding)
    return None


def _interval(width: float) -> Check:
    value = _shown(width, ".3f")
    return Check(
        "interval",
        "MWF interval",
        value,
        graded(width, INTERVAL_WIDTH),
        f"The median width of MWF's 90% interval is {value}.",
        "A single decay of this scan says little about its myelin water. Mean T2 asks less of the data.",
    )
