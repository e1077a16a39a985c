"""`report.html`: one file, which works offline and is drawn by the browser."""

from collections.abc import Mapping
from dataclasses import fields, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.checks import HEADLINES, overall
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.result import Result
from t2spectra.fitting import verdict
from t2spectra.fitting.regions import Regions, scalar_maps
from t2spectra.io.nifti.geometry import is_placeholder
from t2spectra.io.results.tables import peak_rows
from t2spectra.report.methods import describe_echoes, methods
from t2spectra.report.packing import pack_curves, packed_size
from t2spectra.report.rendering import listed, setting_text, write_page
from t2spectra.report.styles import sample, short_title
from t2spectra.report.viewer import curves, viewer_data

ROOM = 9_000_000  # characters for arrays, which keeps the page within 10 MB
MAX_REGIONS = 1200  # the largest common atlases have a thousand
_ECHOES_DRAWN = 256
_SPECTRA_A_REGION = 40
_REGION_SPECTRA = 8000  # in all
_REGION_COLUMNS = {  # the leading map fills the gaps
    "{}_mean": "{}, mean",
    "{}_region_low": "90% from",
    "{}_region_high": "to",
    "{}_sd": "SD",
    "{}_median": "Median",
    "{}_of_mean_decay": "{} of mean decay",
    "geometric_mean_t2_ms_median": "Mean T2, median (ms)",
}


def write_report(
    result: Result,
    path: str | PathLike[str],
    regions: Regions | None = None,
    *,
    outlines: Mapping[str, ArrayLike] | None = None,
    study: str | None = None,
) -> None:
    """`outlines` gives titles to boolean or label arrays of the maps' shape, whose borders are drawn on the slices.

    `study` is the path of the study's page from this page's folder, with forward slashes.
    """
    paragraph, references = methods(result, regions)
    shown = _with_few_echoes(result)
    region_data = _region_data(result, regions) if regions else None
    members = regions.members[:MAX_REGIONS] if regions else ()
    data: dict[str, Any] = viewer_data(shown, members, outlines or {}, ROOM - packed_size(region_data)) | {
        "regions": region_data,
        "t2_ms": listed(result.t2_ms),
        "echo_times_ms": listed(shown.echo_times_ms),
        "windows": [{"name": name, "up_to_ms": end} for name, end in _windows(result).items()],
        "echo_misfit": listed(shown.echo_misfit),
        "echo_misfit_limit": verdict.echo_misfit_limits(result)[0],
        "flagged_share": verdict.quality_figures(result)["flagged_share"],
        "histograms": _histograms(result),
    }
    if shown is not result:
        data["notes"].append(f"Decays are drawn at {shown.protocol.echoes} of their {result.protocol.echoes:,} echoes.")
    has_peaks = {"main_peak_t2_ms", "distribution"} <= result.voxels.keys()
    write_page(
        "report.html",
        path,
        title=_title(result.sources),
        study=study,
        facts=_facts(result),
        checks=result.checks,
        grade=overall(result.checks),
        headline=HEADLINES[overall(result.checks)],
        result=result,
        data=data,
        regions=regions,
        spread=[(OUTPUTS[name], _spread(result.voxels[name])) for name in scalar_maps(result)],
        peaks=peak_rows(result) if has_peaks else [],
        settings=_settings(result),
        paragraph=paragraph,
        references=references,
    )


def _with_few_echoes(result: Result) -> Result:
    """Of a long train, every early echo and ever fewer of the later ones."""
    if not result.protocol.is_long:
        return result
    kept = np.unique(np.geomspace(1, result.protocol.echoes, _ECHOES_DRAWN).round().astype(int)) - 1
    plan = replace(result.plan, protocol=result.protocol.keep(kept.tolist()))
    decays = None if result.decays is None else result.decays[:, kept]
    return replace(result, plan=plan, echo_misfit=result.echo_misfit[kept], decays=decays)


def _title(sources: tuple[str, ...]) -> str:
    if len(sources) > 1:
        return f"{sources[0]} and {len(sources) - 1} more"
    return sources[0] if sources else "T2 spectra"


