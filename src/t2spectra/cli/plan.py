"""Plan a study: what a protocol can show, and in how many people.

examples:
  t2spectra plan 20x10                                   can 20 echoes, 10 ms apart, show a 10% loss of myelin?
  t2spectra plan 20x10 32x10 48x8 --snr 60 150 -o plan   compare, and save a table and a figure
  t2spectra plan 32x10,3d,snr=150 32x10,2d,snr=80 --effect -5 --region-voxels 30
  t2spectra plan 17x9 --dimensions 2d --tissue muscle --measure fat_fraction --effect 20
"""

import argparse
import textwrap
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any

from t2spectra.cli.options import add_settings, flag, given_settings
from t2spectra.cli.tables import print_table
from t2spectra.core.question import FIT_OPTIONS, Candidate, Question


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PROTOCOL... [options]"
    add = parser.add_argument
    add("protocols", nargs="+", metavar="PROTOCOL", help="Echoes and their spacing in ms: 32x10, or 32x10,2d,snr=80.")
    add("--snr", nargs="+", type=float, default=[100.0], help="The first echo over the noise. Default: 100.")
    add("--dimensions", nargs="+", type=str.lower, choices=("3d", "2d"), default=["3d"], help="Default: 3d.")
    add("--like", type=Path, metavar="FILE", help="Simulate the scanner of this calibration.json.")
    add("-o", "--output", type=Path, metavar="FOLDER", help="Also save the table and a figure there.")
    add("--overwrite", action="store_true", help="Replace an earlier plan in that folder.")
    add = parser.add_argument_group("the study").add_argument
    for field in fields(Question):
        add(
            flag(field.name.removesuffix("_percent")),
            dest=field.name,
            type=field.metadata["kind"],
            default=field.default,
            metavar=field.name.rpartition("_")[2].upper(),
            help=field.metadata["meaning"] + ("" if field.default is None else " Default: %(default)g."),
        )
    add_settings(parser, FIT_OPTIONS)


def run(arguments: argparse.Namespace) -> int:
    asked = {field.name: getattr(arguments, field.name) for field in fields(Question)} | given_settings(arguments)
    candidates = [
        Candidate.written(text, snr, dimensions)
        for text, dimensions, snr in product(arguments.protocols, arguments.dimensions, arguments.snr)
    ]
    from t2spectra.cli.progress import progress_bar
    from t2spectra.workflows.planning.study import PICTURE, TABLE, plan_study

    folder = arguments.output
    with progress_bar() as progress:
        forecast = plan_study(
            candidates, like=arguments.like, output=folder, overwrite=arguments.overwrite, progress=progress, **asked
        )
    print(*map(_wrapped, str(forecast).split("\n")), "", sep="\n")
    columns = [_cells(prospect.row()) for prospect in forecast.prospects]
    print_table([[title, *(column[title] for column in columns)] for title in columns[0]])
    print(f"\n{_wrapped(forecast.assumptions)}")
    if folder:
        print(f"Saved {folder / TABLE} and {folder / PICTURE}")
    return 0


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 110)


def _cells(row: dict[str, Any]) -> dict[str, str]:
    from t2spectra.workflows.planning.forecast import ENDS, people_text
    from t2spectra.workflows.planning.power import DESIGNS

    def ranged(name: str, shown: Any) -> str:
        return "{} ({} to {})".format(*(shown(row[name + end]) for end in ENDS))

    def percent(value: float) -> str:
        return f"{value:.1f}%" if value < 1000 else "over 1000%"

    digits, unit = (2, " (ms)") if row["measure"].endswith("_ms") else (4, "")
    figures = {
        f"{part.capitalize()}: {kind}{unit}": f"{row[f'{part}_{name}']:.{digits}f}"
        for part in ("voxel", "region")
        for name, kind in (("error", "RMS error"), ("scatter", "scatter between visits"))
    }
    return {
        "Echoes": f"{row['echoes']} x {row['spacing_ms']:g} ms",
        "Scan": f"{row['dimensions'][0]}-D, SNR {row['snr']:g}",
        f"Bias, and its SD over scanners{unit}": f"{row['bias']:+.{digits}f}, {row['bias_sd']:.{digits}f}",
        **figures,
        "Share of the change that is kept": f"{row['slope']:.0%}",
        "Smallest change in one person": ranged("smallest_change_percent", percent),
        "  on the worst scanner": percent(row["smallest_change_percent_worst"]),
        **{f"{design.words}: size": ranged(f"people_{design.name}", people_text) for design in DESIGNS},
    }
