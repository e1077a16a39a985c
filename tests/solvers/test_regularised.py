import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from t2spectra.estimators.nnls import penalty_matrix
from t2spectra.solvers.regularised import RegularisedSolver
from t2spectra.solvers.rules import Rule

PENALTIES = ("identity", "difference", "laplacian")
DECAYS = np.exp(-10.0 * np.arange(1, 33)[:, None] / np.geomspace(10, 2000, 60))


def solve(matrix, signals, rule=Rule.FIXED, values=0.0, penalty="identity", start=0.0):
    signals = np.atleast_2d(signals)
    solver = RegularisedSolver(matrix[None], penalty_matrix(penalty, matrix.shape[1]))
    return solver.solve(signals, np.zeros(len(signals), int), np.ones((len(signals), 1)), rule, values, start)


def stacked(matrix, signal, weight, penalty):
    root = penalty_matrix(penalty, matrix.shape[1])
    return np.r_[matrix, weight * root], np.r_[signal, np.zeros(len(root))]


def reference(matrix, signal, weight, penalty):
    return nnls(*stacked(matrix, signal, weight, penalty), maxiter=100_000)


def two_peaks(rng, count, noise):
    centres = rng.uniform([5, 18], [12, 30], (count, 2))
    x = np.exp(-(((np.arange(60) - centres[..., None]) / 2) ** 2)).swapaxes(1, 2) @ [0.05, 0.25]
    return x @ DECAYS.T + noise * rng.normal(size=(count, 32))


def random_matrix(kind, rows, columns, rng):
    match kind:
        case "dense":
            return rng.normal(size=(rows, columns))
        case "positive":
            return rng.random((rows, columns))
        case "low rank":
            return rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
        case "repeated and empty columns":
            return np.c_[rng.random((rows, 4)), np.zeros(rows)][:, rng.integers(5, size=columns)]
        case "decays":
            return np.exp(-np.arange(1, rows + 1)[:, None] / np.geomspace(1, 200, columns))


@pytest.mark.parametrize("kind", ["dense", "positive", "low rank", "repeated and empty columns", "decays"])
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(3, 70),
    columns=st.integers(2, 70),
    noise=st.sampled_from([0, 1e-4, 1e-2, 1]),
    weight=st.sampled_from([0, 1e-7, 1e-4, 1e-2, 10]),
    penalty=st.sampled_from(PENALTIES),
    warm=st.booleans(),
)
def test_solutions_are_optimal(kind, seed, rows, columns, noise, weight, penalty, warm):
    rng = np.random.default_rng(seed)
    matrix = random_matrix(kind, rows, columns, rng)
    signal = matrix @ (rng.random(columns) * (rng.random(columns) < 0.3)) + noise * rng.normal(size=rows)
    solution = solve(matrix, signal, values=weight, penalty=penalty, start=warm * rng.random(columns))
    x, (full_matrix, full_signal) = solution.x[0], stacked(matrix, signal, weight, penalty)
    residual, size = full_signal - full_matrix @ x, np.linalg.norm(signal)

    assert solution.converged[0] and (x >= 0).all()
    descent, tolerance = full_matrix.T @ residual, 1e-8 * size * np.linalg.norm(full_matrix)
    assert descent.max() <= tolerance and np.abs(descent[x > 0]).max(initial=0) <= tolerance
    assert residual @ residual <= reference(matrix, signal, weight, penalty)[1] ** 2 + 1e-10 * size**2
    np.testing.assert_allclose(solution.fitted[0], matrix @ x, atol=1e-9 * size)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("rule", [Rule.GROWTH, Rule.LCURVE, Rule.GCV])
def test_x_is_the_exact_solution_at_the_reported_weight(rng, rule, penalty):
    signals = two_peaks(rng, 10, 0.01)
    solutions = solve(DECAYS, signals, rule, 1.02, penalty)
    expected = [reference(DECAYS, *case, penalty)[0] for case in zip(signals, solutions.weight, strict=True)]
    np.testing.assert_allclose(solutions.x, expected, atol=1e-5)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("factor", [1.001, 1.02, 3])
@pytest.mark.parametrize("noise", [1e-4, 1e-2, 0.05])
def test_the_misfit_grows_by_the_factor(rng, noise, factor, penalty):
    signals = two_peaks(rng, 40, noise)
    solutions = solve(DECAYS, signals, Rule.GROWTH, factor, penalty)
    least = np.array([reference(DECAYS, signal, 0, penalty)[1] ** 2 for signal in signals])
    np.testing.assert_allclose(solutions.least_misfit, least, rtol=1e-5)
    np.testing.assert_allclose(((signals - solutions.fitted) ** 2).sum(1) / least - 1, factor - 1, rtol=5e-3)
    assert solutions.converged.all()


