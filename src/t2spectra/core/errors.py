"""The error that users are meant to read."""

from importlib.util import find_spec


class InputError(ValueError):
    """A refusal. Its message gives the file or value, what is wrong with it, and the way out."""


def require_extra(extra: str, *modules: str) -> None:
    """Refuse, with the install command, unless the modules of an optional extra are present."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {', '.join(missing)}, from the '{extra}' extra. "
            f"In the t2spectra checkout, run: pip install '.[{extra}]'"
        )
