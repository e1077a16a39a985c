"""Find one calibration for a scanner and sequence, from several scans or from a phantom.

examples:
  t2spectra calibrate scan1.nii.gz scan2.nii.gz scan3.nii.gz --echo-spacing 10 -o scanner.json
  t2spectra calibrate phantom_dicom_folder -o scanner.json
  t2spectra fit echoes.nii.gz --echo-spacing 10 --calibration scanner.json -o out
"""

import argparse
from pathlib import Path

from t2spectra.cli.options import add_settings, given_settings
from t2spectra.cli.reading import add_reading, given_reading
from t2spectra.core.settings import CALIBRATION_OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... -o FILE [options]"
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="A file or folder for each scan, as for `fit`.")
    add("--masks", nargs="+", type=Path, metavar="FILE", help="A mask for each scan, in the same order.")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="The JSON file to write.")
    add("--overwrite", action="store_true", help="Replace an earlier calibration of that name.")
    add_reading(parser.add_argument_group("reading").add_argument)
    add_settings(parser, CALIBRATION_OPTIONS)


def run(arguments: argparse.Namespace) -> int:
    settings = given_settings(arguments)
    from t2spectra.cli.progress import progress_bar
    from t2spectra.workflows.calibrate_files import calibrate_files

    with progress_bar() as progress:
        found = calibrate_files(
            arguments.inputs,
            arguments.output,
            masks=arguments.masks,
            reading=given_reading(arguments),
            overwrite=arguments.overwrite,
            progress=progress,
            **settings,
        )
    print(f"Found {found}.\nThat leaves a mean MWF open by {found.mwf_margin:.3f} either way.")
    print(f"To apply it, give --calibration {arguments.output}")
    return 0
