"""What each pulse does at each position across a slice.

A pulse's rotation is held as its Cayley-Klein parameters: `b` is the sine of half its angle, and `a` the cosine times
a phase. Pulses are symmetric in time, so `b` is real and the other half of the slice mirrors this one.
"""

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.pulses import SincPulses, SliceProfile

IDEAL_POSITIONS, SINC_POSITIONS = 32, 24
SINC_STEPS = 40
Profile = SliceProfile | SincPulses | None


def excited(profile: Profile, angles_deg: np.ndarray) -> np.ndarray:
    """Each position's complex share of the signal (angles, positions). The excitation is half the refocusing angle."""
    if isinstance(profile, SincPulses):
        turns = profile.excitation_time_bandwidth * _positions(profile)
        a, b = _sinc(profile.excitation_time_bandwidth, turns, angles_deg / 2)
        amount = a * np.exp(1j * np.pi * turns) * b  # after the gradient lobe that rephases the slice
    else:
        relative = 0.5 ** (_positions(profile) ** profile.excitation_sharpness) if profile else np.ones(1)
        amount = np.tile(np.sin(np.pi / 2 * relative), (len(angles_deg), 1))
    return np.asarray(amount / amount.real.sum(1, keepdims=True))


def refocused(profile: Profile, angles_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`a` and `b` (angles, positions) of a refocusing pulse."""
    if profile is None:
        half = np.radians(angles_deg[:, None]) / 2
    elif isinstance(profile, SliceProfile):
        relative = 0.5 ** ((_positions(profile) / profile.refocusing_width) ** profile.refocusing_sharpness)
        half = np.radians(np.outer(angles_deg, relative)) / 2
    else:
        turns = profile.refocusing_time_bandwidth * _positions(profile) / profile.refocusing_width
        return _sinc(profile.refocusing_time_bandwidth, turns, angles_deg)
    return np.cos(half), np.sin(half)


def _positions(profile: SliceProfile | SincPulses) -> np.ndarray:
    """Out to where the excitation has died away: in its half widths if it is ideal, and else in its bandwidths."""
    if isinstance(profile, SliceProfile):
        return (np.arange(IDEAL_POSITIONS) + 0.5) / IDEAL_POSITIONS * 10 ** (1 / profile.excitation_sharpness)
    return (np.arange(SINC_POSITIONS) + 0.5) / SINC_POSITIONS * (0.5 + 2 / profile.excitation_time_bandwidth)


def _sinc(time_bandwidth: float, turns: np.ndarray, angles_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient makes `turns` at each position while the pulse plays."""
    time = (np.arange(SINC_STEPS // 2) + 0.5) / SINC_STEPS
    shape = np.sinc(time_bandwidth * time) * (0.54 + 0.46 * np.cos(2 * np.pi * time))
    half_tips = np.outer(np.radians(np.maximum(angles_deg, 1e-6)), shape / shape.sum()) / 4
    real, imaginary, b = np.empty((3, len(angles_deg), len(turns)))
    half_turn = np.pi * turns / SINC_STEPS
    _play(np.cos(half_tips), np.sin(half_tips), np.cos(half_turn), np.sin(half_turn), real, imaginary, b)
    return (real + 1j * imaginary) * np.exp(-1j * half_turn), b


@kernel
def _play(
    tip_cos: np.ndarray,
    tip_sin: np.ndarray,
    turn_cos: np.ndarray,
    turn_sin: np.ndarray,
    real: np.ndarray,
    imaginary: np.ndarray,
    b: np.ndarray,
) -> None:
    """From the pulse's middle outwards. Each step wraps the rotation so far in a turn, then a tip, on both sides."""
    for angle in range(len(real)):
        for z in range(len(turn_cos)):
            real[angle, z], imaginary[angle, z], b[angle, z] = turn_cos[z], turn_sin[z], 0.0
        for step in range(tip_cos.shape[1]):
            cosine, sine = tip_cos[angle, step], tip_sin[angle, step]
            tip_real, tip_b = cosine * cosine - sine * sine, 2 * sine * cosine
            for z in range(len(turn_cos)):
                turn_real, turn_imaginary = turn_cos[z] ** 2 - turn_sin[z] ** 2, 2 * turn_sin[z] * turn_cos[z]
                turned = real[angle, z] * turn_real + imaginary[angle, z] * turn_imaginary
                imaginary[angle, z] = imaginary[angle, z] * turn_real - real[angle, z] * turn_imaginary
                real[angle, z] = turned * tip_real - b[angle, z] * tip_b
                b[angle, z] = b[angle, z] * tip_real + turned * tip_b