def test_a_misfit_is_met_or_approached(rng):
    signals = np.tile(two_peaks(rng, 1, 0.01), (3, 1))
    solutions = solve(DECAYS, signals, Rule.MISFIT, [1e-9, 0.01, 1e3])
    misfits = ((signals - solutions.fitted) ** 2).sum(1)
    np.testing.assert_allclose(misfits, [solutions.least_misfit[0], 0.01, signals[0] @ signals[0]], rtol=1e-3)
    assert solutions.weight[0] == 0 and solutions.converged.all()


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("rule", "worst"), [(Rule.GCV, 1.005), (Rule.GCV_DOWNHILL, 1.03)])
def test_gcv_finds_the_lowest_score_or_a_dip_nearly_as_low(rng, penalty, rule, worst):
    root = penalty_matrix(penalty, 60)

    def score(signal, weight):
        influence = DECAYS @ np.linalg.solve(DECAYS.T @ DECAYS + weight**2 * root.T @ root, DECAYS.T)
        residual = signal - DECAYS @ reference(DECAYS, signal, weight, penalty)[0]
        return residual @ residual / (32 - np.trace(influence)) ** 2

    signals = two_peaks(rng, 20, 0.01)
    ratios = [
        score(signal, weight) / min(score(signal, other) for other in np.geomspace(1e-3, 7, 30))
        for signal, weight in zip(signals, solve(DECAYS, signals, rule, penalty=penalty).weight, strict=True)
    ]
    assert np.percentile(ratios, 85) < 1.003 and max(ratios) < worst


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_lcurve_weight_is_at_a_corner(rng, penalty):
    root = penalty_matrix(penalty, 60)

    def curvature(signal, weight):
        """Of the circle through three close points."""
        solutions = [reference(DECAYS, signal, weight * step, penalty)[0] for step in (0.999, 1, 1.001)]
        a, b, c = (np.log(np.sum((signal - DECAYS @ x) ** 2)) + 1j * np.log(np.sum((root @ x) ** 2)) for x in solutions)
        return 2 * ((b - a).conjugate() * (c - b)).imag / abs((b - a) * (c - b) * (c - a))

    signals = two_peaks(rng, 9, 0.01)
    weights = solve(DECAYS, signals, Rule.LCURVE, penalty=penalty).weight
    shares = [
        curvature(signal, weight) / max(curvature(signal, other) for other in np.geomspace(3e-3, 7, 20))
        for signal, weight in zip(signals, weights, strict=True)
    ]
    assert np.median(shares) > 0.95


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("rule", Rule)
def test_every_rule_ends_on_degenerate_signals(rng, rule, penalty):
    signals = [np.zeros(32), -DECAYS[:, 20], DECAYS[:, 20], DECAYS.sum(1), np.ones(32), *np.eye(32)[[0, 31]]]
    solutions = solve(DECAYS, np.r_[signals, rng.normal(size=(50, 32))], rule, 1.02, penalty)
    assert solutions.converged.all() and np.isfinite(solutions.x).all() and np.isfinite(solutions.weight).all()
    assert not solutions.x[:2].any()


@pytest.mark.parametrize("rows", [3, 4, 8])
@pytest.mark.parametrize("rule", Rule)
def test_every_rule_ends_on_a_few_rows(rng, rule, rows):
    assert solve(DECAYS[:rows], two_peaks(rng, 300, 0.01)[:, :rows], rule, 1.02).converged.all()


@pytest.mark.parametrize("rule", Rule)
def test_a_failure_is_reported_and_touches_no_other_row(rng, rule):
    signals = two_peaks(rng, 3, 0.01)
    clean = solve(DECAYS, signals, rule, 1.02)
    signals[1, 5] = np.nan
    spoiled = solve(DECAYS, signals, rule, 1.02)
    assert spoiled.converged.tolist() == [True, False, True]
    np.testing.assert_array_equal(spoiled.x[::2], clean.x[::2])


def test_each_signal_gets_its_own_blend(rng):
    matrices, first, blend = rng.random((5, 12, 7)), rng.integers(4, size=20), rng.choice([0.3, 0.6], (20, 2))
    signals = rng.random((20, 12))
    solver = RegularisedSolver(matrices, np.eye(7))
    expected = [
        nnls(np.tensordot(b, matrices[k : k + 2], 1), s)[0] for k, b, s in zip(first, blend, signals, strict=True)
    ]
    np.testing.assert_allclose(solver.solve(signals, first, blend, Rule.FIXED).x, expected, atol=1e-10)
    with pytest.raises(ValueError, match="must fit"):
        solver.solve(signals, first + 1, blend, Rule.FIXED)


def test_compiled_code_is_cached():
    """A second process loads what this one compiled, although the kernel takes tuples and custom vectors."""
    solve(DECAYS, DECAYS[:, 0])
    program = (
        "import numpy as np; from t2spectra.solvers import regularised as r;"
        "solver = r.RegularisedSolver(np.eye(2)[None], np.eye(2));"
        "solver.solve(np.eye(2), np.zeros(2, int), np.ones((2, 1)), r.Rule.FIXED);"
        "print(len(r._solve_batch.stats.cache_hits))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "1"
