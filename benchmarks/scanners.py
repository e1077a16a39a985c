"""Accuracy across imperfect scanners, and whether the intervals and the verdict tell the truth about it.

Each scanner is drawn by `simulation/scanners.py`, and scans a slice of its own from `simulation/scanned.py`.
"""

import argparse
from dataclasses import dataclass

import numpy as np

import t2spectra
from t2spectra.core.protocol import Protocol
from t2spectra.simulation.phantom import GREY, WHITE
from t2spectra.simulation.scanned import draw_brain
from t2spectra.simulation.scanners import draw_hardware

PROTOCOLS = ((32, 10.0), (48, 8.0), (20, 12.0), (32, 11.0), (56, 7.0), (24, 10.0), (16, 10.0))
METHODS = {
    "Network": {},
    "Network, no calibration": {"calibration": "none"},
    "NNLS": {"method": "nnls"},
    "NNLS, no calibration": {"method": "nnls", "calibration": "none"},
    "NNLS, calibrated, with neighbours": {"method": "nnls", "calibration": "scan", "spatial": True},
}
SLACK = 0.001


@dataclass
class Visit:
    errors: np.ndarray  # of the mean MWF of white and of grey matter
    margins: np.ndarray  # half the widths of those means' intervals
    coverage: float
    width: float
    verdict: str


def visit(seed: int, index: int, two_d: bool, options: dict) -> Visit:
    rng = np.random.default_rng([seed, index, two_d])
    hardware, brain, protocol = draw_hardware(rng, two_d), draw_brain(rng), Protocol.regular(*PROTOCOLS[index % 7])
    signal = brain.scan(protocol, hardware, np.exp(rng.uniform(np.log(60), np.log(300))), rng)
    mask, profile = brain.labels > 0, "2d" if two_d else "hard"
    result = t2spectra.fit(signal, protocol.echo_times_ms, mask, slice_profile=profile, **options)
    rows = {row["label"]: row for row in t2spectra.summarise_regions(result, brain.labels).table()}
    errors = [rows[label]["mwf_mean"] - brain.mwf[brain.labels[mask] == label].mean() for label in (WHITE, GREY)]
    margins = [rows[label]["mwf_region_high"] - rows[label]["mwf_mean"] for label in (WHITE, GREY)]
    low, high = (result.voxels.get(f"mwf_{end}", np.full(mask.sum(), np.nan)) for end in ("low", "high"))
    holds = np.where(np.isnan(low), np.nan, (low - SLACK <= brain.mwf) & (high + SLACK >= brain.mwf))
    return Visit(np.array(errors), np.array(margins), holds.mean(), np.mean(high - low), result.verdict)


def describe(name: str, visits: list[Visit]) -> str:
    errors, margins = (np.abs([getattr(one, part) for one in visits]) for part in ("errors", "margins"))
    good, worst = np.array([one.verdict == "good" for one in visits]), errors.max(1)
    coverage = np.array([one.coverage for one in visits])
    cells = [
        *(f"{error:.3f}" for error in np.sqrt(np.square(errors).mean(0))),
        f"{coverage.mean():.0%} ({np.percentile(coverage, 10):.0%})",
        f"{np.mean([one.width for one in visits]):.3f}",
        f"{np.mean(errors <= margins):.0%}",
        f"{2 * margins[:, 0].mean():.3f}",
        f"{np.percentile(errors / margins, 90):.2f}",
        f"{np.sum(good & (worst < 0.015))} of {np.sum(worst < 0.015)}",
        f"{np.sum(good & (worst > 0.03))} of {np.sum(worst > 0.03)}",
    ]
    return "| " + " | ".join([name, *cells]).replace("nan% (nan%)", "").replace("nan", "") + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scanners", type=int, default=42, help="of each kind")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--model", default="default")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    headings = "Method", "White matter", "Grey matter", "Voxel intervals hold (worst tenth)", "Their width"
    headings += "Region intervals hold", "Their width in white matter", "Factor to hold 90%"
    headings += "Within 0.015, called good", "Over 0.03 off, called good"
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for two_d in (False, True):
        for name in arguments.methods:
            options = METHODS[name] | ({} if "method" in METHODS[name] else {"model": arguments.model})
            visits = [visit(arguments.seed, index, two_d, options) for index in range(arguments.scanners)]
            print(describe(f"{'2-D' if two_d else '3-D'}: {name}", visits), flush=True)


if __name__ == "__main__":
    main()
