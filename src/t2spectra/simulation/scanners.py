"""Scanners as they are built: departures from the textbook, drawn from what real scans show and a little beyond."""

from dataclasses import astuple, dataclass

import numpy as np

from t2spectra.core.pulses import TEXTBOOK, Physics, Pulses, SincPulses
from t2spectra.simulation.protocols import log_uniform


@dataclass(frozen=True)
class Hardware:
    physics: Physics = TEXTBOOK
    first_echo_gain: float = 1.0
    phase_error_deg: float = 0.0  # of the excitation, against the refocusing pulses
    b1: float = 1.0  # at the centre of the head
    coils: int = 1


def draw_hardware(rng: np.random.Generator, two_d: bool) -> Hardware:
    def between(low: float, high: float) -> float:
        return float(log_uniform((low, high), 1, rng)[0])

    profile = SincPulses(between(0.95, 3.5), between(1.6, 8), between(1.6, 8)) if two_d else None
    pulses = Pulses(profile, rng.uniform(0.75, 0.99) if rng.random() < 0.45 else 1.0)
    return Hardware(
        Physics(pulses, between(140, 1600), between(1000, 5000)),
        first_echo_gain=float(np.exp(rng.laplace(0.005, 0.03))) if rng.random() < 0.6 else 1.0,
        phase_error_deg=abs(rng.normal(0, 3)) if rng.random() < 0.6 else 0.0,
        b1=rng.uniform(0.9, 1.3),
        coils=int(rng.choice([1, 1, 1, 4, 12, 32])),
    )


def as_calibrated(physics: Physics, rng: np.random.Generator) -> Physics:
    """The physics as a calibration finds them: off by about as much as still explains a scan."""
    profile, ratio = physics.pulses.profile, physics.pulses.later_ratio
    if profile:
        profile = SincPulses(*(astuple(profile) * rng.lognormal(0, [0.012, 0.04, 0.04])).tolist())
    pulses = Pulses(profile, ratio if ratio == 1 else min(ratio + rng.normal(0, 0.006), 1))
    tissue, fluid = rng.lognormal(0, [0.06 if profile else 0.15, 0.3]).tolist()
    return Physics(pulses, physics.t1_ms * tissue, (physics.fluid_t1_ms or physics.t1_ms) * fluid)
