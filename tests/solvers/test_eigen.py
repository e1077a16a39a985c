import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from t2spectra.solvers.eigen import eigenpairs


@given(st.integers(0, 40), st.integers(1, 12), st.integers(0, 30), st.floats(-8, 8), st.integers(0, 99))
def test_the_pairs_are_lapacks_for_any_rank_and_scale(count, size, samples, exponent, seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((count, samples, size)) * 10 ** rng.uniform(-2, 0, (count, 1, size))
    matrices = rows.swapaxes(1, 2) @ rows
    values, vectors = eigenpairs(np.float32(matrices * 10**exponent))
    values = values / 10**exponent
    np.testing.assert_allclose(np.sort(values), np.linalg.eigvalsh(matrices), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(vectors.swapaxes(1, 2) @ (values[..., None] * vectors), matrices, atol=1e-3)
