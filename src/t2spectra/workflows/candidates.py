"""The estimators that an evaluation compares, as users name them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Scan
from t2spectra.core.settings import RULES, Settings
from t2spectra.estimators.models import load_model
from t2spectra.estimators.network import Network
from t2spectra.fitting.estimate import VoxelFit
from t2spectra.fitting.fit import fit
from t2spectra.io.results.sets import Design
from t2spectra.spatial.denoise import denoise

_CUTOFFS = "myelin_cutoff_ms", "free_water_cutoff_ms"
VARIANTS: dict[str, dict[str, Any]] = {
    **{rule: {"regularization": rule} for rule in RULES if rule != "fixed"},
    **{penalty: {"penalty": penalty} for penalty in ("identity", "difference", "laplacian")},
    "spatial": {"spatial": True},
    "voxelwise": {"spatial": False},
}


@dataclass(frozen=True)
class Candidate:
    name: str
    network: Network | None  # None is NNLS
    options: dict[str, Any] = field(default_factory=dict)  # of `fit`
    extrapolate: bool = False  # run one of the paper's networks at spacings that it was not trained for

    @classmethod
    def named(cls, text: str | Path, extrapolate: bool = False, **options: Any) -> "Candidate":
        """A model's name or path, or "nnls"; then any of `VARIANTS`, each after a colon."""
        source, variants = str(text), ""
        while (word := source.rpartition(":")[2].lower()) in VARIANTS and ":" in source:
            source, variants, options = source.rpartition(":")[0], f":{word}{variants}", VARIANTS[word] | options
        if source.lower().startswith("nnls:"):
            raise InputError(f"{text} is no variant of NNLS. After a colon, give one of: {', '.join(VARIANTS)}.")
        is_nnls = source.lower() == "nnls"
        options |= {"method": "nnls"} if is_nnls else {"model": source}
        Settings(**options)  # refuses a network with an NNLS rule, before any other candidate has run
        if is_nnls:
            return cls(f"nnls{variants}", None, options)
        return cls(
            Path(source).name.removesuffix(".onnx") + variants, Network(load_model(source)), options, extrapolate
        )

    @property
    def identity(self) -> list[Any]:
        """All that decides its estimates, but for the package's version."""
        settings = {name: value for name, value in self.options.items() if name not in ("model", "threads")}
        return [self.network and self.network.model.sha256, sorted(settings.items())]

    def grid_ms(self, design: Design) -> np.ndarray:
        return self.network.t2_ms if self.network else design.grid_ms

    def objection(self, protocol: Protocol) -> str | None:
        if self.network is None or (self.extrapolate and self.network.can_run(protocol)):
            return None
        return self.network.objection_to(protocol)

    def distributions(self, scan: Scan, mask: np.ndarray | None, design: Design) -> np.ndarray:
        """A row for each decay, or each voxel of the mask. NNLS takes the design's grid and T1."""
        assert scan.echo_times_ms is not None
        protocol = Protocol.from_echo_times(scan.echo_times_ms)
        options: dict[str, Any] = self.options | {"myelin_cutoff_ms": design.myelin_cutoff_ms}
        if self.network is None:
            options |= {"calibration": "none"}
            options |= dict(zip(("t2_min_ms", "t2_max_ms"), design.t2_ms, strict=True))
            options |= {"t2_bins": design.bins, "t1_ms": design.protocol.t1_ms}
            options |= {"min_angle_deg": min(design.protocol.flip_angle_deg[0], 90)}
            options |= {"slice_profile": "2d" if design.protocol.slice_share > 0.5 else "hard"}
        elif self.extrapolate and self.network.objection_to(protocol):
            return self._extrapolated(scan, mask, protocol)
        return fit(scan, mask=mask, **options).voxels["distribution"]

    def _extrapolated(self, scan: Scan, mask: np.ndarray | None, protocol: Protocol) -> np.ndarray:
        """Past the plan, which refuses a protocol that a model was not trained for."""
        assert self.network
        mask = np.ones(scan.shape, bool) if mask is None else mask
        settings, signal = Settings(**self.options, slice_profile="hard"), scan.signal[mask]
        if settings.spatial and (
            denoised := denoise(signal, mask, scan.voxel_size_mm, protocol, None, settings.threads)
        ):
            signal = denoised.signal(slice(None))
        plan = Plan(settings, protocol).settle("model", **dict(zip(_CUTOFFS, self.network.cutoffs_ms, strict=True)))
        angles_deg = np.full(len(signal), np.nan, np.float32)
        return VoxelFit(self.network.settle(plan), self.network).result(mask, signal, angles_deg).voxels["distribution"]
