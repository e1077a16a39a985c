"""One calibration for all the scans of a scanner and protocol.

It comes from the first such scans of the whole raw dataset, whichever participants a run was asked for, so that runs
in any order, or side by side, arrive at the same one. Once stored, it is never changed.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from t2spectra.calibration.find import FEWEST_ECHOES, Evidence
from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.core.settings import CALIBRATION_OPTIONS, Settings
from t2spectra.fitting.calibrate import evidence_of, pooled
from t2spectra.fitting.plan import first_plan, method_of, scan_protocol, tissue_of
from t2spectra.io.bids.calibrations import FOLDER, Setup, Shared, digest, store, stored
from t2spectra.io.bids.dataset import Dataset, MeseScan
from t2spectra.io.staging import locked
from t2spectra.workflows.anatomy.request import AnatomyRequest
from t2spectra.workflows.bids.inputs import Inputs, read_scan
from t2spectra.workflows.bids.request import STUDY, Request
from t2spectra.workflows.fit_files import placed

MOST_SCANS = 6  # what more would add is less than the model's own error
MOST_TRIED = 12


@dataclass(frozen=True)
class Offer:
    """What a scan's fit is given. A calibration that is not applied lends its time scale alone."""

    calibration: Calibration | None = None
    is_applied: bool = False
    title: str | None = None  # in the study's table
    shared_name: str | None = None


def offer_for(scan: MeseScan, signal: Scan, request: Request, kept: Shared | None) -> Offer:
    """`kept` is the shared calibration that the scan had before."""
    if request.calibration:
        return Offer(request.calibration, True, request.checksums["calibration"])
    is_applied, shared = _is_applied(signal, request.settings), kept
    if not kept and signal.echoes >= FEWEST_ECHOES and (is_applied or _needs_time_scale(signal, request.settings)):
        shared = _shared_by(scan, request)
    return Offer(shared.calibration, is_applied, f"study {shared.name}", shared.name) if shared else Offer()


def _is_applied(signal: Scan, settings: Settings) -> bool:
    """Whether the shared calibration is asked for, or a fit of the scan alone would calibrate itself."""
    if settings.calibration:
        return settings.calibration == STUDY
    acquired, positions = scan_protocol(signal, settings)
    settings = replace(settings, nominal_angle_deg=180.0)  # refused until a B1 map's sidecar has given the unit
    plan = first_plan(signal, acquired.keep(positions), settings, method_of(settings), None)
    return plan.settings.calibration != "none"


def _needs_time_scale(signal: Scan, settings: Settings) -> bool:
    """Told to take none, a fit goes by the field strength, unless it has to tell 2-D from 3-D."""
    if settings.calibration == "none" and (signal.acquisition.dimensions or settings.slice_profile != "auto"):
        return False
    return method_of(settings).takes_time_scale and tissue_of(settings).is_brain


def _shared_by(scan: MeseScan, request: Request) -> Shared | None:
    """Found now, if no run has stored it. None if the scans are too poor to tell."""
    setup, options = _setup(scan, request), request.calibration_recipe
    if setup is None:
        return None
    with locked(request.output / f"{FOLDER}_{digest([setup.protocol, options])}", wait=True):
        for shared in stored(request.output):
            suits = (shared.protocol, shared.options) == (setup.protocol, options)
            if suits and _is_of(shared, setup, scan.dataset, request):
                return shared
        tried = islice(_scans_of(setup, scan.dataset, request), MOST_TRIED)
        usable = ((one.name, part) for one in tried if (part := _evidence(one, request)))
        if not (parts := dict(islice(usable, MOST_SCANS))):
            return None
        names = _agreeing(parts)
        return store(request.output, pooled([parts[name] for name in names]), setup, options, names)


def _setup(scan: MeseScan, request: Request) -> Setup | None:
    """None for a damaged scan, which fails when its own turn comes."""
    with suppress(InputError, OSError):
        given = request.echo_times_ms, request.echo_spacing_ms
        return Setup.of(scan, read_scan(scan, *given).echo_times_ms if any(given) else None)
    return None


def _is_of(shared: Shared, setup: Setup, raw: Dataset, request: Request) -> bool:
    """Whether it is of this scanner: most of its scans that are still there say so, as a sidecar may be corrected."""
    if not setup.private:
        return True
    participants = {name.partition("_")[0] for name in shared.sources}
    scans = [scan for participant in participants for scan in raw.scans(participant) if scan.name in shared.sources]
    votes = [own.private == setup.private for scan in scans if (own := _setup(scan, request))]
    return 2 * sum(votes) > len(votes)


def _scans_of(setup: Setup, raw: Dataset, request: Request) -> Iterator[MeseScan]:
    """Each participant's first scan, and then their others: different heads tell more than one head twice."""
    others: list[MeseScan] = []
    for participant in raw.participants():
        own = [scan for scan in raw.scans(participant) if _setup(scan, request) == setup]
        yield from own[:1]
        others += own[1:]
    yield from others


def _evidence(scan: MeseScan, request: Request) -> Evidence | None:
    """From the voxels that its fit will cover. None for a damaged scan, which fails when its own turn comes."""
    with suppress(OSError, ValueError):
        inputs = Inputs.find(scan, request, ["mask"])
        signal, options = inputs.read(), {name: getattr(request.settings, name) for name in CALIBRATION_OPTIONS}
        return evidence_of(signal, _mask(signal, inputs), **options)
    return None


def _mask(signal: Scan, inputs: Inputs) -> np.ndarray | None:
    anatomy = inputs.anatomy
    if anatomy.mask:
        return placed(signal, AnatomyRequest(t1w=anatomy.t1w, mask=anatomy.mask), inputs.request.settings.threads).mask
    if not anatomy.needs_brain:
        return None
    from t2spectra.anatomy.mask import brain_mask
    from t2spectra.workflows.anatomy.images import contrasts_of

    return brain_mask(contrasts_of(signal)).reshape(signal.shape)


def _agreeing(parts: dict[str, Evidence]) -> list[str]:
    """The names of the most scans that agree with one of them, so that an odd scan cannot spoil it for the rest."""
    own = {name: part.calibration for name, part in parts.items()}
    flaws = {
        name: (found.tissue_t2_ms is None, bool(found.faulty_echoes) or parts[name].erratic_echo() is not None)
        for name, found in own.items()
    }
    sound = [name for name in parts if flaws[name] == min(flaws.values())]
    usual = np.median([own[name].first_echo_gain for name in sound])
    best: list[str] = []
    for centre in sorted(sound, key=lambda name: round(abs(own[name].first_echo_gain - usual), 9)):
        alike = [name for name in sound if name == centre or _agrees(parts[name], parts[centre], own[centre])]
        best = max(best, alike, key=len)
        if 2 * len(best) > len(sound):
            break
    return best


def _agrees(part: Evidence, centre: Evidence, calibration: Calibration) -> bool:
    has_timing = centre.protocol.has_timing(part.protocol.spacing_ms, part.protocol.first_interval_ms)
    return has_timing and part.under(calibration) is not None
