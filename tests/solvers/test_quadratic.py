import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from t2spectra.solvers.quadratic import nonnegative_amounts


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 60), st.sampled_from([0.0, 1.0]))
def test_no_amounts_fit_better(seed, count, values, ridge):
    rng = np.random.default_rng(seed)
    atoms, signals = rng.normal(0.5, 1, (3, count, values)), rng.normal(1, 1, (3, values))
    for own, signal, amounts in zip(atoms, signals, nonnegative_amounts(atoms, signals, ridge), strict=True):
        matrix, aim = np.r_[own.T, ridge**0.5 * np.eye(count)], np.r_[signal, np.zeros(count)]
        assert (amounts >= 0).all()
        assert np.linalg.norm(matrix @ amounts - aim) <= nnls(matrix, aim, maxiter=10_000)[1] + 1e-5
