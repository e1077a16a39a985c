"""Statistics of a result over labelled regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from t2spectra.core.calibration import Z_90
from t2spectra.core.layer import Layer, places_of
from t2spectra.core.noise import NoiseModel
from t2spectra.core.outputs import OUTPUTS, Flag
from t2spectra.core.result import Result
from t2spectra.estimators.pools import pulse_error
from t2spectra.fitting.estimate import VoxelFit
from t2spectra.fitting.plan import method_of
from t2spectra.physics.magnitude import without_floor

# Of a voxel's margin, the part that a whole region shares; and what NNLS is off by in any number of voxels, without a
# calibration and with one. `benchmarks/scanners.py` prints the factor by which they miss holding 90% of the truths.
SHARED_ERROR, NNLS_BIAS = 0.65, (0.06, 0.02)
VOXELS_A_SAMPLE = 25  # about a patch of the spatial step, whose voxels share their noise


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """Each array has a row for each label: layer by layer, in rising order. A region with no fitted voxel is NaN."""

    labels: np.ndarray
    names: tuple[str | None, ...]
    sources: tuple[str, ...]  # the layer that each region is of
    members: tuple[np.ndarray, ...]  # each region's fitted voxels, as rows of `Result.voxels`
    statistics: dict[str, np.ndarray]  # "mwf_mean", "mwf_sd", "mwf_median", and so on for every map
    t2_ms: np.ndarray
    mean_spectra: np.ndarray
    echo_times_ms: np.ndarray
    mean_decays: np.ndarray | None = None  # None if the result has no measured decays
    fit: Result | None = None  # of `mean_decays`

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"<Regions: {len(self)} labels>"

    def table(self) -> list[dict[str, Any]]:
        """The rows of `regions.tsv`; `pandas.DataFrame` takes them as they are."""
        columns = {"voxels": np.array([len(rows) for rows in self.members])} | self.statistics
        if self.fit is not None:
            columns |= {f"{name}_of_mean_decay": getattr(self.fit, name) for name in scalar_maps(self.fit)}
        return [
            {"label": int(label), "name": name}
            | {column: values[row].item() for column, values in columns.items()}
            | {"source": source}
            for row, (label, name, source) in enumerate(zip(self.labels, self.names, self.sources, strict=True))
        ]


def scalar_maps(result: Result) -> list[str]:
    """The names of the maps that hold one measurement a voxel."""
    return [name for name in result.outputs if not OUTPUTS[name].axis and name != "flags"]


def fitted_rows(result: Result) -> np.ndarray:
    """Those with a distribution: NNLS also gives none where nothing positive fits."""
    return np.flatnonzero(np.isfinite(result.voxels["geometric_mean_t2_ms"]))


def measure_regions(result: Result, layers: Sequence[Layer]) -> Regions:
    """The layers have the shape of the maps, and at least one region between them."""
    found, members = _members(result, layers)

    statistics = {"flagged_voxels": np.array([np.count_nonzero(result.voxels["flags"][rows]) for rows in members])}
    for name in scalar_maps(result):
        figures = np.array([_mean_sd_median(result.voxels[name][rows]) for rows in members])
        statistics |= {f"{name}_{kind}": figures[:, i] for i, kind in enumerate(("mean", "sd", "median"))}
    for name in result.leads:
        margin = np.array([_margin(result, name, rows) for rows in members])
        highest = 1 if OUTPUTS[name].unit == "fraction" else np.inf
        for end, sign in (("low", -1), ("high", 1)):
            statistics[f"{name}_region_{end}"] = (statistics[f"{name}_mean"] + sign * margin).clip(0, highest)
    spectra, mean_decays = result.voxels.get("distribution"), None
    if result.decays is not None:
        lacking = result.voxels["flags"] & (Flag.CLIPPED | Flag.BLANKED).value
        mean_decays = means(result.decays, tuple(rows[lacking[rows] == 0] for rows in members))
    return Regions(
        labels=np.array([label for _, label in found]),
        names=tuple(layer.names.get(label) for layer, label in found),
        sources=tuple(layer.source for layer, _ in found),
        members=members,
        statistics=statistics,
        t2_ms=result.t2_ms,
        mean_spectra=np.full((len(found), len(result.t2_ms)), np.nan) if spectra is None else means(spectra, members),
        echo_times_ms=result.echo_times_ms,
        mean_decays=mean_decays,
        fit=None if mean_decays is None else _fit_means(result, mean_decays, statistics),
    )


def _members(result: Result, layers: Sequence[Layer]) -> tuple[list[tuple[Layer, int]], tuple[np.ndarray, ...]]:
    """Each region's layer and label, and its fitted rows."""
    rows = fitted_rows(result)
    regions, members = [], []
    for layer in layers:
        present = np.unique(layer.labels[layer.labels != 0])
        regions += [(layer, int(label)) for label in present]
        members += [rows[places] for places in places_of(present, layer.labels[result.mask][rows])]
    return regions, tuple(members)


