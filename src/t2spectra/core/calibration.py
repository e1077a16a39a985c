"""What scans show of their scanner."""

from dataclasses import astuple, dataclass, field, replace

import numpy as np

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SincPulses

MYELIN_SCATTER = 0.1  # of log T2, within a scan
Z_90 = 1.645
UNCERTAIN = {"first_echo_gain", "later_ratio", "t1_ms", "myelin_t2_ms", "mwf"}


@dataclass(frozen=True)
class Calibration:
    """It holds for one scanner and one sequence. Echoes go by their numbers in the train, from 1."""

    spacing_ms: float
    first_interval_ms: float
    echo_gains: dict[int, float]
    later_ratio: float  # of the later refocusing angles to the first
    slice_pulses: SincPulses | None  # None is hard pulses
    t1_ms: float
    fluid_t1_ms: float
    tissue_t2_ms: float | None  # of the main peak; None for a phantom, whose T1 and T2 say nothing of any tissue
    myelin_t2_ms: float
    time_scale: float  # of the T2 grid and the cutoffs, against those of an adult brain at 3 T
    uncertainty: dict[str, float]  # a standard deviation for each of `UNCERTAIN`; "mwf" is the mean of tissue
    stray: float  # how far the typical cluster's echoes lie from the model beyond their noise, as a share of each
    scans: int = 1
    # The rest is about the one scan that it was last used on.
    faulty_echoes: dict[int, float] = field(default_factory=dict)  # their gains, which multiply `echo_gains`
    textbook_error: float | None = None  # how far the mean MWF would be off without it, where it was not applied

    def __post_init__(self) -> None:
        sizes = self.spacing_ms, self.later_ratio, self.t1_ms, self.fluid_t1_ms, self.myelin_t2_ms, self.time_scale
        shapes = astuple(self.slice_pulses) if self.slice_pulses else ()
        if not min(*sizes, *shapes, *self.echo_gains.values()) > 0 or UNCERTAIN - self.uncertainty.keys():
            raise ValueError("a value is missing, or not above zero")

    def for_others(self) -> "Calibration":
        return replace(self, faulty_echoes={}, textbook_error=None)

    @property
    def physics(self) -> Physics:
        return Physics(Pulses(self.slice_pulses, self.later_ratio), self.t1_ms, self.fluid_t1_ms)

    @property
    def first_echo_gain(self) -> float:
        return self.echo_gains.get(1, 1.0)

    @property
    def slice_profile(self) -> str:
        return "2d" if self.slice_pulses else "hard"

    @property
    def mwf_margin(self) -> float:
        """Half the 90% interval that it leaves to the mean MWF of tissue."""
        return Z_90 * self.uncertainty["mwf"]

    def gains(self, protocol: Protocol) -> np.ndarray:
        gains = [self.echo_gains.get(echo, 1) * self.faulty_echoes.get(echo, 1) for echo in protocol.echo_numbers]
        return np.array(gains, np.float32)

    def __str__(self) -> str:
        pulses = "hard pulses"
        if self.slice_pulses:
            pulses = f"a refocused slice {self.slice_pulses.refocusing_width:.1f} times as wide as the excited one"
        return (
            f"a first echo at {self.first_echo_gain:.1%} of its expected brightness, later refocusing pulses at "
            f"{self.later_ratio:.0%} of the first, an apparent tissue T1 of {self.t1_ms:.0f} ms, and {pulses}"
        )
