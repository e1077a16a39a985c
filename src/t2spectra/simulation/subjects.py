"""A slice of one person, in whom one measure is known and can be changed, and that person's visits to a scanner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.protocol import Protocol
from t2spectra.core.tissue import Pool, Tissue
from t2spectra.simulation.decays import Scanner, sum_of_squares
from t2spectra.simulation.phantom import WHITE
from t2spectra.simulation.pools import Pools
from t2spectra.simulation.scanned import VOXEL_MM, draw_brain, smooth_field
from t2spectra.simulation.scanners import Hardware

MOST_FRACTION = 0.95
BODY_MM = 95  # from the centre to where B1 has fallen by `b1_fall`
SHIFT_MM, B1_DRIFT = 5.0, 0.01  # standard deviations between visits: of where the body lies, and of the transmit gain
_LIQUID = Pool(t2_ms=60, scatter=0.3, width=0.1, t1_ms=1000)  # for a tissue that names no pools
_POINTS, _SHARES = np.array([-(3**0.5), 0, 3**0.5]), np.array([1, 4, 1]) / 6  # three pools stand for a log-normal peak


@dataclass(frozen=True)
class Subject:
    """Rows are the voxels of `mask`. The measure is the share of the `measured` pools, or else their mean T2."""

    mask: np.ndarray
    studied: np.ndarray  # for each row, whether regions may lie there
    pools: Pools
    density: np.ndarray
    measured: np.ndarray  # for each pool
    is_t2: bool = False
    t1_ms: np.ndarray | None = None  # for each pool; None leaves it to the scanner
    b1_fall: float = 0.2

    @property
    def truth(self) -> np.ndarray:
        shares = self.pools.fraction * self.measured
        if self.is_t2:
            return np.asarray(np.exp(np.average(np.log(self.pools.t2_ms), 1, shares)))
        return np.asarray(shares.sum(1))

    def changed(self, factor: float, rows: np.ndarray | slice = slice(None)) -> "Subject":
        """With the measure multiplied in these rows. The other pools take up what a share gives away."""
        factors, pools = np.ones((len(self.pools), 1)), self.pools
        factors[rows] = factor
        if self.is_t2:
            factors = np.where(self.measured, factors, 1)
            return replace(self, pools=Pools(pools.fraction, pools.t2_ms * factors, pools.width_ms * factors))
        before = self.truth[:, None]
        factors = np.minimum(factors, MOST_FRACTION / before.clip(1e-9, MOST_FRACTION))
        factors = np.where(self.measured, factors, (1 - before * factors) / (1 - before))
        return replace(self, pools=replace(pools, fraction=pools.fraction * factors))

    def regions(self, count: int, voxels: int, rng: np.random.Generator) -> np.ndarray:
        """Rows (count, voxels): the studied voxels that are nearest to random ones. They may overlap."""
        rows = np.flatnonzero(self.studied)
        places = np.argwhere(self.mask)[rows]
        distances = np.square(places - rng.choice(places, count, replace=False)[:, None]).sum(2)
        return rows[distances.argsort(1, kind="stable")[:, :voxels]]


@dataclass(frozen=True)
class Visit:
    subject: Subject
    seed: int  # of how the body lies, and of the noise


def scan_visits(visits: Sequence[Visit], protocol: Protocol, hardware: Hardware, snr: float) -> np.ndarray:
    """Magnitudes (x, y, visits, echoes). `snr` is that of the first echo, in the first visit's studied voxels."""
    first = visits[0].subject
    own_t1s = [None] if first.t1_ms is None else np.unique(first.t1_ms).tolist()
    physics = {t1: replace(hardware.physics, t1_ms=t1, fluid_t1_ms=t1) if t1 else hardware.physics for t1 in own_t1s}
    scanners = {t1_ms: Scanner(protocol, own, hardware.phase_error_deg) for t1_ms, own in physics.items()}
    places_mm = VOXEL_MM * (np.argwhere(first.mask) - np.array(first.mask.shape) / 2)
    rngs, angles_deg = [np.random.default_rng(visit.seed) for visit in visits], []
    for rng in rngs:
        outwards = np.square(places_mm - rng.normal(0, SHIFT_MM, 2)).sum(1) / BODY_MM**2
        angles_deg.append(180 * hardware.b1 * rng.normal(1, B1_DRIFT) * (1 - first.b1_fall * outwards))

    # All visits at once, as the pulses then have to be simulated only once.
    fraction, t2_ms, width_ms = (
        np.concatenate([getattr(visit.subject.pools, part) for visit in visits])
        for part in ("fraction", "t2_ms", "width_ms")
    )
    decays = np.sum(
        [
            scanner.decays(Pools(fraction * (first.t1_ms == t1_ms), t2_ms, width_ms), np.concatenate(angles_deg))
            for t1_ms, scanner in scanners.items()
        ],
        0,
    ).reshape(len(visits), -1, protocol.echoes)
    decays *= 1000 * first.density[:, None]
    decays[..., 0] *= hardware.first_echo_gain
    images = np.zeros((len(visits), *first.mask.shape, protocol.echoes), np.float32)
    images[:, first.mask] = decays
    noise = float(np.median(decays[0, first.studied, 0])) / snr
    return np.stack([sum_of_squares(one, noise, hardware.coils, rng) for one, rng in zip(images, rngs, strict=True)], 2)


