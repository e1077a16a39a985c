"""How far estimators are from the truth of a simulated set, by the paper's measures."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, chunks, no_progress
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Scan
from t2spectra.io.results.sets import SimulatedSet
from t2spectra.workflows.candidates import Candidate

METRICS = ("distribution_mse", "wasserstein_ms", "mwf_squared_error")
ROWS_AT_ONCE = 100_000

Errors = dict[str, np.ndarray]
"""Each of `METRICS`, "mwf" and "true_mwf", as (SNR levels, voxels)."""


def evaluate(
    simulated: SimulatedSet, candidates: Sequence[Candidate], progress: Progress = no_progress
) -> list[dict[str, Any]]:
    """A row of scores for each SNR level and candidate. A p-value is that of the first candidate erring less."""
    for candidate in candidates:
        _check(simulated, candidate)
    errors = [measure(simulated, candidate, progress) for candidate in candidates]
    design, rows = simulated.design, []
    for level, snr in enumerate(design.snr_levels or ["{:g}-{:g}".format(*design.protocol.snr)]):
        for candidate, own in zip(candidates, errors, strict=True):
            mwf, truth = own["mwf"][level], own["true_mwf"][level]
            row = {"snr": snr, "estimator": candidate.name, "voxels": len(mwf)}
            for metric in METRICS:
                row |= summary(metric, own[metric][level], errors[0][metric][level])
            rows.append(row | {"mwf_bias": float(np.mean(mwf - truth)), "mwf_correlation": correlation(mwf, truth)})
    return rows


def _check(simulated: SimulatedSet, candidate: Candidate) -> None:
    if candidate.options.get("spatial") and simulated.labels is None:
        raise InputError(
            f"'{candidate.name}' uses neighbours, and the set holds independent decays. "
            "Drop ':spatial', or give a set from `t2spectra simulate brain`."
        )
    for times in simulated.echo_times_ms:
        if objection := candidate.objection(Protocol.from_echo_times(times)):
            raise InputError(
                f"The model '{candidate.name}' {objection}. Leave it out or, to test one of the paper's networks "
                "at other spacings, add --extrapolate."
            )


def measure(simulated: SimulatedSet, candidate: Candidate, progress: Progress = no_progress) -> Errors:
    """The truth is binned on the candidate's grid. If that is not the set's, the MSE compares with nothing: NaN."""
    design, count, done = simulated.design, len(simulated.pools), 0
    t2_ms = candidate.grid_ms(design)
    errors = {name: np.empty(count, np.float32) for name in (*METRICS, "mwf", "true_mwf")}
    for rows, estimate in _estimates(simulated, candidate):
        truth = simulated.pools[rows].distribution(t2_ms)
        errors["distribution_mse"][rows] = np.square(estimate - truth).mean(1)
        errors["wasserstein_ms"][rows] = wasserstein_ms(estimate, truth, t2_ms)
        errors["mwf"][rows], errors["true_mwf"][rows] = design.mwf(estimate, t2_ms), design.mwf(truth, t2_ms)
        done += len(rows)
        progress(f"Evaluating {candidate.name}", done, count)
    errors["mwf_squared_error"] = np.square(errors["mwf"] - errors["true_mwf"])
    if not np.array_equal(t2_ms, design.grid_ms):
        errors["distribution_mse"][:] = np.nan
    return {name: values.reshape(max(len(design.snr_levels), 1), -1) for name, values in errors.items()}


def _estimates(simulated: SimulatedSet, candidate: Candidate) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows of the truth, and the distributions estimated for them. A voxel that was not fitted counts as flat."""
    for index, times in enumerate(simulated.echo_times_ms):
        own, whole = np.flatnonzero(simulated.protocol_of == index), None
        if simulated.labels is not None:
            scan = Scan(simulated.signal, times, simulated.geometry.affine_mm)
            whole = candidate.distributions(scan, simulated.labels > 0, simulated.design)
        for part in chunks(len(own), ROWS_AT_ONCE):
            if whole is None:
                found = candidate.distributions(Scan(simulated.signal[own[part]], times), None, simulated.design)
            else:
                found = whole[part]
            yield own[part], np.where(np.isnan(found), np.float32(1 / found.shape[1]), found)


def wasserstein_ms(estimate: np.ndarray, truth: np.ndarray, t2_ms: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs((estimate - truth).cumsum(1)[:, :-1]) @ np.diff(t2_ms).astype(estimate.dtype))


def summary(metric: str, errors: np.ndarray, rival: np.ndarray) -> dict[str, float]:
    """The errors' mean and spread, and the p-value of the `rival`'s being lower."""
    values = errors.astype(float)
    return {metric: float(values.mean()), f"{metric}_sd": float(values.std()), f"{metric}_p": p_lower(rival, values)}


def p_lower(first: np.ndarray, second: np.ndarray) -> float:
    """The one-sided paired t-test of the first errors being lower; NaN where there is nothing to test."""
    difference = np.ravel(first).astype(float) - np.ravel(second)
    if len(difference) < 2 or not difference.std() > 0:
        return np.nan
    t = difference.mean() / difference.std(ddof=1) * np.sqrt(len(difference))
    return float(special.stdtr(len(difference) - 1, t))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else np.nan
