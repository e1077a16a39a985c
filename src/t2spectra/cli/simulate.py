"""Simulate decays, a brain scan or a BIDS study, with the truth.

examples:
  t2spectra simulate decays -o set                       the paper's tissues, 20 echoes 12 ms apart
  t2spectra simulate decays --echo-spacing 5-15 --snr 20,80,400 -o set
  t2spectra simulate decays --recipe prostate -o set
  t2spectra simulate brain --echoes 32 --echo-spacing 10 --snr 40 -o phantom
  t2spectra simulate brain --segmentation aseg.mgz --csf 4,43 --grey 3,42 --white 2,41 -o phantom
  t2spectra simulate study --participants 6 -o study       whole heads, at two visits each

Then: t2spectra evaluate set default nnls
"""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from t2spectra.core.errors import InputError

if TYPE_CHECKING:
    from t2spectra.io.results.sets import SimulatedSet

_TISSUES = ("csf", "grey", "white")
_OF_KIND = {
    "decays": ("count", "tissue", "recipe", "flip_angle"),
    "brain": ("segmentation", *_TISSUES, "slices", "lesions", "recipe", "flip_angle"),
    "study": ("participants", "voxel_size", "myelin_loss", "lesions"),
}
_RECIPE = "miml-12ms"
_DECAYS, _BRAIN_SNR = 20_000, 80.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kind", choices=tuple(_OF_KIND), help="independent decays, an image, or a BIDS dataset")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder to write")
    add("--overwrite", action="store_true", help="replace an earlier set there")
    add(
        "--recipe",
        help=f"a training recipe, for the tissue, T2 grid, cutoff and what is not given; {_RECIPE} by default",
    )
    add("--echoes", type=int, metavar="COUNT")
    add("--echo-spacing", type=span, metavar="MS[-MS]")
    add("--flip-angle", type=span, metavar="DEG[-DEG]", help="for a brain, one is drawn; without it, the angle varies")
    add(
        "--snr",
        type=snr,
        metavar="SNR[,SNR...|-SNR]",
        help=f"of the first echo; for a brain, {_BRAIN_SNR:g} by default, and for a study 200",
    )
    add("--lesions", type=int, metavar="COUNT", help="spots that lack myelin, in a brain or in each patient of a study")
    add("--seed", type=int, default=0)

    add = parser.add_argument_group("decays only").add_argument
    add("--count", type=int, help=f"at each SNR level; {_DECAYS:,} by default")
    add("--tissue", metavar="NAME_OR_FILE", help="paper, broad, or a TOML file of pools and mixes")

    add = parser.add_argument_group("brain only").add_argument
    add("--segmentation", type=Path, metavar="FILE", help="your own, instead of the shipped anatomy")
    for number, name in enumerate(_TISSUES, 1):
        add(f"--{name}", type=numbers, metavar="N,N-N", help=f"its labels in the segmentation; {number} by default")
    add("--slices", type=numbers, metavar="N[-N]", help="from 0; by default one of the anatomy, or all of your own")

    add = parser.add_argument_group("study only").add_argument
    add("--participants", type=int, metavar="COUNT", help="every second one is a patient; 4 by default")
    add("--voxel-size", type=float, metavar="MM", help="4 by default")
    add("--myelin-loss", type=float, metavar="SHARE", help="of patients' myelin water between visits; 0.1 by default")


def span(text: str) -> tuple[float, float]:
    low, _, high = text.partition("-")
    return float(low), float(high or low)


def snr(text: str) -> tuple[float, float] | list[float]:
    """A range, or a list of levels."""
    return span(text) if "-" in text else [float(level) for level in re.split(r"[,;\s]+", text.strip())]


def numbers(text: str) -> list[range]:
    ends = [part.partition("-")[::2] for part in re.split(r"[,;\s]+", text.strip())]
    spans = [range(int(first), int(last or first) + 1) for first, last in ends]
    if not all(spans):
        raise ValueError(text)
    return spans


def run(arguments: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    for name in given.keys() - _OF_KIND[arguments.kind]:
        if kinds := [f"`simulate {kind}`" for kind, names in _OF_KIND.items() if name in names]:
            raise InputError(f"--{name.replace('_', '-')} applies to {' and '.join(kinds)} alone. Drop it.")
    if arguments.kind == "study":
        return _study(arguments, given)
    labels = {name: given[name] for name in _TISSUES if name in given}
    if labels and not arguments.segmentation:
        raise InputError(f"--{min(labels)} names labels, but there is no segmentation. Add --segmentation FILE.")
    if len(given.get("slices", ())) > 1:
        raise InputError("--slices takes neighbouring slices. Give one, or a range such as 90-100.")
    if given.get("lesions", 0) < 0:
        raise InputError(f"--lesions is {arguments.lesions}. Give 0 or more.")

    from t2spectra.io.results.sets import set_folder, write_set

    inputs = [arguments.segmentation, arguments.recipe, arguments.tissue]
    with set_folder(arguments.output, arguments.overwrite, arguments.kind == "brain", inputs) as destination:
        simulated = _simulate(arguments, given, labels)
        echoes = write_set(simulated, destination)
    print(
        f"Wrote {len(simulated.pools):,} decays of {simulated.signal.shape[-1]} echoes to {echoes}, with their truth."
    )
    return 0


def _study(arguments: argparse.Namespace, given: dict[str, Any]) -> int:
    from t2spectra.cli.progress import progress_bar
    from t2spectra.workflows.simulate_study import StudyDesign, simulate_study

    for name in {"echo_spacing", "snr"} & given.keys():
        if len(set(given[name])) > 1:
            raise InputError(f"A study has one protocol. Give one value for --{name.replace('_', '-')}.")
        given[name] = given[name][0]
    units = {"voxel_size": "voxel_size_mm", "echo_spacing": "echo_spacing_ms"}
    names = (*_OF_KIND["study"], "echoes", "echo_spacing", "snr", "seed")
    design = StudyDesign(**{units.get(name, name): given[name] for name in names if name in given})
    with progress_bar() as progress:
        simulate_study(arguments.output, design, arguments.overwrite, progress)
    print(f"Wrote two visits of {design.participants} participant(s) to {arguments.output}, with their truth.")
    return 0


def _simulate(arguments: argparse.Namespace, given: dict[str, Any], labels: dict[str, Any]) -> "SimulatedSet":
    from t2spectra.io.nifti.segmentation import read_segmentation
    from t2spectra.simulation.phantom import VENTRICLE_SLICE
    from t2spectra.workflows.simulate import design_from, simulate_brain, simulate_decays

    noise = given.get("snr", [_BRAIN_SNR] if arguments.kind == "brain" else [])
    design = design_from(
        given.get("recipe", _RECIPE),
        tissue=arguments.tissue,
        seed=arguments.seed,
        echoes=(arguments.echoes,) * 2 if "echoes" in given else None,
        spacing_ms=arguments.echo_spacing,
        flip_angle_deg=arguments.flip_angle,
        **{"snr_levels" if isinstance(noise, list) else "snr": noise},
    )
    if arguments.kind == "decays":
        return simulate_decays(design, given.get("count", _DECAYS))
    own = arguments.segmentation and read_segmentation(arguments.segmentation, labels)
    (slices,) = given.get("slices", [None if own else range(VENTRICLE_SLICE, VENTRICLE_SLICE + 1)])
    return simulate_brain(design, own, slices, one_angle="flip_angle" in given, lesions=given.get("lesions", 0))
