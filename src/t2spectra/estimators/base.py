"""The interface between a fit and its estimator."""

import typing
from dataclasses import dataclass
from typing import Any

import numpy as np

from t2spectra.core.plan import Plan


@dataclass(frozen=True)
class Decays:
    """A chunk of voxels; every array has a row for each."""

    signal: np.ndarray  # (voxels, echoes), float32, finite, scaled to a largest echo of 1
    scale: np.ndarray  # what each row was divided by
    flip_angle_deg: np.ndarray  # NaN where it is to be estimated
    noise: np.ndarray  # of the scan, in the units of `signal`; NaN where unknown
    noise_kept: np.ndarray  # along how many directions denoising kept that noise; NaN if not denoised
    noise_left: np.ndarray  # the share of its variance that remains along the others

    @classmethod
    def as_measured(cls, signal: np.ndarray, scale: np.ndarray, angles_deg: np.ndarray, noise: np.ndarray) -> "Decays":
        """Not denoised. This `noise` is in the scan's units."""
        unknown = np.full(len(signal), np.nan, np.float32)
        return cls(signal, scale, angles_deg, (noise / scale).astype(np.float32), unknown, unknown)

    def rows(self, rows: np.ndarray) -> "Decays":
        return Decays(*(values[rows] for values in vars(self).values()))


class Estimator(typing.Protocol):
    """Built once for a plan, then called on chunks from several threads at once."""

    t2_ms: np.ndarray
    identity: dict[str, Any]  # see `Result.estimator`
    chunk_size: int
    angle_range_deg: tuple[float, float]  # of the angles that it can be given
    has_rough_pulses: bool  # whether its angles and selectivities are worth refining where they explain no decay

    def __call__(self, decays: Decays) -> dict[str, np.ndarray]:
        """Rows of outputs, by their names in `outputs.OUTPUTS`, with signal units being those of `decays.signal`.

        Always "distribution", "flip_angle_deg", "slice_selectivity" and "noise"; others, and "flags", as it can.
        """
        ...


class Method(typing.Protocol):
    """A way to estimate, before it has seen a scan."""

    cutoffs_ms: tuple[float, float]  # of myelin and of free water
    takes_time_scale: bool

    def settle(self, plan: Plan) -> Plan:
        """The plan with this method's own choices in it."""
        ...

    def objection(self, plan: Plan) -> str | None:
        """Why it cannot follow the plan, and the way out."""
        ...

    def estimator(self, plan: Plan) -> Estimator: ...
