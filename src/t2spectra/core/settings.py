"""Every option of a fit, declared once: `fit`, the command line and `fit.json` draw on this."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from t2spectra.core.errors import InputError
from t2spectra.core.tissue import BRAIN, SHIPPED, load_tissue

RULES = ("none", "chi2", "lcurve", "gcv", "discrepancy", "fixed")
CALIBRATION_OPTIONS = ("echoes", "first_echo", "spin_echo", "slice_profile", "refocusing_width", "coils", "threads")
MYELIN_CUTOFF_MS, FREE_WATER_CUTOFF_MS = BRAIN.cutoffs_ms

Need = tuple[str, Callable[["Settings"], bool]]
_B1_MAP: Need = "a B1 map and its unit", lambda settings: settings.b1_unit is not None
_BRAIN: Need = "the tissue 'brain'", lambda settings: settings.tissue == "brain"
_OTHER_TISSUE: Need = (
    "a tissue other than brain, and the method 'network' or 'nnls'",
    lambda settings: settings.tissue != "brain" and settings.method != "pools",
)
_NO_CALIBRATION: Need = "calibration 'none'", lambda settings: settings.calibration in (None, "none")


def option(
    default: Any,
    meaning: str,
    kind: Callable[[str], Any] = float,
    *,
    choices: tuple[str, ...] = (),
    within: tuple[float, float] | None = None,
    only: str | None = None,
    needs: Need | None = None,
) -> Any:
    """A setting: `kind` reads it from text, `only` names the one method that uses it, and `needs` the rest."""
    metadata = {"meaning": meaning, "kind": str if choices else kind, "choices": choices, "within": within}
    return field(default=default, metadata=metadata | {"only": only, "needs": needs})


def as_typed(value: Any) -> str:
    """A value, or Python's ranges, lists and arrays of them, as the command line would have it."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    return ",".join(map(str, value)) if is_list else str(value)


def _word_or_path(*words: str) -> Callable[[Any], str]:
    return lambda text: str(text).lower() if str(text).lower() in words else str(text)


