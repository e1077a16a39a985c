"""The options that say how to read a scan."""

import argparse
from collections.abc import Callable
from typing import Any

from t2spectra.cli.options import add_echo_times, flag

_OF_SOME_FORMATS = {
    "series": ("NUMBER_OR_NAME", "Which scan to fit, where a folder holds several."),
    "variable": ("NAME", "Which array holds the echoes, in a MATLAB or .npz file."),
    "sheet": ("NAME", "Which sheet of a workbook holds the table."),
    "columns": ("A,B,C:D", "A table's columns of signal, by heading or counted from 1; C:D is a range."),
    "imaginary_columns": ("A,B,C:D", "The imaginary part of each of those. The decays are then phased."),
    "time_column": ("NAME", "A table's column of echo times. Each decay is then a column."),
    "time_unit": ("s|ms|us", "The unit of a table's echo times."),
}
_READING = ("echo_times_ms", "echo_spacing_ms", "first_echo_ms", *_OF_SOME_FORMATS)


def add_reading(add: Callable[..., object]) -> None:
    add_echo_times(add)
    add(
        "--first-echo-time",
        dest="first_echo_ms",
        type=float,
        metavar="MS",
        help="Time of the first echo, where it is unlike --echo-spacing.",
    )
    for name, (metavar, meaning) in _OF_SOME_FORMATS.items():
        add(flag(name), metavar=metavar, help=meaning)


def given_reading(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `load`."""
    return {name: getattr(arguments, name) for name in _READING}
