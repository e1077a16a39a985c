"""Fit every multi-echo spin-echo (MESE) scan of a BIDS study, then gather them in tables.

examples:
  t2spectra bids study study/derivatives/t2spectra participant
  t2spectra bids study out participant --participant_label 01 02 --derivatives study/derivatives/masks
  t2spectra bids study out participant --brain --atlas tracts.nii.gz --atlas-names tracts.tsv
  t2spectra bids study out participant --scheduler tcp://HOST:8786
  t2spectra bids study out group

Scans of one scanner and protocol share one calibration, wherever a single fit would make its own. --calibration study
asks for that with any method, and --calibration scan gives each scan its own.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from t2spectra.cli.anatomy import add_anatomy
from t2spectra.cli.options import add_echo_times, add_settings, add_skips, given_settings

if TYPE_CHECKING:
    from t2spectra.workflows.bids.study import Study

_KINDS = {
    "mask": "mask",
    "labels": "label image (dseg)",
    "lesions": "lesion mask",
    "b1": "B1 map (TB1map)",
    "t1w": "T1-weighted image",
}
_ANATOMY = ("brain", "atlas", "atlas_names")
_PASSED_ON = ("derivatives", *_ANATOMY, "echo_times_ms", "echo_spacing_ms", "report", "distribution", "overwrite")
_CONTRADICT = "contradict the calibration of their scanner and protocol, and were fitted with their own"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s BIDS_DIR OUT {participant,group} [--participant_label LABEL...] [options]"
    add = parser.add_argument_group("study").add_argument
    add("bids_dir", type=Path, metavar="BIDS_DIR", help="The top folder of the raw dataset.")
    add("output", type=Path, metavar="OUT", help="The derivative dataset to write, or to bring up to date.")
    add("level", choices=("participant", "group"), help="Fit the scans, or gather the fitted ones.")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--participant_label", "--participant-label", metavar="LABEL", help="Only these participants.", **several)
    add("--session_label", "--session-label", metavar="LABEL", help="Only these sessions.", **several)
    add("--derivatives", type=Path, metavar="DIR", help="Datasets with masks, labels, lesions and B1 maps.", **several)
    for kind, title in _KINDS.items():
        meaning = f"What the {title} must have in its name (desc-x), or none.{' Repeat for more.' * (kind == 'labels')}"
        add(f"--{kind}-filter", action="append" if kind == "labels" else "store", metavar="ENTITIES", help=meaning)

    add_anatomy(parser, _ANATOMY)
    times = parser.add_argument_group("for sidecars with wrong or no times")
    add_echo_times(times.add_mutually_exclusive_group().add_argument)

    add = parser.add_argument_group("run").add_argument
    add("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster: its scheduler's address, or its scheduler file.")
    add("--n_cpus", dest="threads", type=int, default=argparse.SUPPRESS, metavar="N", help="The same as --threads.")
    add("--overwrite", action="store_true", help="Also fit the scans that are up to date.")
    add("--skip_bids_validator", "--skip-bids-validator", action="store_true", help="Accepted; no validator is run.")
    add("-v", "--version", action="version")
    add_skips(add)
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = given_settings(arguments)

    from t2spectra.workflows.bids.study import Study

    study = Study(arguments.bids_dir, arguments.participant_label, arguments.session_label)
    if study.without_scans:
        print(f"Note: no MESE scan in {', '.join(study.without_scans)}.", file=sys.stderr)
    return _group(study, arguments) if arguments.level == "group" else _participant(study, arguments, settings)


def _participant(study: "Study", arguments: argparse.Namespace, settings: dict[str, Any]) -> int:
    from t2spectra.workflows.bids.participant import fit_study
    from t2spectra.workflows.bids.request import make_request

    given = vars(arguments)
    filters = {kind: given[f"{kind}_filter"] for kind in _KINDS if given[f"{kind}_filter"]}
    for number, text in enumerate(filters.pop("labels", ()), 1):
        filters[f"labels{number}" if number > 1 else "labels"] = text
    request = make_request(arguments.output, filters=filters, **{key: given[key] for key in _PASSED_ON}, **settings)
    if arguments.scheduler:
        print(f"Sending {len(study)} scan(s) to the cluster; they start once it has a worker.", flush=True)
    counts: Counter[str] = Counter()
    failures, contradicting = {}, []
    for name, outcome in fit_study(study, request, arguments.scheduler):
        counts[outcome.status] += 1
        verdict = f" (verdict {outcome.verdict})" if outcome.verdict else ""
        print(f"[{counts.total()}/{len(study)}] {name}: {outcome.status}{verdict}", flush=True)
        if outcome.status == "failed":
            failures[name] = outcome.messages[0]
            continue
        if outcome.contradicts:
            contradicting.append(name)
        for note in outcome.messages:
            print(f"Note on {name}: {note}", file=sys.stderr)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    print(f"Scans: {tally}. Results are in {arguments.output}", flush=True)
    _name_contradicting(contradicting)
    _list(failures, "failed")
    return int(bool(failures))


def _group(study: "Study", arguments: argparse.Namespace) -> int:
    from t2spectra.workflows.bids.group import gather_study

    gathered = gather_study(study, arguments.output, arguments.derivatives)
    unfinished = {row["scan"]: row["error"] for row in gathered.rows if row["status"] != "finished"}
    print(f"Gathered {len(study) - len(unfinished)} of {len(study)} scan(s):", *gathered.files, sep="\n  ", flush=True)
    if gathered.differing:
        print(f"Note: the scans were not all fitted alike, in: {', '.join(gathered.differing)}.", file=sys.stderr)
    if gathered.unchecked:
        print(
            f"Note: the mask, labels or B1 map of {gathered.unchecked} scan(s) were not found, so a change in them "
            "would not show. Give --derivatives as at the participant level.",
            file=sys.stderr,
        )
    _name_contradicting([row["scan"] for row in gathered.rows if row.get("contradicts_calibration") == "yes"])
    _list(gathered.uncompared, "have no changes")
    _list(unfinished, "have no figures")
    return 0


def _name_contradicting(names: list[str]) -> None:
    if names:
        print(f"Note: {len(names)} scan(s) {_CONTRADICT}: {', '.join(sorted(names))}.", file=sys.stderr)


def _list(reasons: dict[str, str], verb: str) -> None:
    if reasons:
        lines = (f"{name}: {reason}" for name, reason in sorted(reasons.items()))
        print(f"t2spectra: {len(reasons)} scan(s) {verb}:", *lines, sep="\n  ", file=sys.stderr)
