"""Run the experiments of the P2T2 paper, and set its numbers beside ours.

examples:
  t2spectra reproduce --quick -o paper
  t2spectra reproduce -o paper
  t2spectra reproduce -o paper --scan echoes.nii.gz --echo-spacing 10 --mask mask.nii.gz
  t2spectra reproduce -o paper --retrain paper --device cuda     with the published schedule

After an interruption, the same command goes on where it was.
"""

import argparse
from pathlib import Path

from t2spectra.core.errors import InputError

EXPERIMENTS = ("architectures", "snr", "varying", "unseen", "phantoms")
_SCAN_OPTIONS = ("echo_spacing", "echo_times", "series", "variable", "mask", "labels")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a new folder, or that of an earlier run")
    add("--quick", action="store_true", help="small sets and short training: minutes")
    add(
        "--only",
        nargs="*",
        choices=EXPERIMENTS,
        default=EXPERIMENTS,
        metavar="NAME",
        help=f"some of: {', '.join(EXPERIMENTS)}; or none, for --scan alone. 'unseen' needs the train extra",
    )
    add("--retrain", metavar="RECIPE", help="train all the paper's models with this recipe's data and schedule")
    add("--trainings", type=int, default=1, metavar="N", help="train P2T2-FC and fixed MIML from N seeds in all")
    add("--seed", type=int, default=0, help="of the test sets")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="for training")
    add("--threads", type=int, help="all cores if not given")

    add = parser.add_argument_group("a real scan, of 20 echoes or more, 5 to 15 ms apart").add_argument
    add("--scan", nargs="+", type=Path, metavar="INPUT", help="anything that `t2spectra fit` reads")
    add("--echo-spacing", type=float, metavar="MS")
    add("--echo-times", metavar="MS,MS,...")
    add("--series", metavar="NUMBER_OR_NAME")
    add("--variable", metavar="NAME")
    add("--mask", type=Path, metavar="FILE")
    add("--labels", type=Path, metavar="FILE", help="the six largest regions get spectra; by default, six squares")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.scan:
        if stray := [name for name in _SCAN_OPTIONS if getattr(arguments, name) is not None]:
            raise InputError(f"--{stray[0].replace('_', '-')} describes a real scan. Add --scan INPUT.")
        if not arguments.only:
            raise InputError(f"--only names no experiment. Give --scan, or some of: {', '.join(EXPERIMENTS)}.")
    if arguments.seed < 0:
        raise InputError(f"--seed is {arguments.seed}. Give 0 or more.")
    if arguments.trainings < 1:
        raise InputError(f"--trainings is {arguments.trainings}. Give 1 or more.")

    from t2spectra.cli.progress import progress_bar
    from t2spectra.core.settings import Settings
    from t2spectra.estimators.card import load_recipe
    from t2spectra.io.load import load
    from t2spectra.paper.experiments import reproduce
    from t2spectra.paper.images import RealScan
    from t2spectra.paper.page import PAGE
    from t2spectra.paper.reproduction import FULL, QUICK, Reproduction
    from t2spectra.workflows.fit_files import load_maps

    real = None
    if arguments.scan:
        times = {"echo_spacing_ms": arguments.echo_spacing, "echo_times_ms": arguments.echo_times}
        scan = load(arguments.scan, series=arguments.series, variable=arguments.variable, **times)
        scan, maps = load_maps(scan, {"mask": arguments.mask, "labels": arguments.labels})
        real = RealScan.of(scan, maps.get("mask"), maps.get("labels"))
    sizes, threads = QUICK if arguments.quick else FULL, Settings(threads=arguments.threads).threads
    retrain = load_recipe(arguments.retrain) if arguments.retrain else None
    with progress_bar(log_lines=True) as progress:
        this = Reproduction(
            arguments.output, sizes, arguments.seed, retrain, arguments.device, threads, progress, arguments.trainings
        )
        sections = reproduce(this, arguments.only, real)
    for claim in (claim for section in sections for claim in section.claims):
        print(f"{'Reproduced' if claim.holds else 'NOT reproduced'}: {claim.paper}\n    {claim.ours}")
    print(f"Results are in {arguments.output}; start with {arguments.output / PAGE}")
    return 0
