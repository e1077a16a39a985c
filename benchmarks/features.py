"""Time and peak memory of every feature, through the command and through Python, as inputs grow.

  python benchmarks/features.py                                   everything, up to a whole brain
  python benchmarks/features.py default 'read-*' --sizes brain tenfold --inputs /tmp/inputs
  python benchmarks/features.py 'tissue-*' plan --sizes small large

The first table's sizes are one decay, a 240 x 240 slice, a brain of 48 such slices, and ten brains; all have 48 echoes.
Features that need other inputs are in a second table, at a small size that it states and a large one of ten times that.

Each cell is the wall time, the CPU time and the peak memory of a fresh process. A command's time is all of it, imports
included. Python's is that of one warm call, though its memory includes what the call needs first; `first-fit` alone is
cold, with an empty cache of kernels. Needs Linux or macOS and, to make the tenfold inputs, 20 GB of memory.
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
from itertools import product
from pathlib import Path

from feature_list import FEATURES, IMAGES_ONLY, PAIRED, SIZES, SPACING_MS, TOO_LARGE, VOXELS, Pair, training_steps

HERE = Path(__file__).resolve().parent


def run_process(folder: Path, *words: object, compiles: bool = False) -> tuple[float, float, float, str]:
    """Wall and CPU seconds, peak megabytes and output. This process stays small, as a child's peak starts from its."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as empty,
        subprocess.Popen(
            [sys.executable, *map(str, words)],
            cwd=folder,
            env=os.environ | ({"NUMBA_CACHE_DIR": empty} if compiles else {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
    ):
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
    feature, costs = FEATURES[name], []
    if isinstance(feature.inputs, Pair):
        command = feature.command.format(amount=feature.inputs.amount(size))
    else:
        command = feature.command.format(steps=training_steps(size), voxels=VOXELS[size])
    words = [each for word in command.split() for each in (sorted(folder.glob(word)) if "*" in word else [word])]
    for _ in range(runs):
        clear_outputs(folder)
        costs.append(run_process(folder, "-m", "t2spectra", *words, compiles=feature.compiles)[:3])
    return cell(*min(costs))


def time_python(name: str, size: str, folder: Path, runs: int) -> str:
    clear_outputs(folder)
    words = (HERE / "features.py", name, "--sizes", size, "--runs", runs, "--call")
    _, _, megabytes, output = run_process(folder, *words, compiles=FEATURES[name].compiles)
    return cell(*json.loads(output.splitlines()[-1]), megabytes)


def call(name: str, size: str, runs: int) -> None:
    """What `time_python` runs in its own process. The first call is cold, and short ones are repeated more."""
    work = FEATURES[name].python(size)
    costs: list[tuple[float, float]] = []
    while len(costs) < max(runs, 2) or (sum(wall for wall, _ in costs) < 1 and len(costs) < 50):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        costs.append((time.perf_counter() - wall, time.process_time() - cpu))
        if FEATURES[name].compiles:
            break
    print(json.dumps(min(costs)))


def cell(wall_s: float, cpu_s: float, megabytes: float) -> str:
    wall, cpu = (f"{1000 * seconds:.3g} ms" if wall_s < 0.1 else f"{seconds:.2f} s" for seconds in (wall_s, cpu_s))
    return f"{wall}, {cpu} CPU, {megabytes:,.0f} MB"


def made_inputs(wanted: tuple[str, ...] | Pair, size: str, inputs: Path) -> Path:
    """The folder that holds them."""
    if not isinstance(wanted, Pair):
        (folder := inputs / size).mkdir(parents=True, exist_ok=True)
        if missing := [file for file in wanted if not (folder / file).exists()]:
            run_process(folder, HERE / "feature_inputs.py", size, SPACING_MS, *missing)
    elif not (folder := inputs / f"{wanted.kind or 'empty'}-{size}").exists():
        shutil.rmtree(unfinished := folder.with_suffix(".part"), ignore_errors=True)
        unfinished.mkdir(parents=True)
        if wanted.kind:
            run_process(unfinished, HERE / "feature_pairs.py", wanted.kind, wanted.amount(size))
        unfinished.rename(folder)
    return folder


def measure(name: str, way: str, size: str, inputs: Path, runs: int) -> str:
    if (name, size) in TOO_LARGE or (size == "decay" and name in IMAGES_ONLY):
        return "n/a"
    try:
        folder = made_inputs(FEATURES[name].inputs, size, inputs)
        cost = (time_command if way == "command" else time_python)(name, size, folder, runs)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return "failed"
    clear_outputs(folder)
    return cost


def print_table(names: list[str], ways: list[str], sizes: list[str], inputs: Path, runs: int) -> bool:
    """Whether any feature failed."""
    titles = ["Feature", "Through"]
    for size in sizes:
        titles += [f"The {size} input", "Its cost"] if size in PAIRED else [size]
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    failed = False
    for name, way in product(names, ways):
        if getattr(feature := FEATURES[name], way):
            cells = [name, way]
            for size in sizes:
                if isinstance(feature.inputs, Pair):
                    cells.append(feature.inputs.text(feature.inputs.amount(size)))
                cells.append(measure(name, way, size, inputs, runs))
            print(f"| {' | '.join(cells)} |", flush=True)
            failed |= "failed" in cells
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", default=["*"], help=f"names or patterns, of: {', '.join(FEATURES)}")
    parser.add_argument("--sizes", nargs="+", choices=[*SIZES, *PAIRED], default=[*SIZES[:3], *PAIRED])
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

    chosen = dict.fromkeys(name for pattern in arguments.features for name in fnmatch.filter(FEATURES, pattern))
    tables = []
    for paired in (False, True):
        names = [name for name in chosen if isinstance(FEATURES[name].inputs, Pair) == paired]
        sizes = [size for size in arguments.sizes if (size in PAIRED) == paired]
        tables += [(names, sizes)] if names and sizes else []
    if not tables:
        parser.error(f"these features have none of those sizes; theirs are {', '.join(SIZES)}, or small and large")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = (arguments.inputs or Path(scratch)).resolve()
        failed = [print_table(names, arguments.through, sizes, inputs, arguments.runs) for names, sizes in tables]
    return int(any(failed))


if __name__ == "__main__":
    sys.exit(main())