def _facts(result: Result) -> list[str]:
    times = " \N{MULTIPLICATION SIGN} "
    known, shape = result.acquisition, result.mask.shape
    sizes = np.linalg.norm(result.affine[:3, : len(shape)], axis=0)
    size = "unknown size" if is_placeholder(result.affine) else f"{times.join(f'{s:.3g}' for s in sizes)} mm"
    facts = [
        describe_echoes(result),
        len(shape) > 1 and f"{times.join(map(str, shape))} voxels of {size}",
        known.vendor,
        known.field_strength_t and f"{known.field_strength_t:.3g} T",
        known.dimensions,
        known.repetition_time_ms and f"TR {known.repetition_time_ms:g} ms",
        not result.tissue.is_brain and f"tissue '{result.tissue.name}'",
        {"nnls": "NNLS", "pools": "two pools"}.get(result.settings.method, f"network '{result.estimator['name']}'"),
    ]
    return [fact for fact in facts if isinstance(fact, str)]


def _windows(result: Result) -> dict[str, float | None]:
    """Where each named part of the spectrum ends."""
    if result.settings.method == "pools":  # they overlap
        return {}
    ends = *result.plan.cutoffs_ms, float(result.t2_ms[-1])
    return {window.words: end for window, end in zip(result.tissue.windows, ends, strict=False)}


def _spread(values: np.ndarray) -> list[float]:
    """The mean, then the 5th, 25th, 50th, 75th and 95th percentiles."""
    values = values[np.isfinite(values)]
    if not len(values):
        return [np.nan] * 6
    return [float(values.mean(dtype=float)), *np.percentile(np.sort(values), [5, 25, 50, 75, 95]).tolist()]


def _histograms(result: Result) -> dict[str, Any]:
    maps = {name: sample(result.voxels[name]) for name in ("snr", "flip_angle_deg")}
    main = result.leads[0]
    if f"{main}_low" in result.voxels:
        maps["interval"] = sample(result.voxels[f"{main}_high"]) - sample(result.voxels[f"{main}_low"])
    histograms = {}
    for name, values in maps.items():
        high = verdict.percentile(values, 98)
        if high > 0:
            low = min(verdict.percentile(values, 1), 120)
            counts, edges = np.histogram(
                values, 30, (low, max(high, 180)) if name == "flip_angle_deg" else (0, 1.2 * high)
            )
            histograms[name] = {"counts": counts.tolist(), "edges": listed(edges)}
    return histograms


def _settings(result: Result) -> list[tuple[str, str, str]]:
    """The name, value and meaning of each setting that applies to the method."""
    settings, values = result.settings, result.settings.recorded()
    return [
        (setting.name, setting_text(values[setting.name]), setting.metadata["meaning"])
        for setting in fields(settings)
        if settings.applies(setting.name)
    ]


def _region_data(result: Result, regions: Regions) -> dict[str, Any]:
    count = min(len(regions), MAX_REGIONS)
    table = regions.table()[:count]
    examples = [sample(rows, min(_SPECTRA_A_REGION, _REGION_SPECTRA // count)) for rows in regions.members[:count]]
    main, *others = result.leads
    titles = {name.format(main): title.format(short_title(main)) for name, title in _REGION_COLUMNS.items()}
    titles |= {f"{name}_mean": f"{short_title(name)}, mean" for name in others}
    data: dict[str, Any] = {
        "labels": [str(row["label"]) for row in table],
        "names": regions.names[:count],
        "voxels": [row["voxels"] for row in table],
        "columns": {
            title: listed(np.array([row[name] for row in table], float))
            for name, title in titles.items()
            if name in table[0]
        },
        "example_starts": np.cumsum([0, *map(len, examples)]).tolist(),
        "curves": {},
    }
    if "distribution" in result.voxels:
        data["curves"]["mean"] = pack_curves(regions.mean_spectra[:count], 1000, 1)
        data["curves"]["examples"] = pack_curves(result.voxels["distribution"][np.concatenate(examples)], 100, 1)
    if regions.fit is not None:
        data["curves"] |= curves(_with_few_echoes(regions.fit), np.arange(count))
    return data
