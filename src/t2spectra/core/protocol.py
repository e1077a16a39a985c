"""The timing of an echo train, worked out from its echo times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.repeats import is_one_train

MAX_PULSES = 256  # the phase graph takes time with the square of their number
MAX_ECHOES = 100_000
SHORTEST_TRAIN_MS = 5.0  # no spin-echo train ends sooner, so such times are in seconds
LONGEST_FIRST_ECHO_MS = 1000.0
ROUNDING = 0.11  # of a spacing: headers round their times, some to whole milliseconds


@dataclass(frozen=True)
class Protocol:
    """A CPMG train, whose echo n (from 1) forms at `first_interval_ms + (n - 1) * spacing_ms`.

    `echo_numbers` are the echoes that the scan holds; one that was acquired twice is there twice.
    `irregular_times_ms` is set instead when the times fit no such train, start at 0, or run past the most pulses. That
    leaves only perfect refocusing as a model.
    """

    spacing_ms: float
    first_interval_ms: float
    echo_numbers: tuple[int, ...]
    irregular_times_ms: tuple[float, ...] = ()

    @classmethod
    def regular(cls, echoes: int, spacing_ms: float) -> "Protocol":
        return cls(spacing_ms, spacing_ms, tuple(range(1, echoes + 1)))

    @classmethod
    def from_echo_times(cls, echo_times_ms: ArrayLike, first_echo: str = "auto", most: int = MAX_PULSES) -> "Protocol":
        """`first_echo` says why the first time differs from the spacing: "discarded", "interval" or "auto"."""
        given = _checked_times(echo_times_ms)
        times, acquired = np.unique(given, return_inverse=True)
        gaps = np.diff(times)
        unit = gaps[gaps < 1.5 * gaps.min()].mean()
        steps = np.r_[0, np.cumsum(np.round(gaps / unit))].astype(int)
        spacing, first = (float(value) for value in np.polyfit(steps, times, 1))
        is_uneven = np.abs(first + spacing * steps - times).max() > ROUNDING * spacing
        if is_uneven or times[0] == 0 or max(steps[-1] + 1, len(given)) > most:
            return cls(float(unit), float(times[0]), tuple(range(1, len(given) + 1)), tuple(given.tolist()))
        number = max(round(first / spacing), 1)
        on_train = abs(first - number * spacing) <= 0.03 * spacing and number <= most
        if first_echo == "discarded" and not on_train:
            raise InputError(
                f"The first echo, at {first:g} ms, is no multiple of the {spacing:g} ms spacing, so discarded "
                "echoes cannot explain it. Set the first echo to 'interval' or 'auto'."
            )
        if on_train and (first_echo != "interval" or number == 1):
            numbers = steps + number
            spacing = first = float(times @ numbers / (numbers @ numbers))
        else:
            numbers = steps + 1
        return cls(round(spacing, 6), round(first, 6), tuple(numbers[acquired].tolist()))

    @property
    def echoes(self) -> int:
        return len(self.echo_numbers)

    @property
    def is_long(self) -> bool:
        return len(self.irregular_times_ms) > MAX_PULSES

    @property
    def echo_times_ms(self) -> np.ndarray:
        if self.irregular_times_ms:
            return np.array(self.irregular_times_ms)
        return self.first_interval_ms + self.spacing_ms * (np.array(self.echo_numbers) - 1.0)

    @property
    def distinct(self) -> list[int]:
        """The positions of the echoes that are no repeat of the one before."""
        return np.flatnonzero(np.diff(self.echo_numbers, prepend=0)).tolist()

    @property
    def gaps(self) -> list[int]:
        """The numbers of the echoes that are missing between the first and the last."""
        return sorted(set(range(self.echo_numbers[0], self.echo_numbers[-1])) - set(self.echo_numbers))

    def has_timing(self, spacing_ms: float, first_interval_ms: float) -> bool:
        """But for the rounding of headers."""
        return bool(np.allclose((spacing_ms, first_interval_ms), (self.spacing_ms, self.first_interval_ms), rtol=0.01))

    def stretched(self, factor: float) -> "Protocol":
        times = tuple(time * factor for time in self.irregular_times_ms)
        return Protocol(self.spacing_ms * factor, self.first_interval_ms * factor, self.echo_numbers, times)

    @property
    def assumption(self) -> str | None:
        """What had to be assumed about the pulses, or about a first echo that is unlike the spacing."""
        if self.irregular_times_ms:
            return f"As {self.irregularity}, decays were modelled as plain exponentials, with perfect refocusing."
        start = f"The first echo is at {self.echo_times_ms[0]:g} ms and the spacing is {self.spacing_ms:g} ms:"
        if self.first_interval_ms != self.spacing_ms:
            return f"{start} the first interval was taken to differ from the rest, with no echo discarded."
        if self.echo_numbers[0] > 1:
            return (
                f"{start} {self.echo_numbers[0] - 1} early echo(es) were taken to be discarded. "
                "If the first interval was longer instead, use --first-echo interval."
            )
        return None

    @property
    def irregularity(self) -> str:
        """Why it has `irregular_times_ms`."""
        if self.is_long:
            return f"the train has over {MAX_PULSES} echoes"
        shown = f"the echo times ({first_times(self.echo_times_ms, 12)} ms)"
        return f"{shown} " + ("are not those of an evenly spaced train" if self.first_interval_ms else "start at 0")

    def keep(self, positions: Sequence[int]) -> "Protocol":
        """The same train, of which only the echoes at these positions (from 0) are used."""
        return replace(
            self,
            echo_numbers=tuple(self.echo_numbers[i] for i in positions),
            irregular_times_ms=self.irregular_times_ms and tuple(self.irregular_times_ms[i] for i in positions),
        )


def first_times(times: np.ndarray, most: int = 4) -> str:
    """For a message."""
    return ", ".join(f"{time:g}" for time in times[:most]) + ", ..." * (len(times) > most)


def _checked_times(echo_times_ms: ArrayLike) -> np.ndarray:
    try:
        times = np.asarray(echo_times_ms, float).squeeze()
    except (TypeError, ValueError) as error:
        raise InputError(f"Echo times must be numbers, in ms: {error}.") from error
    if times.ndim != 1 or len(times) < 3:
        raise InputError(f"Echo times must be a list of at least 3, one for each echo; got shape {times.shape}.")
    if len(times) > MAX_ECHOES:
        raise InputError(f"There are {len(times):,} echo times, and {MAX_ECHOES:,} is the limit. Average or drop some.")
    shown = first_times(times)
    if not (np.isfinite(times) & (times >= 0)).all():
        raise InputError(f"Echo times ({shown}) must all be finite, and positive or 0. Give them in ms.")
    if not is_one_train(times):
        raise InputError(f"Several echoes have the same time ({shown}). Give the true times with --echo-times.")
    if (np.diff(times) < 0).any():
        raise InputError(f"Echo times ({shown}) must increase. Sort the echoes by their time.")
    if times[-1] < SHORTEST_TRAIN_MS:
        raise InputError(f"Echo times ({shown}) look like seconds. Give them in milliseconds (ms).")
    if times[0] > LONGEST_FIRST_ECHO_MS:
        raise InputError(f"Echo times ({shown}) look like microseconds. Give them in milliseconds (ms).")
    return times
