"""A multi-echo scan, with what its header says of the acquisition."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.space import Space, as_array


@dataclass(frozen=True)
class Acquisition:
    """The only header fields that leave a reader; none tells of a patient or a site. None is unknown."""

    field_strength_t: float | None = None
    dimensions: Literal["2D", "3D"] | None = None
    repetition_time_ms: float | None = None
    vendor: str | None = None
    gradient_echo: bool = False


@dataclass(frozen=True, eq=False)
class Scan:
    """Echoes lie along the last axis of `signal`, in order of time.

    A 1-D or 2-D signal holds independent decays; a 3-D or 4-D one is an image. `signal` is an array, real or
    complex, or a proxy that has `shape` and `dtype` and reads one echo for `signal[..., echo]`.
    """

    signal: Any
    echo_times_ms: np.ndarray | None = None
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    acquisition: Acquisition = field(default_factory=Acquisition)
    sources: tuple[str, ...] = ()  # what outputs call the input, which tells of no patient
    notes: tuple[str, ...] = ()  # what the reader assumed or changed
    layout: Any = None  # what the writer needs to mirror the input; only `io` looks inside

    def __post_init__(self) -> None:
        if not hasattr(self.signal, "dtype"):
            object.__setattr__(self, "signal", as_array(self.signal, "The signal"))
        object.__setattr__(self, "affine", as_array(self.affine, "The affine"))
        if self.affine.shape != (4, 4):
            raise InputError(f"The affine has shape {self.affine.shape}. Give a 4 x 4 matrix in mm, or leave it out.")
        if not 1 <= len(self.signal.shape) <= 4 or 0 in self.signal.shape:
            raise InputError(
                f"The signal has shape {self.signal.shape}. It must have 1 to 4 axes, none empty, with the echoes last."
            )
        if not np.issubdtype(self.signal.dtype, np.number):
            raise InputError(f"The signal holds values of type {self.signal.dtype}. It must hold numbers.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each map."""
        return tuple(self.signal.shape[:-1])

    @property
    def echoes(self) -> int:
        return int(self.signal.shape[-1])

    @property
    def space(self) -> Space:
        return Space(self.shape, self.affine)

    @property
    def is_image(self) -> bool:
        return self.space.is_image

    @property
    def voxel_size_mm(self) -> np.ndarray:
        return self.space.voxel_size_mm
