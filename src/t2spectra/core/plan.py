"""What a fit does, and where each of its choices came from."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec
import numpy as np

from t2spectra.core.calibration import Calibration
from t2spectra.core.noise import NoiseModel
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import T1_MS, Physics, Pulses, SincPulses, SliceProfile
from t2spectra.core.settings import Settings
from t2spectra.core.tissue import BRAIN, Pool, Tissue

Origin = Literal["given", "header", "model", "estimated", "default"]


class MeasuredPools(msgspec.Struct, frozen=True):
    """What an image shows of its pulses and pools."""

    slice_pulses: SincPulses | None  # None is hard pulses
    pools: tuple[Pool, ...]
    pure_voxels: int = 0  # on which a pool was calibrated


@dataclass(frozen=True)
class Plan:
    """A setting is settled once, by the first source that speaks of it: user, header, model, scan or default."""

    settings: Settings
    protocol: Protocol  # of the echoes that are fitted
    origins: dict[str, Origin] = field(default_factory=dict)  # of the settings that are settled
    t1_ms: float = T1_MS  # without a calibration
    time_scale: float = 1.0
    noise: NoiseModel = field(default_factory=NoiseModel)
    calibration: Calibration | None = None  # what the scan shows, whether or not it is applied
    left_out: dict[int, str] = field(default_factory=dict)  # the numbers of echoes that proved of no use, and why
    tissue: Tissue = BRAIN
    measured: MeasuredPools | None = None

    def is_open(self, name: str) -> bool:
        return name not in self.origins

    def settle(self, origin: Origin, **values: Any) -> "Plan":
        """With these values for the settings that are still open. None leaves one open."""
        new = {name: value for name, value in values.items() if self.is_open(name) and value is not None}
        if not new:
            return self
        return replace(self, settings=replace(self.settings, **new), origins=self.origins | dict.fromkeys(new, origin))

    def overruled(self, **values: Any) -> "Plan":
        """Where the scan shows that a setting cannot be followed."""
        changed = {name: value for name, value in values.items() if value != getattr(self.settings, name)}
        origins: dict[str, Origin] = self.origins | dict.fromkeys(changed, "estimated")
        return replace(self, settings=replace(self.settings, **changed), origins=origins) if changed else self

    @property
    def cutoffs_ms(self) -> tuple[float, ...]:
        """Where each of the tissue's windows but the last ends."""
        settings, own = self.settings, self.tissue.cutoffs_ms
        given = settings.myelin_cutoff_ms or settings.cutoff_ms, settings.free_water_cutoff_ms, *[None] * len(own)
        return tuple(chosen or usual for chosen, usual in zip(given, own, strict=False))

    @property
    def pools(self) -> tuple[Pool, ...]:
        return self.measured.pools if self.measured else self.tissue.pools

    @property
    def applied(self) -> Calibration | None:
        return None if self.settings.calibration == "none" else self.calibration

    @property
    def physics(self) -> Physics:
        """Without a calibration, the network gives each voxel a slice profile of its own."""
        if self.applied:
            return self.applied.physics
        if self.measured:
            return Physics(Pulses(self.measured.slice_pulses), self.t1_ms)
        width = self.settings.refocusing_width if self.settings.method != "network" else None
        return Physics(Pulses(SliceProfile(width) if width else None, self.settings.later_angle_deg / 180), self.t1_ms)

    @property
    def gains(self) -> np.ndarray:
        """Of each fitted echo."""
        return self.applied.gains(self.protocol) if self.applied else np.ones(self.protocol.echoes, np.float32)
