"""Statistics of a result over labelled regions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """Each array has a row for each label, in rising order. A region with no fitted voxel is NaN."""

    labels: np.ndarray
    names: tuple[str | None, ...]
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
            {"label": int(label), "name": name} | {column: values[row].item() for column, values in columns.items()}
            for row, (label, name) in enumerate(zip(self.labels, self.names, strict=True))
        ]


def scalar_maps(result: Result) -> list[str]:
    """The names of the maps that hold one measurement a voxel."""
    return [name for name, output in OUTPUTS.items() if name in result.voxels and not output.axis and name != "flags"]


def fitted_rows(result: Result) -> np.ndarray:
    """Those with a distribution: NNLS also gives none where nothing positive fits."""
    return np.flatnonzero(np.isfinite(result.voxels["mwf"]))


def measure_regions(result: Result, labels: np.ndarray, names: Mapping[int, str]) -> Regions:
    """`labels` holds integers in the shape of the maps; 0 is no region."""
    present = np.unique(labels[labels != 0])
    rows = fitted_rows(result)
    label_of_row = labels[result.mask][rows]
    order = np.argsort(label_of_row, kind="stable")
    starts, stops = (np.searchsorted(label_of_row[order], present, side) for side in ("left", "right"))
    members = tuple(rows[order[start:stop]] for start, stop in zip(starts, stops, strict=True))

    statistics = {"flagged_voxels": np.array([np.count_nonzero(result.voxels["flags"][rows]) for rows in members])}
    for name in scalar_maps(result):
        figures = np.array([_mean_sd_median(result.voxels[name][rows]) for rows in members])
        statistics |= {f"{name}_{kind}": figures[:, i] for i, kind in enumerate(("mean", "sd", "median"))}
    spectra = result.voxels.get("distribution")
    return Regions(
        labels=present,
        names=tuple(names.get(int(label)) for label in present),
        members=members,
        statistics=statistics,
        t2_ms=result.t2_ms,
        mean_spectra=np.full((len(present), len(result.t2_ms)), np.nan) if spectra is None else means(spectra, members),
        echo_times_ms=result.echo_times_ms,
        mean_decays=None if result.decays is None else means(result.decays, members),
    )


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
