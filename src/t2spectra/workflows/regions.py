"""Summarise a result by region, fit each region's mean decay, and write the tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.layer import Layer
from t2spectra.core.result import Result
from t2spectra.core.space import on_grid
from t2spectra.fitting.quality import predicted_decays
from t2spectra.fitting.regions import Regions, measure_regions
from t2spectra.io.lookup import read_label_names
from t2spectra.io.tsv import write_table
from t2spectra.workflows.anatomy.placement import Placement

MAX_REGIONS = 20_000


def summarise_regions(
    result: Result, labels: ArrayLike | Placement, names: Mapping[int, str] | str | PathLike[str] | None = None
) -> Regions:
    """Statistics of each region of `labels`, which has the shape of the maps and 0 outside all regions; or of
    all the regions that `find_anatomy` found.

    `names` is a dictionary or a lookup table's path. Mean decays are fitted too, unless the result was reopened.
    """
    if isinstance(labels, Placement):
        return measure_regions(result, checked_layers(labels, result.mask.shape))
    names = names or {}
    names = names if isinstance(names, Mapping) else read_label_names(names)
    return measure_regions(result, [Layer("labels", _checked(labels, result.mask.shape), names)])


def checked_layers(placement: Placement, shape: tuple[int, ...]) -> list[Layer]:
    if not placement.has_regions:
        raise InputError("The anatomy holds no region. Ask for the brain, or give labels or lesions.")
    return [replace(layer, labels=_checked(layer.labels, shape)) for layer in placement.layers if layer.labels.any()]


def _checked(labels: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    values = on_grid(labels, shape, "The label image")
    present = np.unique(values[values != 0])
    if values.dtype.kind not in "biuf" or np.isinf(present).any() or (np.nan_to_num(present) % 1).any():
        raise InputError("Labels must be whole numbers. Threshold a probability map first.")
    count = np.count_nonzero(np.isfinite(present))
    if not 0 < count <= MAX_REGIONS:
        raise InputError(
            f"The labels hold {count:,} values other than 0, where 1 to {MAX_REGIONS:,} regions are expected. "
            "Check that this is the label image."
        )
    return values if values.dtype.kind in "iu" else np.nan_to_num(values).astype(np.int64)


def write_regions(regions: Regions, folder: Path, prefix: str = "") -> None:
    """Write `regions.tsv`, and the curves behind it: `regions_spectra.tsv` and `regions_decays.tsv`."""
    write_table(folder / f"{prefix}regions.tsv", regions.table())
    spectra = {"mean_fraction": regions.mean_spectra}
    if regions.fit is not None:
        spectra["fraction_of_mean_decay"] = regions.fit.distribution
        decays = {
            "mean_signal": regions.mean_decays,
            "signal_without_floor": regions.fit.decays,
            "fitted_signal": predicted_decays(regions.fit, slice(None)),
        }
        rows = _long(regions, "echo_time_ms", regions.echo_times_ms, decays)
        write_table(folder / f"{prefix}regions_decays.tsv", rows)
    write_table(folder / f"{prefix}regions_spectra.tsv", _long(regions, "t2_ms", regions.t2_ms, spectra))


def _long(regions: Regions, axis: str, points: np.ndarray, curves: Mapping[str, Any]) -> Iterable[dict[str, Any]]:
    """A row for each point of each region's curves, as plotting libraries like them."""
    for region, (label, name) in enumerate(zip(regions.labels.tolist(), regions.names, strict=True)):
        columns = [points.tolist(), *(curve[region].tolist() for curve in curves.values())]
        for values in zip(*columns, strict=True):
            point = dict(zip((axis, *curves), values, strict=True))
            yield {"label": label, "name": name} | point | {"source": regions.sources[region]}
