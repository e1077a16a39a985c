"""Fit a scan: from echoes to a result."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.protocol import Protocol
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.core.settings import FREE_WATER_CUTOFF_MS, MYELIN_CUTOFF_MS, Settings
from t2spectra.estimators.base import Estimator
from t2spectra.fitting import inputs, quality
from t2spectra.fitting.voxels import SLAB, VoxelFit
from t2spectra.physics.slice_profile import TYPICAL_WIDTH

if TYPE_CHECKING:
    from t2spectra.spatial.denoise import Denoised

HIGH_FIELD_T = 4.0
_TAKEN_AS_2D = (
    "The decays look like those of 2-D slices, and were fitted as such. A first echo that is too dim looks the same: "
    "if the scan is 3-D, give --slice-profile hard."
)


def fit(
    signal: Scan | ArrayLike,
    echo_times_ms: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    b1: ArrayLike | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Result:
    """Estimate each voxel's T2 distribution, and the maps that follow from it.

    Echoes are the last axis of `signal`: 1-D or 2-D holds independent decays, 3-D or 4-D an image. Without a `mask`,
    an image's background is skipped. `b1` is a B1 map, in the unit that `b1_unit` states. `options` are the fields of
    `Settings`. Raises `InputError` for what cannot be fitted.
    """
    scan, settings = inputs.as_scan(signal, echo_times_ms), Settings(**options)
    acquired, positions = inputs.scan_protocol(scan, settings)
    protocol = acquired.keep(positions)
    _check_request(scan, settings)
    inputs.check_axes(scan)
    settings, estimator = _choose_estimator(scan, protocol, settings)
    voxel_fit = VoxelFit(estimator, protocol, settings)

    mask = inputs.fit_mask(scan, mask)
    angles = inputs.known_angles(scan, mask, b1, settings)
    clipped = _clipped_before_unringing(scan, mask, positions, settings) if settings.degibbs else None
    decays = inputs.gather(scan, mask, positions, settings, progress)
    inputs.check_order(decays)
    denoised = _denoised_slabs(scan, mask, decays, protocol, settings, progress) if settings.spatial else []
    coils = (denoised[0].coils if denoised else None) or settings.coils
    settings = replace(settings, spatial=bool(denoised), coils=coils, b1_unit=None if b1 is None else settings.b1_unit)
    notes = [*scan.notes, acquired.assumption]
    if denoised and settings.slice_profile == "auto":
        settings = replace(settings, slice_profile=voxel_fit.likely_pulses(denoised))
        notes.append(_TAKEN_AS_2D if settings.slice_profile == "2d" else None)
        voxel_fit = VoxelFit(_choose_estimator(scan, protocol, settings)[1], protocol, settings)
    angles, about_angles = inputs.modelled_angles(angles, settings)
    if about_angles:
        settings = replace(settings, flip_angle_deg=None)
    voxels, echo_misfit = voxel_fit.run(decays, angles, denoised, progress)
    peaks = voxels.pop("peak")
    voxels["flags"][quality.clipped(decays, peaks) if clipped is None else clipped] |= quality.Flag.CLIPPED.value

    return Result(
        mask=mask,
        voxels=voxels,
        t2_ms=estimator.t2_ms,
        protocol=protocol,
        settings=settings,
        estimator=estimator.identity,
        echo_misfit=echo_misfit,
        affine=scan.affine,
        acquisition=scan.acquisition,
        sources=scan.sources,
        warnings=tuple(filter(None, [*notes, about_angles])),
        layout=scan.layout,
        decays=decays,
    )


def _denoised_slabs(
    scan: Scan, mask: np.ndarray, decays: np.ndarray, protocol: Protocol, settings: Settings, progress: Progress
) -> list["Denoised"]:
    from t2spectra.spatial.denoise import denoise

    denoised = denoise(decays, mask, scan.voxel_size_mm, protocol, settings.coils, settings.threads, progress)
    return denoised.split(SLAB) if denoised else []


def _clipped_before_unringing(scan: Scan, mask: np.ndarray, positions: list[int], settings: Settings) -> np.ndarray:
    decays = inputs.gather(scan, mask, positions, replace(settings, degibbs=False), no_progress)
    return quality.clipped(decays, decays.max(1))


def _check_request(scan: Scan, settings: Settings) -> None:
    field_t = scan.acquisition.field_strength_t or 0
    if field_t > HIGH_FIELD_T and settings.myelin_cutoff_ms is None:
        raise InputError(
            f"At {field_t:g} T, tissue water lies near the usual 40 ms myelin cutoff and would count as myelin. "
            "Give --myelin-cutoff; about 20 ms suits 7 T."
        )
    if (settings.spatial or settings.degibbs) and not scan.is_image:
        raise InputError(
            f"A signal of shape {scan.signal.shape} holds independent decays, and has no neighbours for "
            f"'{'spatial' if settings.spatial else 'degibbs'}' to use. Give an image, or drop that option."
        )


def _choose_estimator(scan: Scan, protocol: Protocol, settings: Settings) -> tuple[Settings, Estimator]:
    """The estimator, and the settings with what the user left open filled in from the header and the model."""
    profile = settings.slice_profile
    if profile == "auto":
        dimensions = "2D" if settings.refocusing_width else scan.acquisition.dimensions
        profile = {"2D": "2d", "3D": "hard", None: "auto"}[dimensions]
    if settings.method == "nnls":
        from t2spectra.estimators.nnls import NnlsEstimator

        settings = _with_defaults(settings, MYELIN_CUTOFF_MS, FREE_WATER_CUTOFF_MS, spatial=False)
        if profile == "2d" and not protocol.irregular_times_ms:
            settings = replace(
                settings, slice_profile="2d", refocusing_width=settings.refocusing_width or TYPICAL_WIDTH
            )
        else:
            settings = replace(settings, slice_profile="hard", refocusing_width=None)
        return settings, NnlsEstimator(protocol, settings)

    from t2spectra.estimators.models import load_model
    from t2spectra.estimators.network import NetworkEstimator

    model = load_model(settings.model, settings.device)
    recipe = model.card.recipe
    if settings.slice_profile == "auto" and not settings.refocusing_width and not recipe.protocol.slice_share:
        profile = "hard"  # all that this model knows, as in the paper, whatever the header says
    windows, spatial = recipe.windows, scan.is_image and recipe.data.denoised_share > 0
    settings = _with_defaults(settings, windows.myelin_cutoff_ms, windows.free_water_cutoff_ms, spatial)
    settings = replace(settings, slice_profile=profile)
    return settings, NetworkEstimator(model, protocol, settings)


def _with_defaults(settings: Settings, myelin_ms: float, free_water_ms: float, spatial: bool) -> Settings:
    cutoff_ms = settings.myelin_cutoff_ms or myelin_ms
    if cutoff_ms >= free_water_ms:  # other tissue, such as the prostate: the second window follows the first
        free_water_ms *= cutoff_ms / myelin_ms
    return replace(
        settings,
        myelin_cutoff_ms=cutoff_ms,
        free_water_cutoff_ms=settings.free_water_cutoff_ms or free_water_ms,
        spatial=spatial if settings.spatial is None else settings.spatial,
    )
