"""One simulated person on one simulated scanner: three visits and a changed one, in a single fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from t2spectra.core.calibration import Calibration
from t2spectra.core.errors import InputError
from t2spectra.core.question import Candidate, Question
from t2spectra.core.scan import Acquisition, Scan
from t2spectra.core.tissue import Tissue
from t2spectra.fitting.fit import fit
from t2spectra.simulation.scanned import VOXEL_MM
from t2spectra.simulation.scanners import Hardware, draw_hardware
from t2spectra.simulation.subjects import Subject, Visit, draw_subject, scan_visits
from t2spectra.spatial.denoise import COARSER_SCALES
from t2spectra.spatial.lattice import THICK

REGIONS = 40
CHANGED_SHARE = 0.25  # of the tissue, at most, so that most of a changed region's neighbours are as they were
# Visits are the slices of one image, and so share a calibration. This far apart, none is denoised with another.
APART_MM = VOXEL_MM * THICK * 2**COARSER_SCALES


@dataclass(frozen=True)
class Setting:
    """A person, the regions that are measured, and a scanner."""

    subject: Subject
    regions: np.ndarray
    changed: np.ndarray  # the rows of the first few regions
    hardware: Hardware


@dataclass(frozen=True)
class Rehearsal:
    """In the measure's unit. A scatter is the standard deviation between visits."""

    bias: float
    voxel_error: float  # root mean square, against the truth
    voxel_scatter: float
    region_error: float
    region_scatter: float
    slope: float
    verdict: str


def draw_setting(
    candidate: Candidate, tissue: Tissue, question: Question, number: int, like: Calibration | None = None
) -> Setting:
    """Every candidate meets the same people and, as far as its kind allows, scanners. `question` is settled."""
    assert question.measure and question.baseline
    person, scanner = np.random.default_rng([question.seed, number]).spawn(2)
    subject = draw_subject(tissue, question.measure, question.baseline, person, question.time_scale)
    regions, hardware = subject.regions(REGIONS, question.region_voxels, person), draw_hardware(scanner, True)
    if like:
        hardware = replace(hardware, physics=like.physics, first_echo_gain=like.first_echo_gain)
    elif candidate.dimensions == "3d":
        physics = replace(hardware.physics, pulses=replace(hardware.physics.pulses, profile=None))
        hardware = replace(hardware, physics=physics)
    count = max(int(CHANGED_SHARE * subject.studied.sum() / question.region_voxels), 1)
    return Setting(subject, regions, np.unique(regions[:count]), hardware)


def scan_of(visits: list[Visit], candidate: Candidate, hardware: Hardware) -> tuple[Scan, np.ndarray]:
    """An image with a slice for each visit, and its mask."""
    signal = scan_visits(visits, candidate.protocol, hardware, candidate.snr)
    header = Acquisition(dimensions="2D" if candidate.dimensions == "2d" else "3D")
    scan = Scan(signal, candidate.protocol.echo_times_ms, np.diag([VOXEL_MM, VOXEL_MM, APART_MM, 1]), header)
    return scan, np.stack([visits[0].subject.mask] * len(visits), 2)


def rehearse(candidate: Candidate, setting: Setting, question: Question, seed: int, **options: Any) -> Rehearsal:
    """`options` are those of `fit`."""
    assert question.measure and question.effect_percent
    before, regions, changed = setting.subject, setting.regions, setting.changed
    after = before.changed(1 + question.effect_percent / 100, changed)
    # The changed visit has the noise and B1 of the first, which leaves their difference to the change alone.
    one, two, three = np.random.default_rng([question.seed, seed, 1]).integers(2**62, size=3).tolist()
    visits = [Visit(before, one), Visit(before, two), Visit(before, three), Visit(after, one)]
    scan, mask = scan_of(visits, candidate, setting.hardware)
    result = fit(scan, mask=mask, **options)
    if question.measure not in result.voxels:
        raise InputError(f"This fit gives no {question.measure}. Drop --model or --method.")
    fitted = result.voxels[question.measure].reshape(-1, len(visits)).T.astype(float)
    errors = np.ma.masked_invalid(fitted[:-1] - before.truth)  # a window's T2 is NaN where it is empty
    of_voxels, of_regions = errors[:, before.studied], errors[:, regions].mean(2)
    moved = np.ma.masked_invalid(fitted[-1] - fitted[0])[changed].mean()
    return Rehearsal(
        bias=_number(of_voxels.mean()),
        voxel_error=_number((of_voxels**2).mean()) ** 0.5,
        voxel_scatter=_number(of_voxels.var(0, ddof=1).mean()) ** 0.5,
        region_error=_number((of_regions**2).mean()) ** 0.5,
        region_scatter=_number(of_regions.var(0, ddof=1).mean()) ** 0.5,
        slope=_number(moved / (after.truth - before.truth)[changed].mean()),
        verdict=result.verdict,
    )


def _number(value: Any) -> float:
    return float(np.ma.filled(value, np.nan))
