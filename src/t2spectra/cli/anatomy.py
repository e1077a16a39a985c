"""The options for anatomy and regions, which `fit` and `regions` share."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from t2spectra.workflows.anatomy.request import AnatomyRequest


def add_anatomy(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("anatomy and regions").add_argument
    add("--brain", action="store_true", help="Find the brain, its grey and white matter, and its place in MNI space.")
    for option, action, meaning in (
        ("--t1w", "store", "A T1-weighted image to register; masks, labels and lesions drawn on it follow."),
        ("--labels", "append", "An image of numbered regions, or a probability map, for regions.tsv. Repeat for more."),
        ("--label-names", "append", "The names for each --labels in turn: a TSV, a lookup table or FSL's XML."),
        (
            "--lesions",
            "store",
            "A mask or probability map of lesions: measured as a whole, one by one, and their rims.",
        ),
        ("--atlas", "store", "An image of numbered regions in MNI space. Implies --brain."),
        ("--atlas-names", "store", "The names of the atlas's regions."),
    ):
        add(option, type=Path, action=action, metavar="FILE", help=meaning)
    add(
        "--voxelwise",
        action="store_true",
        help="Take a mask, labels or lesions of the scan's shape voxel for voxel, wherever the header places them.",
    )


def given_anatomy(arguments: argparse.Namespace) -> "AnatomyRequest":
    from t2spectra.workflows.anatomy.request import AnatomyRequest

    given: dict[str, Any] = {field.name: getattr(arguments, field.name, None) for field in fields(AnatomyRequest)}
    given |= {name: tuple(given[name] or ()) for name in ("labels", "label_names")}
    return AnatomyRequest(**given)
