"""How noise enters a scan's values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NoiseModel:
    """The level itself varies between voxels, and is the `noise` map."""

    coils: int = 1  # channels whose root sum of squares a value is; none for real-valued data, which has no floor
    thermal_share: float = 1.0  # the part of the level that is white along the echoes, and makes the floor

    @property
    def name(self) -> str:
        return {0: "Gaussian", 1: "Rician"}.get(self.coils, f"non-central chi ({self.coils} coils)")
