"""The options for anatomy and regions, which `fit`, `regions` and `bids` share."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from t2spectra.cli.options import flag

if TYPE_CHECKING:
    from t2spectra.workflows.anatomy.request import AnatomyRequest

_MEANINGS = {
    "brain": "Find the brain, its grey and white matter, and its place in MNI space.",
    "t1w": "A T1-weighted image to register; masks, labels and lesions drawn on it follow.",
    "labels": "An image of numbered regions, or a probability map, for regions.tsv. Repeat for more.",
    "label_names": "The names for each --labels in turn: a TSV, a lookup table or FSL's XML.",
    "lesions": "A mask or probability map of lesions: measured as a whole, one by one, and their rims.",
    "atlas": "An image of numbered regions in MNI space. Implies --brain.",
    "atlas_names": "The names of the atlas's regions.",
    "voxelwise": "Take a mask, labels or lesions of the scan's shape voxel for voxel, wherever the header places them.",
}
_SWITCHES, _REPEATED = ("brain", "voxelwise"), ("labels", "label_names")


def add_anatomy(parser: argparse.ArgumentParser, names: Iterable[str] = _MEANINGS) -> None:
    add = parser.add_argument_group("anatomy and regions").add_argument
    for name in names:
        if name in _SWITCHES:
            add(flag(name), action="store_true", help=_MEANINGS[name])
        else:
            action = "append" if name in _REPEATED else "store"
            add(flag(name), type=Path, action=action, metavar="FILE", help=_MEANINGS[name])


def given_anatomy(arguments: argparse.Namespace) -> "AnatomyRequest":
    from t2spectra.workflows.anatomy.request import AnatomyRequest

    given: dict[str, Any] = {name: getattr(arguments, name, None) for name in (*_MEANINGS, "mask")}
    given |= {name: tuple(given[name] or ()) for name in _REPEATED}
    return AnatomyRequest(**given)