@dataclass(frozen=True)
class Settings:
    """None leaves a choice to the scan or the method."""

    tissue: str = option(
        "brain",
        "What was scanned, which sets the prior, maps and checks: brain, prostate, muscle, any, or a tissue's file.",
        _word_or_path(*SHIPPED),
    )
    method: str = option(
        None,
        "How to estimate the distribution: network for brain, pools for prostate and muscle, nnls for any.",
        choices=("network", "nnls", "pools"),
    )
    model: str = option("default", "A shipped model's name, or the path of one.", str, only="network")
    spatial: bool | None = option(
        None, "Use each voxel's neighbours. On for images, except with NNLS and the paper's models.", bool
    )
    calibration: str | None = option(
        None,
        "Where the scanner's physics comes from: scan, none, or a file from `t2spectra calibrate`. For images of the "
        "brain it is scan, except with NNLS on scans that are not 2-D.",
        _word_or_path("scan", "none"),
    )
    degibbs: bool = option(False, "Remove Gibbs ringing first.", bool)
    coils: int | None = option(
        None,
        "Independent channels in a sum-of-squares image, which set its noise floor; 1 is Rician. "
        "Estimated if not given.",
        int,
        within=(1, 128),
    )

    myelin_cutoff_ms: float | None = option(
        None,
        "Longest T2 of myelin water: 40, less where the tissue's T2 is short, or the model's own.",
        within=(0.1, 1e4),
        needs=_BRAIN,
    )
    free_water_cutoff_ms: float | None = option(
        None,
        "Longest T2 of intra/extracellular water: 200, or in step with the first cutoff.",
        within=(0.1, 1e5),
        needs=_BRAIN,
    )
    cutoff_ms: float | None = option(
        None,
        "For other tissue, where its first window ends; 200 in the prostate.",
        within=(0.01, 1e5),
        needs=_OTHER_TISSUE,
    )

    echoes: str | None = option(None, "Echoes to keep, counted from 1, such as 1-20 or 2-8,10.", as_typed)
    first_echo: str = option(
        "auto",
        "Why the first echo is unlike the spacing: early echoes were discarded, or the first interval differs.",
        choices=("auto", "discarded", "interval"),
    )
    spin_echo: bool = option(False, "Fit although the header says gradient echo.", bool)
    flip_angle_deg: float | None = option(None, "A fixed refocusing angle, instead of estimating it.", within=(30, 330))
    b1_unit: str | None = option(None, "The unit of the B1 map.", choices=("ratio", "percent", "degrees"))
    b1_nominal_deg: float | None = option(
        None,
        "The value of a B1 map in degrees where B1 is as intended.",
        within=(1, 360),
        needs=("a B1 map in degrees", lambda settings: settings.b1_unit == "degrees"),
    )
    nominal_angle_deg: float = option(
        180.0, "The intended refocusing angle, which a B1 map scales.", within=(30, 180), needs=_B1_MAP
    )
    slice_profile: str = option(
        "auto",
        "Hard pulses, or slice-selective ones. With auto the header decides; if it is silent, the decays do, "
        "but uncalibrated NNLS takes hard pulses.",
        choices=("auto", "hard", "2d"),
    )
    refocusing_width: float | None = option(
        None,
        "Width of the refocused slice over the excited one. Estimated if not given; uncalibrated NNLS takes 1.2.",
        within=(0.8, 10),
    )

    regularization: str = option("chi2", "The rule that picks the penalty's weight.", choices=RULES, only="nnls")
    penalty: str = option(
        "identity",
        "What the weight penalises.",
        choices=("identity", "difference", "laplacian"),
        only="nnls",
        needs=("a regularization", lambda settings: settings.regularization != "none"),
    )
    chi2_factor: float = option(
        1.02,
        "How much the chi2 rule lets the misfit grow; less for a bench-top decay, unless given.",
        within=(1, 100),
        only="nnls",
        needs=("the regularization 'chi2'", lambda settings: settings.regularization == "chi2"),
    )
    weight: float | None = option(None, "The weight, for the fixed rule.", within=(0, 1e6), only="nnls")
    noise_level: float | None = option(
        None,
        "Noise standard deviation in signal units, for the discrepancy rule. Estimated if not given.",
        within=(0, math.inf),
        only="nnls",
        needs=(
            "a fit without the spatial step, which measures the noise itself",
            lambda settings: not settings.spatial,
        ),
    )
    t2_min_ms: float = option(
        10.0, "Shortest T2 of the grid; it follows the scan, unless given.", within=(0.01, 1e5), only="nnls"
    )
    t2_max_ms: float = option(
        2000.0,
        "Longest T2 of the grid; for other tissue than brain it follows the scan, unless given.",
        within=(0.01, 1e5),
        only="nnls",
    )
    t2_bins: int = option(
        60, "Number of log-spaced T2 bins; more for a wide grid, unless given.", int, within=(2, 1000), only="nnls"
    )
    t1_ms: float = option(1000.0, "T1 of all water.", within=(10, 1e5), only="nnls", needs=_NO_CALIBRATION)
    min_angle_deg: float = option(
        90.0,
        "Lowest refocusing angle searched.",
        within=(10, 179),
        only="nnls",
        needs=("an angle that is not fixed", lambda settings: settings.flip_angle_deg is None),
    )
    later_angle_deg: float = option(
        180.0,
        "Intended angle of the pulses after the first, where that is 180.",
        within=(10, 180),
        only="nnls",
        needs=_NO_CALIBRATION,
    )

    fitted_decays: bool = option(False, "Also give the decay that each distribution predicts.", bool)
    device: str = option("cpu", "Where the network runs.", choices=("cpu", "cuda"), only="network")
    threads: int | None = option(None, "Number of threads; all cores if not given.", int, within=(1, 4096))

    def __new__(cls, *_: Any, **options: Any) -> Self:
        names = [setting.name for setting in fields(cls)]
        for name in options:
            if name not in names:
                raise InputError(f"A fit has no option {name!r}. {_way_out(name, names)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if self.method is None:
            tissue = load_tissue(_word_or_path(*SHIPPED)(self.tissue))
            object.__setattr__(self, "method", tissue.method if self.model == "default" else "network")
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is None and setting.default is None:
                continue
            value = checked_option(setting.name, value, **setting.metadata)
            object.__setattr__(self, setting.name, value)
            only = setting.metadata["only"]
            if only not in (None, self.method) and value != setting.default:
                raise InputError(
                    f"{setting.name}={value!r} applies to method '{only}' alone, and the method is '{self.method}'. "
                    + (_NETWORK_IS_FIXED if self.method == "network" else "Drop one of the two.")
                )
        if self.t2_min_ms >= self.t2_max_ms:
            raise InputError(f"t2_min_ms ({self.t2_min_ms:g}) must be below t2_max_ms ({self.t2_max_ms:g}).")
        if (self.regularization == "fixed") != (self.weight is not None):
            raise InputError("A weight and the 'fixed' regularization go together. Give both or neither.")
        if self.slice_profile == "hard" and self.refocusing_width is not None:
            raise InputError("Hard pulses have no refocusing width. Drop it, or set the slice profile to '2d'.")

    @property
    def given(self) -> list[str]:
        """The names of those that differ from their defaults."""
        return [setting.name for setting in fields(self) if getattr(self, setting.name) != setting.default]

    def applies(self, name: str) -> bool:
        """Whether a setting is one of this method's and this tissue's."""
        about = self.__dataclass_fields__[name].metadata
        is_for_tissue = about["needs"] not in (_BRAIN, _OTHER_TISSUE) or about["needs"][1](self)
        return about["only"] in (None, self.method) and is_for_tissue

    def check_use(self) -> None:
        """Refuse a setting that would do nothing. Stored fits may hold such settings, so a fit asks for this."""
        for setting in fields(self):
            if (need := setting.metadata["needs"]) and setting.name in self.given and not need[1](self):
                raise InputError(
                    f"{setting.name}={getattr(self, setting.name)!r} would do nothing: it needs {need[0]}. "
                    "Drop it, or change the other options."
                )

    def recorded(self) -> dict[str, Any]:
        """As outputs give them: a file's path can tell of a patient or a site."""
        calibration = self.calibration if self.calibration in (None, "scan", "none") else "file"
        named = {"tissue": self.tissue, "model": self.model}
        files = {key: "file" for key, name in named.items() if Path(name).stem != name}
        return asdict(self) | files | {"calibration": calibration}


_NETWORK_IS_FIXED = (
    "A network's T2 grid and physics are part of its model: use --method nnls, or make a model with `t2spectra train`."
)


_ELSEWHERE = {
    "Give every echo's time as echo_times_ms.": ("te", "echo_spacing", "echo_spacing_ms"),
    "It belongs to `t2spectra.load`.": ("first_echo_ms", "series", "variable", "lazy"),
    "It belongs to `t2spectra.save`.": ("labels", "label_names", "overwrite", "report", "distribution"),
}


def _way_out(unknown: str, names: list[str]) -> str:
    for advice, others in _ELSEWHERE.items():
        if unknown.lower() in others:
            return advice
    close = get_close_matches(unknown.lower(), [*names, "mask", "b1", "echo_times_ms"], 1)
    return f"Did you mean {close[0]!r}?" if close else f"Its options are: {', '.join(names)}."


def checked_option(
    name: str, value: Any, kind: Any, choices: tuple[str, ...], within: tuple[float, float] | None, **_: Any
) -> Any:
    if choices:
        if str(value).lower() not in choices:
            raise InputError(f"{name} is {value!r}. Choose one of: {', '.join(choices)}.")
        return str(value).lower()
    if kind is bool and value not in (True, False):
        raise InputError(f"{name} is {value!r}. It must be True or False.")
    if within and not (isinstance(value, Integral if kind is int else Real) and within[0] <= float(value) <= within[1]):
        number = "a whole number" if kind is int else "a number"
        raise InputError(f"{name} is {value!r}. It must be {number} from {within[0]:g} to {within[1]:g}.")
    return kind(value)
