"""What was found of a scan's anatomy, ready for the fit, the regions and the report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from t2spectra.core.checks import Check
from t2spectra.core.layer import Layer
from t2spectra.core.result import Result
from t2spectra.workflows.anatomy.request import layer_file
from t2spectra.workflows.anatomy.verdict import KEY

if TYPE_CHECKING:
    from t2spectra.anatomy.find import Anatomy


@dataclass(frozen=True, eq=False, repr=False)
class Placement:
    """Arrays have the shape of the scan's maps, but for those of `anatomy`, which are 3-D."""

    mask: np.ndarray | None = None  # the voxels to fit
    layers: tuple[Layer, ...] = ()  # the voxels to measure
    drawn: Mapping[str, np.ndarray] = field(default_factory=dict)  # labels as they landed, partial volumes and all
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    anatomy: "Anatomy | None" = None

    @property
    def tissues(self) -> np.ndarray | None:
        """1 fluid, 2 grey matter, 3 white matter, 4 lesion; None if the brain was not looked for."""
        if self.anatomy is None or self.anatomy.shares is None or self.mask is None:
            return None
        return self.anatomy.tissues.reshape(self.mask.shape)

    @property
    def has_regions(self) -> bool:
        return any(layer.labels.any() for layer in self.layers)

    def region_images(self) -> dict[str, np.ndarray]:
        """The voxels that are measured, by the names of their files."""
        return {layer_file(layer.source): np.atleast_3d(layer.labels).astype(np.int32) for layer in self.layers}

    def judged(self, result: Result) -> Result:
        """The result with this alignment in its verdict, in place of any earlier one."""
        checks = (*(check for check in result.checks if check.key != KEY), *self.checks)
        return replace(result, checks=checks, warnings=tuple(dict.fromkeys((*result.warnings, *self.notes))))

    def outlines(self, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        own = {}
        if (tissues := self.tissues) is not None:
            own = {"Brain": tissues > 0, "White matter": tissues >= 3}
        if self.anatomy and self.anatomy.lesions and (lesions := self.anatomy.lesions.share >= 0.5).any():
            own["Lesions"] = lesions.reshape(shape)
        return own | dict(self.drawn)
