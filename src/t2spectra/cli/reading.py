"""The options that say how to read a scan."""

import argparse
from collections.abc import Callable
from typing import Any

from t2spectra.cli.options import add_echo_times

_READING = ("echo_times_ms", "echo_spacing_ms", "first_echo_ms", "series", "variable")


def add_reading(add: Callable[..., object]) -> None:
    add_echo_times(add)
    add(
        "--first-echo-time",
        dest="first_echo_ms",
        type=float,
        metavar="MS",
        help="Time of the first echo, where it is unlike --echo-spacing.",
    )
    add("--series", metavar="NUMBER_OR_NAME", help="Which scan to fit, where a folder holds several.")
    add("--variable", metavar="NAME", help="Which array holds the echoes, in a MATLAB or .npz file.")


def given_reading(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `load`."""
    return {name: getattr(arguments, name) for name in _READING}
