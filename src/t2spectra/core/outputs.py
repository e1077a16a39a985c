"""Every output of a fit, declared once: results, files, `fit.json`, BIDS and the report draw on this."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag


@dataclass(frozen=True)
class Output:
    name: str  # the attribute of a result
    title: str
    unit: str
    meaning: str
    axis: str | None = None  # what an extra last axis runs over

    @property
    def stem(self) -> str:
        """The file's name, without its extension."""
        return re.sub(r"_(ms|deg)(_low|_high)?$", r"\2", self.name)

    @property
    def words(self) -> str:
        """Its title, within a sentence."""
        return self.title[0].lower() + self.title[1:] if self.title[1].islower() else self.title

    @property
    def short(self) -> str:
        return "MWF" if self.name == "mwf" else self.words


def _of_window(name: str) -> Output:
    """A window's outputs are told by their names, so that any tissue can have its own."""
    if not (match := re.fullmatch(r"([a-z][a-z0-9_]*)_(fraction|t2_ms|width)(?:_(low|high))?", name)):
        raise KeyError(name)
    window, end = match[1].replace("_", " "), match[3]
    what, unit, meaning = {
        "fraction": ("fraction", "fraction", f"Share of {window} in the signal at time zero"),
        "t2_ms": ("T2", "ms", f"Geometric mean T2 of {window}"),
        "width": ("peak's width", "ratio", f"Standard deviation of log T2 within the peak of {window}"),
    }[match[2]]
    title = f"{window.capitalize()} {what}"
    if end:
        title, meaning = f"{title}, {end} end", f"{end.capitalize()} end of the 90% interval of the {window} {what}"
    return Output(name, title, unit, meaning)


class _Outputs(dict[str, Output]):
    """It lists those of the shipped tissues, and can look up those of any."""

    def __missing__(self, name: str) -> Output:
        return _of_window(name)


_OF_OTHER_TISSUES = [
    *(
        name + end
        for name in ("luminal_water_fraction", "water_t2_ms", "fat_fraction")
        for end in ("", "_low", "_high")
    ),
    *(f"{pool}_width" for pool in ("cellular_water", "luminal_water", "water", "fat")),
    *("cellular_water_fraction", "cellular_water_t2_ms", "luminal_water_t2_ms", "water_fraction", "fat_t2_ms"),
]

OUTPUTS = _Outputs(
    (output.name, output)
    for output in (
        Output("mwf", "Myelin water fraction", "fraction", "Share of the bins up to the myelin cutoff"),
        Output("mwf_low", "MWF, low end", "fraction", "Low end of the 90% interval of the myelin water fraction"),
        Output("mwf_high", "MWF, high end", "fraction", "High end of the 90% interval of the myelin water fraction"),
        *map(_of_window, _OF_OTHER_TISSUES),
        Output("ie_fraction", "Intra/extracellular fraction", "fraction", "Share of the bins between the two cutoffs"),
        Output("free_water_fraction", "Free water fraction", "fraction", "Share of the bins above the second cutoff"),
        Output("geometric_mean_t2_ms", "Mean T2", "ms", "Geometric mean T2 of the whole distribution"),
        Output("main_peak_t2_ms", "Main peak's T2", "ms", "Geometric mean T2 of the largest peak"),
        Output("myelin_t2_ms", "Myelin water T2", "ms", "Geometric mean T2 of the myelin window"),
        Output("ie_t2_ms", "Intra/extracellular T2", "ms", "Geometric mean T2 of the intra/extracellular window"),
        Output("free_water_t2_ms", "Free water T2", "ms", "Geometric mean T2 of the free water window"),
        Output("flip_angle_deg", "Flip angle", "degrees", "Refocusing angle, at the centre of a 2-D slice"),
        Output(
            "slice_selectivity",
            "Slice selectivity",
            "ratio",
            "Width of the excited slice over the refocused one; 0 is a hard pulse",
        ),
        Output("proton_density", "Proton density", "signal units", "Fitted signal at an echo time of zero"),
        Output("noise", "Noise", "signal units", "Standard deviation of the noise in each channel"),
        Output("snr", "SNR", "ratio", "First echo over the noise"),
        Output("misfit", "Misfit", "noise units", "RMS of the measured minus the predicted decay; near 1 is good"),
        Output("flags", "Flags", "bits", "Sum of the reasons to distrust the voxel; 0 is none"),
        Output("regularization_weight", "Regularization weight", "ratio", "The weight that the NNLS rule chose"),
        Output("residual", "Residual", "signal units", "Norm of what NNLS leaves unexplained"),
        Output("distribution", "T2 distribution", "fraction", "Share of each T2 bin; sums to 1", axis="t2_ms"),
        Output("fitted_decays", "Fitted decays", "signal units", "The predicted echoes", axis="echo_times_ms"),
    )
)


def in_order(names: Iterable[str]) -> list[str]:
    """As tables list them: a lab's own first."""
    places = {name: place for place, name in enumerate(OUTPUTS)}
    return sorted(names, key=lambda name: (places.get(name, -1), OUTPUTS[name].title.replace("low end", "")))


class Flag(IntFlag):
    """The bits of the `flags` map."""

    NOT_FINITE = 1
    CLIPPED = 2
    TOO_NOISY = 4
    UNEXPLAINED = 8
    PEAK_ACROSS_CUTOFF = 16
    NOT_CONVERGED = 32
    BLANKED = 64


FLAG_MEANINGS = {
    Flag.NOT_FINITE: "not fitted: an echo is NaN or infinite, there is no signal, or too few echoes are known",
    Flag.CLIPPED: "clipped at the scan's highest value: those echoes were left out",
    Flag.TOO_NOISY: "too noisy",
    Flag.UNEXPLAINED: "not explained by the model",
    Flag.PEAK_ACROSS_CUTOFF: "main peak lies across the cutoff",
    Flag.NOT_CONVERGED: "the solver did not converge",
    Flag.BLANKED: "echoes blanked to zero: they were left out",
}
