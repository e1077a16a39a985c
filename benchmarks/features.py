"""Time and peak memory of every feature, through the command and through Python, as inputs grow.

  python benchmarks/features.py                                   everything, up to a whole brain
  python benchmarks/features.py default 'read-*' --sizes brain tenfold --inputs /tmp/inputs

The sizes are one decay, a 240 x 240 slice, a brain of 48 such slices, and ten brains; all have 48 echoes. Each cell is
the wall time, the CPU time and the peak memory of a fresh process. A command's time is all of it, imports included.
Python's is that of one warm call, though its memory includes what the call needs first. Needs Linux or macOS and, to
make the tenfold inputs, 20 GB of memory.
"""

import argparse
import fnmatch
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from t2spectra.core.settings import RULES

HERE = Path(__file__).resolve().parent
SIZES = ("decay", "slice", "brain", "tenfold")
VOXELS = dict(zip(SIZES, (1, 20_000, 600_000, 6_000_000), strict=True))  # about as many as are in the mask
SPACING_MS = 8
TRAINING_BATCH = 2048
READERS = {
    "nifti": "scan.nii.gz",
    "echo-files": "study/sub-01/anat",
    "dicom": "dicom",
    "parrec": "scan.PAR",
    "matlab": "scan.mat",
    "matlab-7.3": "scan73.mat",
    "numpy": "scan.npy",
    "table": "decays.tsv",
}
TOO_LARGE = {("read-matlab", "tenfold"), ("read-table", "tenfold")}  # for their formats
IMAGES_ONLY = {"spatial", "uncalibrated", "degibbs", "regions", "bids"}

FIT = f"fit scan.nii.gz --echo-spacing {SPACING_MS} --mask mask.nii.gz -o out"
MAPS_ONLY = "--no-report --no-distribution"


@dataclass(frozen=True)
class Feature:
    """`python` is given the size, does what must come first, and returns the call to time."""

    command: str
    python: Callable[[str], Callable[[], object]]
    inputs: tuple[str, ...] = ("scan.nii.gz",)


def reading(name: str, size: str) -> Callable[[], object]:
    import t2spectra

    # An array that is only mapped has not been read yet, so it is gone through once.
    return lambda: t2spectra.load(name).signal.max()


def fitting(size: str, **options: object) -> Callable[[], object]:
    import numpy as np

    import t2spectra

    signal, mask = np.load("scan.npy"), np.load("mask.npy")
    times_ms = SPACING_MS * np.arange(1, signal.shape[-1] + 1)
    if size == "decay":
        return partial(t2spectra.fit, signal.ravel(), times_ms, **options)
    return partial(t2spectra.fit, signal, times_ms, mask, **options)


def whole(size: str) -> Callable[[], object]:
    from t2spectra.workflows.anatomy.request import AnatomyRequest
    from t2spectra.workflows.fit_files import fit_files

    options = {"reading": {"echo_spacing_ms": SPACING_MS}, "overwrite": True}
    return partial(
        fit_files, [Path("scan.nii.gz")], Path("out"), anatomy=AnatomyRequest(mask=Path("mask.nii.gz")), **options
    )


def writing(size: str) -> Callable[[], object]:
    import t2spectra

    return partial(t2spectra.save, fitting(size, spatial=False)(), "out", overwrite=True, report=False)


def reopening(size: str) -> Callable[[], object]:
    import t2spectra

    writing(size)()
    return partial(t2spectra.open_result, "out")


def reporting(size: str) -> Callable[[], object]:
    from t2spectra.report.page import write_report

    return partial(write_report, fitting(size, spatial=False)(), Path("out.html"))


def summarising(size: str) -> Callable[[], object]:
    import numpy as np

    from t2spectra.workflows.regions import summarise_regions

    return partial(summarise_regions, fitting(size, spatial=False)(), np.load("labels.npy"))


def resampling(size: str) -> Callable[[], object]:
    import t2spectra
    from t2spectra.io.maps import load_map

    return partial(load_map, "mask_flipped.nii.gz", t2spectra.load("scan.nii.gz", lazy=True), "mask")


def studying(size: str) -> Callable[[], object]:
    from t2spectra.workflows.bids.participant import fit_study
    from t2spectra.workflows.bids.request import make_request
    from t2spectra.workflows.bids.study import Study

    def run() -> None:
        outcomes = dict(fit_study(Study(Path("study"), [], []), make_request(Path("out"), overwrite=True)))
        if failed := [outcome for outcome in outcomes.values() if outcome.status == "failed"]:
            raise RuntimeError(failed)

    return run


def simulating(size: str) -> Callable[[], object]:
    import numpy as np

    from t2spectra.core.protocol import Protocol
    from t2spectra.simulation.decays import Scanner, rician
    from t2spectra.simulation.tissues import load_prior

    def run() -> np.ndarray:
        rng = np.random.default_rng(0)
        pools = load_prior("broad").draw(VOXELS[size], rng)
        decays = Scanner(Protocol.regular(48, SPACING_MS)).decays(pools, rng.uniform(90, 180, len(pools)))
        return rician(decays, 0.01, rng)

    return run


