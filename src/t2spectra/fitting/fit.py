"""Fit a scan: plan, gather, survey, denoise, estimate, assess."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.calibration import Calibration
from t2spectra.core.parallel import Progress, no_progress, one_blas_thread
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.core.settings import Settings
from t2spectra.fitting.estimate import SLAB, VoxelFit
from t2spectra.fitting.gather import as_scan, check_axes, gather
from t2spectra.fitting.plan import first_plan, method_of, scan_protocol
from t2spectra.fitting.survey import Surveyed, survey
from t2spectra.fitting.verdict import judge

if TYPE_CHECKING:
    from t2spectra.spatial.denoise import Denoised


def fit(
    signal: Scan | ArrayLike,
    echo_times_ms: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    b1: ArrayLike | None = None,
    calibration: Calibration | str | PathLike[str] | None = None,
    peers: Calibration | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Result:
    """Estimate each voxel's T2 distribution, and the maps that follow from it.

    Echoes are the last axis of `signal`: 1-D or 2-D holds independent decays, 3-D or 4-D an image. Without a `mask`,
    an image's background is skipped. `b1` is a B1 map, in the unit that `b1_unit` states. `calibration` is "scan",
    "none", or what `calibrate` gave or wrote. `peers`, that of a study's other scans, lends only its time scale.
    `options` are the fields of `Settings`. Raises `InputError` for what cannot be fitted.
    """
    scan, (source, given) = as_scan(signal, echo_times_ms), _calibration(calibration)
    settings = Settings(**options, calibration=source)
    acquired, positions = scan_protocol(scan, settings)
    check_axes(scan)
    method = method_of(settings)
    plan = first_plan(scan, acquired.keep(positions), settings, method, given, options.keys())

    with one_blas_thread:  # the matrices are small, and its threads would only wait for each other
        gathered = gather(scan, mask, b1, positions, settings, progress)
        unknown, found = gathered.unknown, survey(scan, plan, gathered, method, given, peers)
        gathered, noise = found.gathered, found.noise.noise if found.noise else None
        notes, voxel_fit = [*scan.notes, acquired.assumption, *found.notes], VoxelFit(found.plan, method)
        with gathered.complete_decays() as decays:
            denoised = _denoised(decays, found, progress)
            del found  # its lattice is as large as several maps
            result = voxel_fit.result(gathered.mask, decays, gathered.angles_deg, noise, denoised, progress)
        if len(gathered.unknown.rows):
            voxel_fit.complete(result.voxels, gathered.decays, gathered.angles_deg, gathered.unknown)
    result.voxels["flags"][unknown.rows] |= unknown.flags
    result = replace(
        result,
        affine=scan.affine,
        acquisition=scan.acquisition,
        sources=scan.sources,
        warnings=(*filter(None, notes), *result.warnings),
        layout=scan.layout,
    )
    return replace(result, checks=judge(result))


def _calibration(source: Calibration | str | PathLike[str] | None) -> tuple[str | None, Calibration | None]:
    """The setting, and the calibration if one is given."""
    if isinstance(source, Calibration):
        return "file", source.for_others()
    if source is None or str(source).lower() in ("scan", "none"):
        return None if source is None else str(source), None
    from t2spectra.io.results.calibration import read_calibration

    return "file", read_calibration(str(source)).for_others()


def _denoised(decays: np.ndarray, found: Surveyed, progress: Progress) -> "list[Denoised] | None":
    if not (found.plan.settings.spatial and found.noise):
        return None
    from t2spectra.spatial.denoise import denoise_surveyed

    return denoise_surveyed(decays, found.noise, found.plan.settings.threads, progress).split(SLAB)
