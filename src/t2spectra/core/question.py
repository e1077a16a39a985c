"""What a study that is being planned asks, and the sequences that it might use."""

import re
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from t2spectra.core.errors import InputError
from t2spectra.core.settings import checked_option, option

if TYPE_CHECKING:
    from t2spectra.core.protocol import Protocol

FIT_OPTIONS = ("tissue", "method", "model", "spatial", "threads")
_WRITTEN = re.compile(r"(\d{1,9})x(\d*\.?\d+)(?:ms)?(?:,([23])-?d)?(?:,snr[=:]?(\d*\.?\d+))?(?:,([23])-?d)?")


def _check(options: Any) -> None:
    for field in fields(options):
        if (value := getattr(options, field.name)) is not None or field.default is not None:
            object.__setattr__(options, field.name, checked_option(field.name, value, **field.metadata))


@dataclass(frozen=True)
class Candidate:
    """A protocol that a study might use."""

    echoes: int = option(32, "Number of echoes.", int, within=(3, 256))
    spacing_ms: float = option(10.0, "Time between echoes.", within=(0.5, 100))
    snr: float = option(100.0, "The tissue's first echo over the noise, as in a fit's `snr` map.", within=(5, 10_000))
    dimensions: str = option("3d", "A 3-D slab, or 2-D slices.", choices=("3d", "2d"))

    def __post_init__(self) -> None:
        _check(self)

    @classmethod
    def written(cls, text: str, snr: float = 100.0, dimensions: str = "3d") -> "Candidate":
        """From "32x10", or "32x10,2d,snr=80", whose own SNR and dimensions win."""
        match = _WRITTEN.fullmatch(re.sub(r"\s", "", str(text)).lower().replace("\N{MULTIPLICATION SIGN}", "x"))
        if not match or (match[3] and match[5]):
            raise InputError(
                f"{text!r} is no protocol. Give its echoes and their spacing in ms, as in 32x10 or 20x12,2d,snr=80."
            )
        own = match[3] or match[5]
        try:
            return cls(int(match[1]), float(match[2]), float(match[4] or snr), f"{own}d" if own else dimensions)
        except InputError as error:
            raise InputError(f"In the protocol {text}, {error}") from error

    @property
    def protocol(self) -> "Protocol":
        from t2spectra.core.protocol import Protocol  # `--help` comes here, and needs no NumPy

        return Protocol.regular(self.echoes, self.spacing_ms)

    def __str__(self) -> str:
        return f"{self.echoes} x {self.spacing_ms:g} ms, {self.dimensions[0]}-D, SNR {self.snr:g}"


@dataclass(frozen=True)
class Question:
    """None leaves a choice to the tissue. Percentages are of the baseline."""

    measure: str | None = option(None, "The map to plan for, such as fat_fraction; else the tissue's first.", str)
    baseline: float | None = option(
        None, "Its true value before the change; 0.12 in white matter if not given.", within=(0.001, 5000)
    )
    effect_percent: float | None = option(
        None, "The true change to find: -10, a loss of a tenth; in muscle, 10.", within=(-95, 500)
    )
    region_voxels: int = option(100, "Voxels in the region that changes, and is averaged.", int, within=(1, 1000))
    between_people_percent: float | None = option(
        None, "Standard deviation of the region's value between people; 18 for myelin.", within=(0, 200)
    )
    between_visits_percent: float | None = option(
        None,
        "Standard deviation that motion, placing the region and physiology add to each visit; 3 for myelin.",
        within=(0, 200),
    )
    power: float = option(0.8, "The chance of finding the change.", within=(0.5, 0.999))
    alpha: float = option(0.05, "The level of the two-sided test.", within=(1e-9, 0.2))
    time_scale: float = option(1.0, "A factor on the tissue's T2, such as 0.625 for brain at 7 T.", within=(0.2, 2))
    scanners: int = option(10, "How many to simulate. More narrow the ranges.", int, within=(3, 200))
    seed: int = option(0, "Of the simulation.", int, within=(0, 2**32))

    def __post_init__(self) -> None:
        _check(self)
        if self.effect_percent is not None and abs(self.effect_percent) < 1:
            raise InputError(f"The effect is {self.effect_percent:g}%. Give 1% or more; a loss of a tenth is -10.")
