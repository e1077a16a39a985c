"""One calibration from several scans."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from t2spectra.calibration.clusters import Clusters
from t2spectra.calibration.find import FEWEST_ECHOES, Evidence
from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.parallel import no_progress, one_blas_thread
from t2spectra.core.scan import Scan
from t2spectra.core.settings import CALIBRATION_OPTIONS, Settings
from t2spectra.fitting.gather import as_scan, gather
from t2spectra.fitting.plan import first_plan, method_of, scan_protocol
from t2spectra.fitting.survey import examine


def calibrate(scans: Scan | Iterable[Scan | tuple[Scan, ArrayLike | None]], **options: Any) -> Calibration:
    """What images of one scanner and sequence, of people or of a phantom, show of it together.

    Each is a scan, or a scan and its mask. They are read one at a time. `options` are those of `fit` that say
    what a scan is, such as `slice_profile`.
    """
    if unknown := options.keys() - CALIBRATION_OPTIONS:
        raise InputError(
            f"A calibration has no option {min(unknown)!r}. Its options are: {', '.join(CALIBRATION_OPTIONS)}."
        )
    pairs = (
        scan if isinstance(scan, tuple) else (scan, None) for scan in ([scans] if isinstance(scans, Scan) else scans)
    )
    parts = []
    for number, (scan, mask) in enumerate(pairs, 1):
        if (part := evidence_of(scan, mask, **options)) is None:
            raise InputError(
                f"Scan {number} cannot be calibrated. That takes an image with a few hundred clear voxels, and "
                f"{FEWEST_ECHOES} or more evenly spaced echoes."
            )
        parts.append(part)
    return pooled(parts)


def evidence_of(scan: Scan, mask: ArrayLike | None = None, **options: Any) -> Evidence | None:
    scan, settings = as_scan(scan, None), Settings(method="nnls", **options)  # which takes any protocol
    acquired, positions = scan_protocol(scan, settings)
    method = method_of(settings)
    plan = first_plan(scan, acquired.keep(positions), settings, method, None)
    with one_blas_thread:
        return examine(scan, plan, gather(scan, mask, None, positions, settings, no_progress), method).evidence


def pooled(parts: list[Evidence]) -> Calibration:
    """From the echoes that all scans have."""
    if not parts:
        raise InputError("There is no scan to calibrate. Give one or more.")
    first, profiles = parts[0].protocol, {part.slice_profile for part in parts} - {"auto"}
    for number, part in enumerate(parts, 1):
        timing = part.protocol.spacing_ms, part.protocol.first_interval_ms
        if not first.has_timing(*timing):
            raise InputError(
                f"Scan {number} has echoes {timing[0]:g} ms apart from {timing[1]:g} ms, and scan 1 has them "
                f"{first.spacing_ms:g} ms apart from {first.first_interval_ms:g}. Calibrate each sequence apart."
            )
    if len(profiles) > 1:
        raise InputError("Some scans are 2-D and some 3-D. Calibrate each sequence apart.")
    shared = sorted(set.intersection(*(set(part.protocol.echo_numbers) for part in parts)))
    if len(shared) < FEWEST_ECHOES:
        raise InputError(f"The scans have {len(shared)} echoes in common, and {FEWEST_ECHOES} are needed.")
    clusters = [part.clusters.keep([part.protocol.echo_numbers.index(echo) for echo in shared]) for part in parts]
    protocol, profile = replace(first, echo_numbers=tuple(shared)), next(iter(profiles), "auto")
    together = replace(parts[0], clusters=Clusters.joined(clusters), protocol=protocol, slice_profile=profile)
    with one_blas_thread:
        found = together.calibration
    # A fault of one scan is found again when that scan is fitted.
    return replace(found.for_others(), scans=len(parts))
