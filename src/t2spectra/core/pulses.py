"""What a scanner does to the spins: its pulses, and the T1 with which its stimulated echoes fade."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

TYPICAL_WIDTH = 1.2
T1_MS = 1000.0
HIGHEST_ANGLE_DEG = 244.0  # a B1 of 1.35, as at the centre of a head at 3 T
TISSUE_TO_FLUID_MS = (200.0, 1000.0)  # the T2 over which tissue's T1 gives way to that of fluid


@dataclass(frozen=True)
class SliceProfile:
    """Idealised 2-D pulses: both angles fall off as `2 ** -(distance / half width) ** sharpness`.

    A sharpness of 2 is a Gaussian pulse; windowed sinc pulses lie between about 2.5 and 7.
    """

    refocusing_width: float = TYPICAL_WIDTH  # at half height, over that of the excitation
    excitation_sharpness: float = 3.0
    refocusing_sharpness: float = 3.0


@dataclass(frozen=True)
class SincPulses:
    """2-D pulses as they are played: sincs in a Hamming window, each given by its time-bandwidth product."""

    refocusing_width: float  # its bandwidth over its gradient, relative to the excitation's
    excitation_time_bandwidth: float
    refocusing_time_bandwidth: float


@dataclass(frozen=True)
class Pulses:
    """A voxel's flip angle is that of its first refocusing pulse, at the centre of the slice."""

    profile: SliceProfile | SincPulses | None = None  # None is hard pulses
    later_ratio: float = 1.0  # of the later refocusing angles to the first

    @property
    def is_symmetric(self) -> bool:
        """Whether 180 + x degrees give the echoes of 180 - x."""
        return self.profile is None and self.later_ratio == 1

    @property
    def is_ambiguous(self) -> bool:
        """Whether a high and a low angle give nearly the same echoes, but with different amounts of myelin."""
        return self.profile is not None or self.later_ratio < 0.97

    @property
    def highest_angle_deg(self) -> float:
        """That a fit looks for."""
        return 180.0 if self.is_symmetric else HIGHEST_ANGLE_DEG

    @property
    def selectivity(self) -> float:
        return 1 / self.profile.refocusing_width if self.profile else 0.0

    def canonical(self, angles_deg: ArrayLike) -> np.ndarray:
        """The lowest angles that give the same echoes."""
        angles = np.asarray(angles_deg)
        return np.asarray(180 - np.abs(180 - angles)) if self.is_symmetric else angles


@dataclass(frozen=True)
class Physics:
    """With a protocol, all that shapes an echo train. The defaults are the textbook's."""

    pulses: Pulses = Pulses()
    t1_ms: float = T1_MS  # of tissue, as stimulated echoes see it; magnetisation transfer shortens it
    fluid_t1_ms: float | None = None  # None is the same

    def t1_at(self, t2_ms: ArrayLike) -> np.ndarray:
        rates = 1 / self.t1_ms, 1 / (self.fluid_t1_ms or self.t1_ms)
        return np.asarray(1 / np.interp(np.log(t2_ms), np.log(TISSUE_TO_FLUID_MS), rates))

    def stretched(self, factor: float) -> "Physics":
        return replace(self, t1_ms=self.t1_ms * factor, fluid_t1_ms=self.fluid_t1_ms and self.fluid_t1_ms * factor)


TEXTBOOK = Physics()
