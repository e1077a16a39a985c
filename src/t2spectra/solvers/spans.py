"""What ridge regression on a matrix can explain of a signal."""

import numpy as np


def ridge_spans(vectors: np.ndarray, values: np.ndarray, ridge: float) -> np.ndarray:
    """From the left singular vectors and the singular values of a stack of matrices.

    The regression's cost is the squared norm of a signal less that of `signal @ span`.
    """
    return vectors * (values / np.hypot(values, ridge))[:, None]