def _margin(result: Result, name: str, rows: np.ndarray) -> float:
    """Half the 90% interval of a region's mean. Only the noise in it averages out."""
    if not len(rows):
        return np.nan
    voxels = result.voxels
    found = result.calibration if name == "mwf" else None
    calibration_margin, ignored = (found.mwf_margin, abs(found.textbook_error or 0)) if found else (0, 0)
    independent = max(len(rows) / (VOXELS_A_SAMPLE if result.settings.spatial else 1), 1)
    if f"{name}_low" in voxels:
        own = float(np.mean(voxels[f"{name}_high"][rows] - voxels[f"{name}_low"][rows])) / 2
        # A voxel's interval already holds the calibration's.
        shared = max(SHARED_ERROR * own, calibration_margin)
        if result.settings.method == "pools" and OUTPUTS[name].unit == "ms":
            shared = max(shared, Z_90 * pulse_error(result.plan) * float(np.mean(voxels[name][rows])))
    else:
        own = Z_90 * _mean_sd_median(voxels[name][rows])[1]
        shared = np.hypot(NNLS_BIAS[bool(result.plan.applied)], calibration_margin) if name == "mwf" else 0
    return float(np.sqrt(shared**2 + max(own**2 - shared**2, 0) / independent)) + ignored


def _fit_means(result: Result, decays: np.ndarray, statistics: dict[str, np.ndarray]) -> Result:
    """Averaging removes the noise of magnitudes but keeps their floor, which a fit would take for a long T2."""
    plan, settings = result.plan, result.settings
    noise = np.nan_to_num(statistics["noise_median"]) * plan.noise.thermal_share
    decays = without_floor(decays, noise, plan.noise.coils).astype(np.float32)
    is_angle_given = settings.flip_angle_deg or settings.b1_unit
    angles_deg = np.where(bool(is_angle_given), statistics["flip_angle_deg_mean"], np.nan).astype(np.float32)
    plan = replace(plan.overruled(spatial=False, degibbs=False, noise_level=None), noise=NoiseModel())
    return VoxelFit(plan, method_of(settings)).result(np.ones(len(decays), bool), decays, angles_deg)


def means(values: np.ndarray, members: tuple[np.ndarray, ...]) -> np.ndarray:
    """The mean row of each region."""
    empty = np.full(values.shape[1:], np.nan)
    return np.array([values[rows].mean(0, dtype=float) if len(rows) else empty for rows in members])


def _mean_sd_median(values: np.ndarray) -> tuple[float, float, float]:
    # A window's T2 is NaN wherever the window is empty.
    values = values[np.isfinite(values)].astype(float)
    if not len(values):
        return np.nan, np.nan, np.nan
    return values.mean(), values.std(ddof=1) if len(values) > 1 else np.nan, float(np.median(values))
