"""The smallest and the largest input that is read."""

import math
from collections.abc import Sequence

from t2spectra.core.errors import InputError

FEWEST_ECHOES = 3
MAX_VALUES = 2**32  # over thirty whole brains of 240 x 240 x 48 x 48
MAX_TEXT_BYTES = 2**28  # about a million decays
MAX_CELLS = 2**26


def check_size(shape: Sequence[int], name: object) -> None:
    """Refuse an array by the shape that its header claims, before memory is taken for it."""
    shown = " x ".join(map(str, shape))
    if any(length < 1 for length in shape):
        raise InputError(f"{name} claims a shape of {shown}, which holds nothing. Export it again.")
    if math.prod(map(int, shape)) > MAX_VALUES:
        raise InputError(
            f"{name} claims a size of {shown}, past the limit of {MAX_VALUES:,} values. "
            "If its header is damaged, export it again; otherwise split it into slabs."
        )
