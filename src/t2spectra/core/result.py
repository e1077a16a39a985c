"""What a fit gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from t2spectra.core.calibration import Calibration
from t2spectra.core.checks import Check, overall
from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS, Flag, in_order
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Acquisition
from t2spectra.core.settings import Settings
from t2spectra.core.space import Space
from t2spectra.core.spectrum import LEAST_PEAK, peaks
from t2spectra.core.tissue import Tissue


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each name in `outputs.OUTPUTS` is an attribute: an array of the signal's leading shape, NaN where nothing
    was fitted, or None if the method or the tissue does not give it. So are the outputs of a lab's own tissue.

    Only the voxels of `mask` are held, in the order of `signal[mask]`. Those flagged NOT_FINITE are NaN.
    """

    mask: np.ndarray
    voxels: dict[str, np.ndarray]
    t2_ms: np.ndarray
    plan: Plan
    estimator: dict[str, Any]  # JSON values: "name", "t1_ms" and, for a network, "architecture", "sha256" and "card"
    echo_misfit: np.ndarray  # for each echo, the median of measured minus predicted, in units of the noise
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    acquisition: Acquisition = field(default_factory=Acquisition)
    sources: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    layout: Any = None  # the scan's
    decays: np.ndarray | None = None  # measured (voxels, echoes), perhaps in the input's own memory; never saved
    checks: tuple[Check, ...] = ()  # the lines of the verdict

    def __getattr__(self, name: str) -> Any:
        if name not in OUTPUTS and name not in vars(self).get("voxels", ()):
            raise AttributeError(
                f"A result has no {name!r}. Its maps are: {', '.join(in_order(vars(self).get('voxels', ())))}."
            )
        return self.expand(self.voxels[name]) if name in self.voxels else None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.voxels]

    def __repr__(self) -> str:
        return f"<Result of {self.estimator['name']}: {len(self.voxels['flags'])} voxels in shape {self.mask.shape}>"

    def expand(self, values: np.ndarray) -> np.ndarray:
        """Put one row of `values` at each voxel of the mask; elsewhere is NaN, or 0 for integers."""
        shape = self.mask.shape + values.shape[1:]
        if len(values) == self.mask.size:
            return values.reshape(shape)
        full = np.full(shape, np.nan if values.dtype.kind == "f" else 0, values.dtype)
        full[self.mask] = values
        return full

    @property
    def settings(self) -> Settings:
        """As they were resolved; `plan.origins` tells by what."""
        return self.plan.settings

    @property
    def tissue(self) -> Tissue:
        return self.plan.tissue

    @property
    def leads(self) -> tuple[str, ...]:
        """The outputs that were asked for. Each has `{name}_low` and `{name}_high`, if the method gives an interval."""
        return self.tissue.leads

    @property
    def outputs(self) -> list[str]:
        """The names of those that it has, in the order of tables. `OUTPUTS[name]` describes each."""
        return in_order(self.voxels)

    @property
    def protocol(self) -> Protocol:
        return self.plan.protocol

    @property
    def calibration(self) -> Calibration | None:
        """What the scan shows of its scanner. It was applied unless `settings.calibration` is "none"."""
        return self.plan.calibration

    @property
    def verdict(self) -> str:
        """One of "good", "doubtful" or "poor": the worst of `checks`."""
        return overall(self.checks).name.lower()

    @property
    def space(self) -> Space:
        return Space(self.mask.shape, self.affine)

    @property
    def echo_times_ms(self) -> np.ndarray:
        return self.protocol.echo_times_ms

    def peaks(self) -> list[dict[str, Any]]:
        """A row for each peak: of each decay, counted from 1, or of an image's mean distribution."""
        if "distribution" not in self.voxels:
            raise InputError("This result was saved without its distributions. Fit it again without --no-distribution.")
        spectra = self.voxels["distribution"]
        if self.mask.ndim >= 2:
            total = spectra.sum(0, float, keepdims=True, where=np.isfinite(spectra[:, :1]))
            spectra = total / max(total.sum(), 1e-9)
        decays = np.array(["mean"]) if self.mask.ndim >= 2 else np.flatnonzero(self.mask) + 1
        shares, t2_ms, widths = peaks(spectra, self.t2_ms)
        at = np.nonzero(shares >= LEAST_PEAK)
        columns = (values.tolist() for values in (decays[at[0]], t2_ms[at], shares[at], widths[at]))
        return [
            {"decay": decay, "t2_ms": centre, "fraction": share, "width": width}
            for decay, centre, share, width in zip(*columns, strict=True)
        ]

    def flag_counts(self) -> dict[Flag, int]:
        return {flag: int(np.count_nonzero(self.voxels["flags"] & flag.value)) for flag in Flag}