def training_steps(size: str) -> int:
    """As many as see each of the size's decays once."""
    return max(VOXELS[size] // TRAINING_BATCH, 10)


def training(size: str) -> Callable[[], object]:
    from t2spectra.estimators.card import load_recipe
    from t2spectra.training.loop import train

    return partial(train, load_recipe("default", schedule={"steps": training_steps(size)}), Path("out.onnx"))


FEATURES = {
    "default": Feature(FIT, whole),
    **{
        f"read-{kind}": Feature(
            f"fit {name} --echo-spacing {SPACING_MS} -o out --no-spatial {MAPS_ONLY}"
            + " --mask mask.npy" * (kind != "table"),
            partial(reading, name),
            (name,),
        )
        for kind, name in READERS.items()
    },
    "resample": Feature(f"{FIT.replace('mask.nii', 'mask_flipped.nii')} --no-spatial {MAPS_ONLY}", resampling),
    "network": Feature(f"{FIT} --no-spatial {MAPS_ONLY}", partial(fitting, spatial=False)),
    "spatial": Feature(f"{FIT} {MAPS_ONLY}", fitting),
    "uncalibrated": Feature(
        f"{FIT} --calibration none --slice-profile hard {MAPS_ONLY}",
        partial(fitting, calibration="none", slice_profile="hard"),
    ),
    "degibbs": Feature(f"{FIT} --degibbs {MAPS_ONLY}", partial(fitting, degibbs=True)),
    **{
        f"nnls-{rule}": Feature(
            f"{FIT} --method nnls --regularization {rule} {MAPS_ONLY}" + " --weight 0.01" * (rule == "fixed"),
            partial(fitting, method="nnls", regularization=rule, weight=0.01 if rule == "fixed" else None),
        )
        for rule in RULES
    },
    "write": Feature(f"{FIT} --no-spatial --no-report", writing),
    "reopen": Feature("", reopening),
    "report": Feature(f"{FIT} --no-spatial --no-distribution", reporting),
    "regions": Feature(f"{FIT} --no-spatial --labels labels.npy {MAPS_ONLY}", summarising),
    "bids": Feature("bids study out participant", studying, (READERS["echo-files"],)),
    "simulate": Feature(
        f"simulate decays --count {{voxels}} --echoes 48 --echo-spacing {SPACING_MS} --snr 100 -o out", simulating, ()
    ),
    "train": Feature("train default --steps {steps} -o out.onnx", training, ()),
}


def run_process(folder: Path, *words: object) -> tuple[float, float, float, str]:
    """Wall and CPU seconds, peak megabytes and output. This process stays small, as a child's peak starts from its."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, words)], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(map(str, words))} failed in {folder}:\n{output}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes, output


def clear_outputs(folder: Path) -> None:
    shutil.rmtree(folder / "out", ignore_errors=True)
    for path in folder.glob("out.*"):
        path.unlink()


def time_command(name: str, size: str, folder: Path, runs: int) -> str:
    costs = []
    for _ in range(runs):
        clear_outputs(folder)
        words = FEATURES[name].command.format(steps=training_steps(size), voxels=VOXELS[size]).split()
        costs.append(run_process(folder, "-m", "t2spectra", *words)[:3])
    return cell(*min(costs))


def time_python(name: str, size: str, folder: Path, runs: int) -> str:
    clear_outputs(folder)
    _, _, megabytes, output = run_process(folder, HERE / "features.py", name, "--sizes", size, "--runs", runs, "--call")
    return cell(*json.loads(output.splitlines()[-1]), megabytes)


def call(name: str, size: str, runs: int) -> None:
    """What `time_python` runs in its own process. The first call is cold, and short ones are repeated more."""
    work = FEATURES[name].python(size)
    costs: list[tuple[float, float]] = []
    while len(costs) < max(runs, 2) or (sum(wall for wall, _ in costs) < 1 and len(costs) < 50):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        costs.append((time.perf_counter() - wall, time.process_time() - cpu))
    print(json.dumps(min(costs)))


def cell(wall_s: float, cpu_s: float, megabytes: float) -> str:
    wall, cpu = (f"{1000 * seconds:.3g} ms" if wall_s < 0.1 else f"{seconds:.2f} s" for seconds in (wall_s, cpu_s))
    return f"{wall}, {cpu} CPU, {megabytes:,.0f} MB"


def row(name: str, measure: Callable[..., str], sizes: list[str], inputs: Path, runs: int) -> list[str]:
    cells = []
    for size in sizes:
        if (name, size) in TOO_LARGE or (size == "decay" and name in IMAGES_ONLY):
            cells.append("n/a")
            continue
        (folder := inputs / size).mkdir(parents=True, exist_ok=True)
        try:
            if missing := [file for file in FEATURES[name].inputs if not (folder / file).exists()]:
                run_process(folder, HERE / "feature_inputs.py", size, SPACING_MS, *missing)
            cells.append(measure(name, size, folder, runs))
        except RuntimeError as error:
            print(error, file=sys.stderr)
            cells.append("failed")
        clear_outputs(folder)
    return cells


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", default=["*"], help=f"names or patterns, of: {', '.join(FEATURES)}")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES[:3]))
    parser.add_argument("--through", nargs="+", choices=("command", "python"), default=["command", "python"])
    parser.add_argument("--runs", type=int, default=2, help="the best counts; the first may compile (default: 2)")
    parser.add_argument("--inputs", type=Path, help="a folder in which to keep the made-up scans for the next time")
    parser.add_argument("--call", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        call(arguments.features[0], arguments.sizes[0], arguments.runs)
        return 0
    if unknown := [pattern for pattern in arguments.features if not fnmatch.filter(FEATURES, pattern)]:
        parser.error(f"no feature matches {unknown[0]!r}")

    failed = False
    print("| Feature | Through |", *(f"{size} |" for size in arguments.sizes))
    print("|---" * (2 + len(arguments.sizes)) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = (arguments.inputs or Path(scratch)).resolve()
        for name in dict.fromkeys(name for pattern in arguments.features for name in fnmatch.filter(FEATURES, pattern)):
            for way, measure in (("command", time_command), ("python", time_python)):
                if way in arguments.through and getattr(FEATURES[name], way):
                    cells = row(name, measure, arguments.sizes, inputs, arguments.runs)
                    print(f"| {name} | {way} |", *(f"{text} |" for text in cells), flush=True)
                    failed |= "failed" in cells
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
