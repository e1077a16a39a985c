"""The range of acquisitions that a model is trained for, and so accepts."""

import math
from typing import Annotated

import msgspec
import numpy as np

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import T1_MS, SliceProfile
from t2spectra.simulation.schema import Positive, Range, Share, Table

Echoes = Annotated[int, msgspec.Meta(ge=3, le=1024)]
Angle = Annotated[float, msgspec.Meta(ge=30, le=180)]
REFOCUSING_WIDTHS = (0.9, 3.0)
SHARPNESS = (2.0, 7.0)
MOST_GAPS = 3
SLACK = 1.005  # for the rounding of echo times


class ProtocolRange(Table, frozen=True):
    echoes: tuple[Echoes, Echoes]
    spacing_ms: Range
    first_echo: Range = (1.0, 1.0)  # in spacings
    flip_angle_deg: tuple[Angle, Angle] = (90.0, 180.0)
    slice_share: Share = 0.0  # of decays with a 2-D slice profile
    snr: Range = (10.0, 1000.0)
    t1_ms: Positive = T1_MS
    log: bool = False  # whether echo counts and spacings are drawn log-uniformly
    gap_share: Share = 0.0  # of protocols from which up to `MOST_GAPS` echoes are missing

    def draw(self, rng: np.random.Generator) -> Protocol:
        protocol = self._whole_train(rng)
        if not self.gap_share or rng.random() >= self.gap_share or protocol.echoes < self.echoes[0] + MOST_GAPS:
            return protocol
        # Early echoes matter most, and are the ones that get clipped.
        missing = 1 + (protocol.echoes - 2) * rng.random(rng.integers(MOST_GAPS) + 1) ** 3
        return protocol.keep(np.setdiff1d(range(protocol.echoes), missing.astype(int)).tolist())

    def _whole_train(self, rng: np.random.Generator) -> Protocol:
        def within(low: float, high: float) -> float:
            # The mean of two draws favours the middle of a wide range, where most scans are.
            along = rng.random(rng.integers(1, 3)).mean() if self.log else rng.random()
            return float(low * (high / low) ** along if self.log else low + (high - low) * along)

        echoes, spacing = round(within(self.echoes[0] - 0.49, self.echoes[1] + 0.49)), within(*self.spacing_ms)
        low, high = self.first_echo
        kind = rng.random()
        if kind < 0.75 and low <= 1 <= high:
            return Protocol.regular(echoes, spacing)
        if (kind < 0.87 or low == high) and (after_discards := range(max(math.ceil(low), 2), int(high) + 1)):
            first = after_discards[int(len(after_discards) * rng.random() ** 2)]
            return Protocol(spacing, spacing, tuple(range(first, first + echoes)))
        return Protocol(spacing, spacing * low * (high / low) ** rng.random(), tuple(range(1, echoes + 1)))

    def draw_profile(self, rng: np.random.Generator) -> SliceProfile | None:
        if rng.random() >= self.slice_share:
            return None
        # Most sequences refocus a slice little wider than the one that they excite.
        width = 1 / rng.triangular(1 / REFOCUSING_WIDTHS[1], 0.85, 1 / REFOCUSING_WIDTHS[0])
        excitation, refocusing = log_uniform(SHARPNESS, 2, rng)
        return SliceProfile(width, excitation, np.sqrt(excitation * refocusing))

    def objection(self, protocol: Protocol) -> str | None:
        """Why the protocol is outside this range, if it is."""
        first = protocol.echo_times_ms[0] / protocol.spacing_ms
        for value, (low, high), slack, what in (
            (protocol.echoes, self.echoes, 1.0, "{} echoes"),
            (protocol.spacing_ms, self.spacing_ms, SLACK, "an echo spacing of {} ms"),
            (first, self.first_echo, SLACK, "a first echo at {} times the spacing"),
        ):
            if not low / slack <= value <= high * slack:
                span = f"{low:g}" if low == high else f"{low:g} to {high:g}"
                return f"is trained for {what.format(span)}, and the scan has {what.format(f'{value:.4g}')}"
        if len(gaps := protocol.gaps) > (MOST_GAPS if self.gap_share else 0):
            allowed = f"trains that lack at most {MOST_GAPS} echoes" if self.gap_share else "consecutive echoes"
            return f"is trained for {allowed}, and echo {gaps[0]} of the train is missing, with {len(gaps) - 1} more"
        return None


def log_uniform(limits: tuple[float, float], count: int, rng: np.random.Generator) -> np.ndarray:
    return np.exp(rng.uniform(np.log(limits[0]), np.log(limits[1]), count))
