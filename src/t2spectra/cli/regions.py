"""Measure regions of a saved fit, without fitting again.

examples:
  t2spectra regions out --atlas tracts.nii.gz --atlas-names tracts.xml -o out/tracts
  t2spectra regions out --t1w T1.mgz --labels aseg.mgz --label-names FreeSurferColorLUT.txt -o out/aseg
"""

import argparse
import sys
from pathlib import Path

from t2spectra.cli.anatomy import add_anatomy, given_anatomy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", type=Path, metavar="FIT", help="A fit's folder; in BIDS, any output file of the scan.")
    add(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="The folder to write; the fit is left as it is."
    )
    add("--overwrite", action="store_true", help="Replace earlier regions in that folder. Other files stay.")
    add("--no-report", dest="report", action="store_false", help="Skip the report.")
    add_anatomy(parser)


def run(arguments: argparse.Namespace) -> int:
    from t2spectra.cli.progress import progress_bar
    from t2spectra.fitting.verdict import summary
    from t2spectra.workflows.anatomy.again import regions_again

    with progress_bar() as progress:
        result, notes = regions_again(
            arguments.fit,
            arguments.output,
            given_anatomy(arguments),
            overwrite=arguments.overwrite,
            report=arguments.report,
            progress=progress,
        )
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    print(*summary(result), f"Regions are in {arguments.output / 'regions.tsv'}", sep="\n")
    return 0
