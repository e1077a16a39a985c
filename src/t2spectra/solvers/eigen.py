"""Eigenvectors of very many small matrices, by Hestenes's rotations. LAPACK, one at a time, takes far longer."""

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import add_scaled, scratch, store, vectors_of

TOGETHER = 16  # matrices, one in each lane of a vector
SWEEPS = 8  # for 12 x 12, with eigenvalues up to a million times apart
_zeros, _load = vectors_of(np.float32, TOGETHER)


def eigenpairs(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, in no order, and eigenvectors, as rows, of positive semi-definite `matrices` (count, n, n)."""
    count, size, _ = matrices.shape
    scale = np.einsum("cii->c", matrices)[:, None, None] + np.float32(1e-30)
    rows = np.zeros((count + -count % TOGETHER, size, size), np.float32)
    np.divide(matrices, scale, out=rows[:count])
    grouped = np.moveaxis(rows.reshape(-1, TOGETHER, size, size), 1, 3).copy()
    _make_orthogonal(grouped)
    # Rotations keep a symmetric matrix's singular values, so each row ends as an eigenvector times its eigenvalue.
    rows = np.moveaxis(grouped, 3, 1).reshape(rows.shape)[:count]
    lengths = np.sqrt(np.einsum("cij,cij->ci", rows, rows))
    return lengths * scale[:, 0], rows / (lengths[..., None] + np.float32(1e-30))


@kernel
def _make_orthogonal(groups: np.ndarray) -> None:
    """Rotate pairs of rows in `groups` (groups, rows, columns, lanes) until each matrix's rows are orthogonal."""
    size = groups.shape[1]
    gap, overlap = scratch(TOGETHER, np.float32), scratch(TOGETHER, np.float32)
    cosine, sine = scratch(TOGETHER, np.float32), scratch(TOGETHER, np.float32)
    one, two = np.float32(1), np.float32(2)
    for group in range(len(groups)):
        for _ in range(SWEEPS):
            for p in range(size):
                for q in range(p + 1, size):
                    pp = qq = pq = _zeros()
                    for k in range(size):
                        a, b = _load(groups, (group, p, k, 0)), _load(groups, (group, q, k, 0))
                        pp, qq, pq = add_scaled(pp, a, a), add_scaled(qq, b, b), add_scaled(pq, a, b)
                    store(gap, 0, add_scaled(qq, -1, pp))
                    store(overlap, 0, pq)
                    for n in range(len(gap)):
                        ratio = gap[n] / (two * overlap[n] + np.float32(1e-30))
                        tangent = np.copysign(one, ratio) / (abs(ratio) + np.sqrt(one + ratio * ratio))
                        cosine[n] = one / np.sqrt(one + tangent * tangent)
                        sine[n] = tangent * cosine[n]
                    c, s = _load(cosine, 0), _load(sine, 0)
                    minus_s = add_scaled(_zeros(), -1, s)
                    for k in range(size):
                        a, b = _load(groups, (group, p, k, 0)), _load(groups, (group, q, k, 0))
                        store(groups, (group, p, k, 0), add_scaled(add_scaled(_zeros(), c, a), minus_s, b))
                        store(groups, (group, q, k, 0), add_scaled(add_scaled(_zeros(), c, b), s, a))
