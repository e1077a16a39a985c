"""From clusters to a calibration, and whether a scan agrees with one that it is given."""

from dataclasses import astuple, dataclass, field, replace
from functools import cached_property

import numpy as np

from t2spectra.calibration.angles import Dome
from t2spectra.calibration.clusters import LEAST_MEMBERS, Clusters
from t2spectra.calibration.model import GAINS, Problem, Shared, physics_of
from t2spectra.calibration.scale import ADULT_T2_MS, PEOPLE_DIFFER, is_other_tissue, time_scale, tissue_t2_ms
from t2spectra.calibration.search import PRIORS, TIME_BANDWIDTH, Estimate, log_evidence, search
from t2spectra.calibration.trains import Trains
from t2spectra.core.calibration import Calibration
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import T1_MS, TYPICAL_WIDTH, SliceProfile

FEWEST_ECHOES, MOST_ECHOES = 6, 56  # later ones cost much, and tell nothing new of the pulses
EVIDENCE_FOR_2D = 15.0  # as a logarithm; its three more values gain up to 10 on real 3-D scans
CONTRADICTION = 0.02  # of the mean MWF, beyond three standard deviations
ERRATIC_SCORE, ERRATIC_SHARE = 2.5, 0.015


@dataclass(frozen=True)
class Evidence:
    """The clusters of one or more scans of one protocol, and what else is known of them."""

    clusters: Clusters
    protocol: Protocol
    slice_profile: str = "auto"
    refocusing_width: float | None = None
    field_t: float | None = None
    _found: dict[object, Estimate] = field(default_factory=dict, init=False)

    @cached_property
    def _used(self) -> Protocol:
        return self.protocol.keep(range(min(self.protocol.echoes, MOST_ECHOES)))

    @cached_property
    def _problems(self) -> dict[bool, Problem]:
        clusters, trains = self.clusters.keep(slice(MOST_ECHOES)), Trains(self._used)
        return {two_d: Problem(clusters, trains, two_d) for two_d in (False, True)}

    @cached_property
    def _rough_t2_ms(self) -> float | None:
        problem = self._problems[self.slice_profile == "2d"]
        tissues = problem.start(np.r_[PRIORS[:, 0], np.zeros(problem.echoes)])
        return tissue_t2_ms(tissues.main, tissues.share, self.clusters.voxels)

    def _search(self, two_d: bool, held: dict[int, float]) -> Estimate:
        scale = (self._rough_t2_ms or ADULT_T2_MS) / ADULT_T2_MS
        scale = min(scale, 1.6) if abs(np.log(scale)) > PEOPLE_DIFFER else 1.0
        # A phantom's samples each have their own T1, and the shortest would set it for all.
        if self._rough_t2_ms is None:
            held = {int(Shared.T1): float(np.log(T1_MS))} | held
        key = two_d, *held.items()
        if key not in self._found:
            self._found[key] = search(self._problems[two_d], scale, held)
        return self._found[key]

    @cached_property
    def _own(self) -> tuple[bool, Estimate]:
        """Whether the scan is 2-D, and its best values."""
        held = {int(Shared.WIDTH): float(np.log(self.refocusing_width))} if self.refocusing_width else {}
        if self.slice_profile == "2d":
            return True, self._search(True, held)
        hard = self._search(False, {})
        # Taken for hard pulses, a slice shows a dim first echo, or else no angle near 180 degrees.
        is_plain = hard.values[GAINS] > -0.012 and hard.nears_180
        if self.slice_profile == "hard" or is_plain:
            return False, hard
        selective = self._search(True, held)
        return (True, selective) if np.diff(log_evidence([hard, selective]))[0] > EVIDENCE_FOR_2D else (False, hard)

    @cached_property
    def calibration(self) -> Calibration:
        return self._as_calibration(*self._own)

    def dome(self, found: Calibration) -> Dome:
        """The shape of B1 that goes with a calibration."""
        return (self._own[1] if found is self.calibration else self._held_to(found)).last.dome

    def erratic_echo(self) -> int | None:
        """The position of a later echo that is off by different amounts across the image, which no gain can mend."""
        last = self._own[1].last
        score, share = (
            np.percentile(np.repeat(np.abs(part[:, 1:]), self.clusters.voxels // LEAST_MEMBERS, 0), 70, 0)
            for part in (last.scores, last.residual)
        )
        worst = int(score.argmax())
        return worst + 1 if score[worst] > ERRATIC_SCORE and share[worst] > ERRATIC_SHARE else None

    def textbook_error(self, slice_profile: str) -> float:
        """How far the mean MWF moves if the scanner is taken to be the textbook's."""
        shapes = self.refocusing_width or TYPICAL_WIDTH, TIME_BANDWIDTH, TIME_BANDWIDTH
        held = _values(T1_MS, T1_MS, 1.0, shapes, 1.0)
        held[Shared.MYELIN_T2] = self._own[1].values[Shared.MYELIN_T2]
        return self._mwf(self._search(slice_profile == "2d", held))[0] - self._mwf(self._own[1])[0]

    def under(self, given: Calibration) -> Calibration | None:
        """`given`, with this scan's faulty echoes, and its tissue if `given` knows none. None if they disagree."""
        two_d = given.slice_pulses is not None
        if self.slice_profile not in ("auto", given.slice_profile):
            return None
        estimate, own = self._held_to(given), self._own[1]
        found, (mwf, _), (own_mwf, own_sd) = self._as_calibration(two_d, estimate), self._mwf(estimate), self._mwf(own)
        if (
            abs(mwf - own_mwf) > CONTRADICTION + 3 * own_sd
            or estimate.stray > 2 * own.stray + 0.003
            or is_other_tissue(found, given)
        ):
            return None
        faults = {echo: gain / given.echo_gains.get(echo, 1) for echo, gain in found.faulty_echoes.items()}
        if given.tissue_t2_ms:
            return replace(given, faulty_echoes=faults)
        unsure = {
            name: value for name, value in given.uncertainty.items() if name in ("first_echo_gain", "later_ratio")
        }
        unsure["mwf"] = float(np.hypot(found.uncertainty["mwf"], 2 * unsure["first_echo_gain"]))
        return replace(found, uncertainty=found.uncertainty | unsure)

    def _held_to(self, given: Calibration) -> Estimate:
        shapes = astuple(given.slice_pulses) if given.slice_pulses else ()
        held = _values(given.t1_ms, given.fluid_t1_ms, given.later_ratio, shapes, given.gains(self._used)[0])
        if given.tissue_t2_ms:
            held[Shared.MYELIN_T2] = np.log(given.myelin_t2_ms)
        else:
            del held[Shared.T1], held[Shared.FLUID_T1]
        return self._search(given.slice_pulses is not None, held)

    def _mwf(self, estimate: Estimate) -> tuple[float, float]:
        """The mean of the tissue, and its standard deviation."""
        tissues = estimate.last.tissues
        weights = self.clusters.voxels * (tissues.share > 0.5) + 1e-9 * self.clusters.voxels
        slope = np.average(estimate.last.myelin_slopes, 0, weights)
        return float(np.average(tissues.myelin, weights=weights)), float(np.sqrt(slope @ estimate.covariance @ slope))

    def _as_calibration(self, two_d: bool, estimate: Estimate) -> Calibration:
        physics, sd = physics_of(estimate.values, two_d), np.sqrt(estimate.covariance.diagonal()).tolist()
        gains, tissues = np.exp(estimate.values[GAINS:]).tolist(), estimate.last.tissues
        echoes = list(zip(self._used.echo_numbers, gains, estimate.faulty[GAINS:], strict=True))
        t2_ms = tissue_t2_ms(tissues.main, tissues.share, self.clusters.voxels)
        myelin_ms = float(np.exp(estimate.values[Shared.MYELIN_T2]))
        assert physics.fluid_t1_ms and not isinstance(physics.pulses.profile, SliceProfile)
        return Calibration(
            spacing_ms=self.protocol.spacing_ms,
            first_interval_ms=self.protocol.first_interval_ms,
            echo_gains={echo: gain for echo, gain, faulty in echoes if not faulty},
            later_ratio=physics.pulses.later_ratio,
            slice_pulses=physics.pulses.profile,
            t1_ms=physics.t1_ms,
            fluid_t1_ms=physics.fluid_t1_ms,
            tissue_t2_ms=t2_ms,
            myelin_t2_ms=myelin_ms,
            time_scale=time_scale(t2_ms, self.field_t),
            uncertainty={
                "first_echo_gain": sd[GAINS],
                "later_ratio": sd[Shared.LATER_RATIO],
                "t1_ms": sd[Shared.T1] * physics.t1_ms,
                "myelin_t2_ms": sd[Shared.MYELIN_T2] * myelin_ms,
                "mwf": self._mwf(estimate)[1],
            },
            stray=estimate.stray,
            faulty_echoes={echo: gain for echo, gain, faulty in echoes if faulty},
        )


def _values(t1_ms: float, fluid_t1_ms: float, ratio: float, shapes: tuple[float, ...], gain: float) -> dict[int, float]:
    logged = {Shared.T1: t1_ms, Shared.FLUID_T1: fluid_t1_ms, GAINS: gain} | dict(enumerate(shapes, Shared.WIDTH))
    return {index: float(np.log(value)) for index, value in logged.items()} | {Shared.LATER_RATIO: ratio}
