"""Whether a plan comes true: its study is run on other simulated scanners, with a fit of its own for every visit."""

import argparse
import time
from dataclasses import replace

import numpy as np
from scipy import stats

from t2spectra.core.question import Candidate, Question
from t2spectra.core.tissue import load_tissue
from t2spectra.fitting.calibrate import calibrate
from t2spectra.fitting.fit import fit
from t2spectra.simulation.subjects import Visit
from t2spectra.workflows.planning.rehearse import draw_setting, scan_of
from t2spectra.workflows.planning.study import plan_study


def study(candidate: Candidate, tissue: str, question: Question, number: int, people: int, shared: bool) -> dict:
    """The same person stands for all, since a paired test sees only their differences."""
    setting = draw_setting(candidate, load_tissue(tissue), question, number)
    before = setting.subject
    after = before.changed(1 + question.effect_percent / 100, setting.changed)
    seeds = np.random.default_rng([question.seed, number, 2]).integers(2**62, size=2 * people).tolist()
    visits = map(Visit, [before] * people + [after] * people, seeds)
    scans = [scan_of([visit], candidate, setting.hardware) for visit in visits]
    calibration = calibrate(scans[:people], threads=1) if shared and tissue == "brain" else None
    maps = [
        fit(scan, mask=mask, calibration=calibration, tissue=tissue, threads=1).voxels[question.measure]
        for scan, mask in scans
    ]
    first, second = np.reshape(maps, (2, people, -1))
    changed = setting.regions[np.isin(setting.regions, setting.changed).all(1)]
    return {
        "bias": (first - before.truth)[:, before.studied].mean(),
        "voxel": first[:, before.studied].var(0, ddof=1).mean(),
        "region": first[:, setting.regions].mean(2).var(0, ddof=1).mean(),
        "slope": (second - first)[:, setting.changed].mean() / (after.truth - before.truth)[setting.changed].mean(),
        "changes": np.sign(question.effect_percent) * (second - first)[:, changed].mean(2),
        "no_changes": np.diff(first[:, setting.regions].mean(2), axis=0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocols", nargs="*", default=["20x10,3d,snr=100", "32x10,2d,snr=200"])
    parser.add_argument("--tissue", default="brain")
    parser.add_argument("--effect", type=float, default=-15)
    parser.add_argument("--scanners", type=int, default=8, help="on which the study is run")
    parser.add_argument("--own", action="store_true", help="calibrate each scan on itself, as the plan does not")
    arguments = parser.parse_args()
    for candidate in map(Candidate.written, arguments.protocols):
        start = time.process_time()
        forecast = plan_study(
            candidate, tissue=arguments.tissue, effect_percent=arguments.effect, between_visits_percent=0, threads=1
        )
        seconds, (plan,), question = time.process_time() - start, forecast.table(), replace(forecast.question, seed=1)
        runs = [
            study(candidate, arguments.tissue, question, number, plan["people_paired"], not arguments.own)
            for number in range(arguments.scanners)
        ]
        found = {name: np.mean([run[name] for run in runs]) for name in ("bias", "voxel", "region", "slope")}
        changes, no_changes = (np.hstack([run[name] for run in runs]) for name in ("changes", "no_changes"))
        limit = stats.norm.isf(question.alpha / 2) * np.sqrt(2) * plan["region_scatter"]
        smallest = (stats.norm.isf(question.alpha / 2) + stats.norm.ppf(question.power)) * np.sqrt(2 * found["region"])
        is_found = stats.ttest_1samp(changes, 0, alternative="greater").pvalue < question.alpha / 2
        planned = "{:.1f}% ({:.1f} to {:.1f})".format(
            *(plan[f"smallest_change_percent{end}"] for end in ("", "_low", "_high"))
        )
        rows = [
            ("Bias", f"{plan['bias']:+.4f}", f"{found['bias']:+.4f}"),
            ("A voxel's scatter", f"{plan['voxel_scatter']:.4f}", f"{np.sqrt(found['voxel']):.4f}"),
            ("A region's scatter", f"{plan['region_scatter']:.4f}", f"{np.sqrt(found['region']):.4f}"),
            ("Share of the change kept", f"{plan['slope']:.0%}", f"{found['slope']:.0%}"),
            ("Smallest change", planned, f"{100 * smallest / found['slope'] / question.baseline:.1f}%"),
            ("Found in one person", f"{plan['chance_in_one_person']:.0%}", f"{np.mean(changes > limit):.0%}"),
            ("False alarms in one person", f"{question.alpha:.0%}", f"{np.mean(np.abs(no_changes) > limit):.0%}"),
            (
                f"Found in {len(changes)} people",
                f"{question.power:.0%} or more",
                f"{is_found.sum()} of {len(is_found)}",
            ),
        ]
        print(f"\n{candidate}, planned in {seconds:.1f} s of CPU time\n\n| | Planned | Found |\n|---|---|---|")
        print(*("| " + " | ".join(row) + " |" for row in rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