def draw_subject(
    tissue: Tissue, measure: str, baseline: float, rng: np.random.Generator, time_scale: float = 1.0
) -> Subject:
    """`baseline` is the mean of `measure`, one of `measures_of(tissue)`, in the studied voxels."""
    subject = _brain(rng, time_scale) if tissue.is_brain else _organ(tissue, measure, rng, time_scale)
    # The rim of an organ stays as it is.
    rows = slice(None) if tissue.is_brain else subject.studied
    subject = subject.changed(baseline / subject.truth[subject.studied].mean(), rows)
    return replace(subject, b1_fall=rng.uniform(0.12, 0.3))


def measures_of(tissue: Tissue) -> list[str]:
    """Those that can be planned for; the first is the default."""
    if tissue.is_brain:
        return ["mwf"]
    if not tissue.windows:
        return ["geometric_mean_t2_ms"]
    if not tissue.has_pools:
        raise InputError(f"The tissue '{tissue.name}' cannot be simulated. Give it two `windows`, each with a `pool`.")
    names = [name for window in tissue.windows for name in (window.fraction, window.t2)]
    return sorted(
        [*names, "geometric_mean_t2_ms"], key=lambda name: (name not in tissue.leads, name != tissue.leads[0])
    )


def usual_value(tissue: Tissue, measure: str, time_scale: float) -> float:
    if tissue.is_brain:
        return 0.12
    subject = _organ(tissue, measure, np.random.default_rng(0), time_scale, variation=0)
    return float(subject.truth[subject.studied].mean())


def _brain(rng: np.random.Generator, time_scale: float) -> Subject:
    brain = draw_brain(rng, time_scale)
    mask, is_myelin = brain.labels > 0, np.arange(brain.pools.fraction.shape[1]) == 0
    return Subject(mask, brain.labels[mask] == WHITE, brain.pools, brain.density, is_myelin)


def _organ(tissue: Tissue, measure: str, rng: np.random.Generator, time_scale: float, variation: float = 1) -> Subject:
    """A disc. A pool that the fit measures where it is pure, as fat is under the skin, fills its rim."""
    radius = np.hypot(*np.mgrid[-36:36, -36:36] + 0.5)
    mask, peaks = radius < 30, tissue.pools or (_LIQUID,)
    has_rim = peaks[-1].calibrate
    studied = radius[mask] < (25 if has_rim else 30)

    def field(centre: float, scatter: float) -> np.ndarray:
        return smooth_field(mask, rng, centre, variation * scatter)

    second = np.where(studied, field(0.1 if has_rim else 0.25, 0.25), 0.92)
    shares = [1 - second, second] if tissue.pools else [np.ones(len(second))]
    # A prior spans health and disease: one person lies near its centre, and varies less from place to place.
    centres = [field(peak.t2_ms * rng.lognormal(0, variation * peak.scatter / 4), peak.scatter / 6) for peak in peaks]
    t2_ms = time_scale * np.hstack(
        [np.outer(centre, np.exp(peak.width * _POINTS)) for centre, peak in zip(centres, peaks, strict=True)]
    )
    pools = Pools(np.hstack([np.outer(share, _SHARES) for share in shares]), t2_ms, 0.02 * t2_ms)
    measured = [measure in (window.fraction, window.t2, "geometric_mean_t2_ms") for window in tissue.windows] or [True]
    measured_pools, t1_ms = (np.repeat(values, len(_POINTS)) for values in (measured, [peak.t1_ms for peak in peaks]))
    return Subject(mask, studied, pools, np.ones(len(pools)), measured_pools, measure.endswith("_ms"), t1_ms)
