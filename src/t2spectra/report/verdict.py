"""Whether a scan can be trusted: a few figures, and plain words about each."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from t2spectra.core.outputs import FLAG_MEANINGS
from t2spectra.core.result import Result
from t2spectra.fitting.quality import MODEL_ERROR
from t2spectra.report.styles import sample

# Each pair is where a figure becomes doubtful, and where it becomes poor. docs/report.md lists them.
SNR_WITH_NEIGHBOURS = (40, 15)
SNR_VOXEL_BY_VOXEL = (100, 30)
FLIP_ANGLE_DEG = (130, 100)
FLAGGED_SHARE = (0.1, 0.5)
ECHO_MISFIT = (1.5, 4)
INTERVAL_WIDTH = (0.2, 0.5)


class Grade(IntEnum):
    GOOD = 0
    DOUBTFUL = 1
    POOR = 2


HEADLINES = {
    Grade.GOOD: "This scan passes every check.",
    Grade.DOUBTFUL: "Use this scan with care.",
    Grade.POOR: "Do not rely on this fit as it stands.",
}


@dataclass(frozen=True)
class Check:
    key: str
    title: str
    value: str
    grade: Grade
    finding: str
    advice: str  # for when the grade is not good

    @property
    def text(self) -> str:
        return f"{self.finding} {self.advice}" if self.grade else self.finding


def percentile(values: np.ndarray, percent: float = 50) -> float:
    """Of the finite values; NaN if there are none."""
    values = values[np.isfinite(values)]
    return float(np.percentile(values, percent)) if len(values) else np.nan


def quality_figures(result: Result) -> dict[str, float]:
    """The figures that the verdict rests on, by which the scans of a study are compared."""
    voxels = result.voxels
    figures: dict[str, float] = {"voxels": len(voxels["flags"])} | {
        f"median_{name}": percentile(voxels[name])
        for name in ("snr", "flip_angle_deg", "misfit", "mwf", "geometric_mean_t2_ms")
    }
    figures["flagged_share"] = int(np.count_nonzero(voxels["flags"])) / max(len(voxels["flags"]), 1)
    figures["worst_echo_misfit"] = percentile(np.abs(result.echo_misfit), 100)
    if "mwf_low" in voxels:
        figures["median_mwf_interval_width"] = percentile(voxels["mwf_high"] - voxels["mwf_low"])
    return figures


def checks(result: Result) -> list[Check]:
    figures = quality_figures(result)
    found = [
        _snr(result, figures["median_snr"]),
        _flip_angle(result, figures["median_flip_angle_deg"]),
        _flags(result, figures["flagged_share"]),
        _echoes(result, figures["worst_echo_misfit"]),
    ]
    if "median_mwf_interval_width" in figures:
        found.append(_interval(figures["median_mwf_interval_width"]))
    return found


def echo_misfit_limits(result: Result) -> tuple[float, float]:
    """In units of the noise."""
    snr = result.voxels["snr"]
    # At a high SNR, an error too small to matter is many such units; and the median of a few decays is itself noisy.
    slack = float(np.hypot(1, MODEL_ERROR * np.nan_to_num(percentile(sample(snr)))))
    chance = 2.5 / len(snr) ** 0.5
    return slack * ECHO_MISFIT[0] + chance, slack * ECHO_MISFIT[1] + chance


def overall(found: list[Check]) -> Grade:
    return max(check.grade for check in found)


def summary(result: Result) -> list[str]:
    """The lines that a command ends with."""
    found = checks(result)
    marks = {Grade.GOOD: "ok", Grade.DOUBTFUL: "check", Grade.POOR: "POOR"}
    return [HEADLINES[overall(found)], *(f"  {marks[check.grade]:<6}{check.text}" for check in found)]


def _grade(value: float, limits: tuple[float, float]) -> Grade:
    """The order of the limits tells which way is worse. What could not be measured is doubtful."""
    if np.isnan(value):
        return Grade.DOUBTFUL
    worse = np.sign(limits[1] - limits[0])
    return Grade(sum(bool(worse * value > worse * limit) for limit in limits))


def _shown(value: float, form: str, unit: str = "") -> str:
    return "unknown" if np.isnan(value) else f"{value:{form}}{unit}"


def _share(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def _snr(result: Result, snr: float) -> Check:
    limits = SNR_WITH_NEIGHBOURS if result.settings.spatial else SNR_VOXEL_BY_VOXEL
    value = _shown(snr, ".0f")
    return Check(
        "snr",
        "SNR",
        value,
        _grade(snr, limits),
        f"The median SNR of the first echo is {value}.",
        f"Below {limits[0]}, the MWF of single voxels is noisy: prefer regions, and mask out the background.",
    )


def _flip_angle(result: Result, angle: float) -> Check:
    given = result.settings.flip_angle_deg is not None
    return Check(
        "flip_angle_deg",
        "Flip angle",
        _shown(angle, ".0f", "°"),
        _grade(angle, FLIP_ANGLE_DEG),
        f"The {'given' if given else 'median'} refocusing angle is {_shown(angle, '.0f', ' degrees')}.",
        "Stimulated echoes then carry much of the signal. If the scan is 2-D, check that the slice profile is too.",
    )


def _flags(result: Result, share: float) -> Check:
    total = f"{len(result.voxels['flags']):,} {'voxel' if result.mask.ndim > 1 else 'decay'}"
    total += "" if total.startswith("1 ") else "s"
    counts = sorted(result.flag_counts().items(), key=lambda item: -item[1])
    reasons = "; ".join(f"{FLAG_MEANINGS[flag].partition(':')[0]}: {count:,}" for flag, count in counts if count)
    return Check(
        "flags",
        "Flagged",
        _share(share),
        _grade(share, FLAGGED_SHARE),
        f"Flagged: {_share(share)} of {total} ({reasons})." if share else f"No flags in {total}.",
        "See where they lie in the flags map; if it is outside the tissue of interest, give a mask.",
    )


def _echoes(result: Result, worst: float) -> Check:
    size, limits = np.nan_to_num(np.abs(result.echo_misfit)), echo_misfit_limits(result)
    misfits = [echo for echo in np.argsort(-size) if size[echo] > limits[0]]
    if misfits:
        echo = misfits[0]
        side = "above" if result.echo_misfit[echo] > 0 else "below"
        # Among a subset of the echoes, the position would not be the number that the user knows.
        name = "One echo" if result.settings.echoes else f"Echo {echo + 1}"
        finding = f"{name} ({result.echo_times_ms[echo]:g} ms) lies {worst:.1f} noise SD {side} the fit"
        finding += f"; {len(misfits)} echoes misfit in all." if len(misfits) > 1 else "."
    elif np.isnan(worst):
        finding = "How well the echoes fit is unknown."
    else:
        finding = f"Every echo fits, to within {worst:.1f} noise SD."
    return Check(
        "echo_misfit",
        "Worst echo",
        _shown(worst, ".1f", " SD"),
        _grade(worst, limits),
        finding,
        "Check the echo times and the slice profile, or leave a corrupted echo out with --echoes.",
    )


def _interval(width: float) -> Check:
    value = _shown(width, ".3f")
    return Check(
        "interval",
        "MWF interval",
        value,
        _grade(width, INTERVAL_WIDTH),
        f"The median width of MWF's 90% interval is {value}.",
        "This scan says little about the myelin water of single voxels. Mean T2 asks less of the data.",
    )
