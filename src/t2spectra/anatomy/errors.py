"""The refusal that a caller may have a further way out of."""

from t2spectra.core.errors import InputError


class Misaligned(InputError):
    """Two images of one person could not be aligned."""
