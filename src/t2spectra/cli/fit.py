"""Fit a multi-echo scan, and write its maps and report.

examples:
  t2spectra fit echoes.nii.gz --echo-spacing 10 --mask mask.nii.gz -o out
  t2spectra fit dicom_folder -o out
  t2spectra fit dicom_folder --brain --t1w t1.nii.gz --lesions lesions.nii.gz --atlas tracts.nii.gz -o out
  t2spectra fit scan_e*.nii.gz --t1w T1.mgz --labels aseg.mgz --label-names FreeSurferColorLUT.txt -o out
  t2spectra fit echoes.mat --first-echo-time 15 --echo-spacing 5 --method nnls -o out
  t2spectra fit decays.csv --echo-times times.txt -o out
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from t2spectra.cli.anatomy import add_anatomy, given_anatomy
from t2spectra.cli.options import add_settings, add_skips, given_settings
from t2spectra.cli.reading import add_reading, given_reading

_FILES = ("b1", "overwrite", "report", "distribution")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... -o OUT [--echo-spacing MS | --echo-times MS,MS,...] [--mask FILE] [options]"
    add = parser.add_argument_group("input").add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="A 4-D NIfTI, a file per echo, a folder of those, of DICOM or of Bruker, or a PAR, MATLAB or NumPy file, "
        "a table or a workbook.",
    )
    add_reading(add)
    add("--b1", type=Path, metavar="FILE", help="A B1 map that sets the refocusing angle; state its --b1-unit.")
    add(
        "--mask",
        type=Path,
        metavar="FILE",
        help="Fit only where this is above zero. Without it, background is skipped.",
    )
    add_anatomy(parser)

    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="The folder to write.")
    add("--overwrite", action="store_true", help="Replace an earlier fit in that folder. Other files stay.")
    add_skips(add)
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = given_settings(arguments)
    _import_nibabel_alone()

    from t2spectra.cli.progress import progress_bar
    from t2spectra.fitting.verdict import summary
    from t2spectra.workflows.fit_files import fit_files
    from t2spectra.workflows.save import REPORT

    given = vars(arguments)
    with progress_bar() as progress:
        result = fit_files(
            arguments.inputs,
            arguments.output,
            reading=given_reading(arguments),
            anatomy=given_anatomy(arguments),
            progress=progress,
            **{name: given[name] for name in _FILES},
            **settings,
        )
    for warning in result.warnings:
        print(f"Note: {warning}", file=sys.stderr)
    print(*summary(result), sep="\n")
    print(
        f"Results are in {arguments.output}" + (f"; start with {arguments.output / REPORT}" if arguments.report else "")
    )
    return 0


def _import_nibabel_alone() -> None:
    """nibabel would import pydicom, which takes 0.2 s, for a header extension that no fit reads."""
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
