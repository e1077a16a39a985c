"""Time t2spectra beside DECAES, in turn on the same simulated white matter voxels and cores, and score their MWF.

    python benchmarks/decaes.py --project PATH/TO/JULIA/PROJECT [--julia PATH/TO/julia]

Without a Julia project in which DECAES is installed, only t2spectra runs. Each time is the best of the rounds, for
decays in memory and after compilation: DECAES's `T2mapSEcorr`, and the whole of `t2spectra.fit`.
"""

import argparse
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

import t2spectra
from t2spectra.core.parallel import thread_count
from t2spectra.core.protocol import Protocol
from t2spectra.core.settings import MYELIN_CUTOFF_MS
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.pools import T2_MS
from t2spectra.simulation.tissues import Prior, load_prior

RULES = ("chi2", "lcurve")
ANGLES_DEG = (120, 180)
MYELIN_BINS = T2_MS <= MYELIN_CUTOFF_MS

Timed = tuple[float, np.ndarray]  # seconds, and each voxel's MWF


def white_matter(protocol: Protocol, voxels: int, snr: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy decays from the paper's white matter prior, and their true MWF."""
    rng, paper = np.random.default_rng(seed), load_prior("paper")
    pools = Prior(pools=paper.pools, mixes={"white": paper.mixes["white"]}).draw(voxels, rng)
    clean = Scanner(protocol).decays(pools, rng.uniform(*ANGLES_DEG, voxels))
    return rician(clean, clean[:, :1] / snr, rng), pools.distribution()[:, MYELIN_BINS].sum(1)


def run_t2spectra(decays: np.ndarray, protocol: Protocol, **options: object) -> Timed:
    t2spectra.fit(decays[:512], protocol.echo_times_ms, **options)
    start = time.perf_counter()
    mwf = t2spectra.fit(decays, protocol.echo_times_ms, **options).mwf
    return time.perf_counter() - start, mwf


@contextmanager
def decaes_process(
    julia: str, project: Path, decays: np.ndarray, protocol: Protocol, threads: int
) -> Iterator[tuple[str, Callable[[str], Timed]]]:
    """DECAES's version, and a function that has it fit the decays by a rule. One process serves every round."""
    with tempfile.TemporaryDirectory() as folder:
        decays.astype(float).T.tofile(Path(folder, "decays.bin"))
        command = [julia, f"--project={project}", f"--threads={threads}", "--startup-file=no"]
        command += [str(Path(__file__).with_suffix(".jl")), folder, str(protocol.echoes), str(protocol.spacing_ms)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def answer() -> str:
                if not (line := process.stdout.readline()):
                    raise SystemExit(f"Julia stopped. Check that `using DECAES` works in the project {project}.")
                return line.strip()

            def run(rule: str) -> Timed:
                print(rule, file=process.stdin, flush=True)
                seconds = float(answer())
                amplitudes = np.fromfile(Path(folder, "distributions.bin")).reshape(len(T2_MS), -1)
                return seconds, amplitudes[MYELIN_BINS].sum(0) / amplitudes.sum(0)

            yield answer(), run


def print_table(rounds: dict[str, list[Timed]], truth: np.ndarray) -> None:
    best = {name: min(seconds for seconds, _ in runs) for name, runs in rounds.items()}
    peers = [name for name in best if name.startswith("DECAES")]
    titles = ["Method", "Seconds", "Slowest round", "Voxels/s", *(f"Times {peer}" for peer in peers)]
    rows = [[*titles, "MWF RMSE", "Bias", "r"], ["---"] * (len(titles) + 3)]
    for name, runs in rounds.items():
        mwf, slowest = runs[-1][1], max(seconds for seconds, _ in runs)
        speed = [f"{best[name]:.3g}", f"{slowest:.3g}", f"{len(truth) / best[name]:,.0f}"]
        ratios = [f"{best[peer] / best[name]:.1f}" for peer in peers]
        errors = [f"{np.sqrt(np.mean((mwf - truth) ** 2)):.4f}", f"{np.mean(mwf - truth):+.4f}"]
        rows.append([name, *speed, *ratios, *errors, f"{np.corrcoef(mwf, truth)[0, 1]:.3f}"])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--project", type=Path, help="a Julia project in which DECAES is installed")
    parser.add_argument("--julia", default="julia", help="the Julia binary")
    parser.add_argument("--voxels", type=int, default=20_000)
    parser.add_argument("--echoes", type=int, default=32)
    parser.add_argument("--echo-spacing", type=float, default=10.0, metavar="MS")
    parser.add_argument("--snr", type=float, default=100.0)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=RULES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()

    protocol = Protocol.regular(given.echoes, given.echo_spacing)
    decays, truth = white_matter(protocol, given.voxels, given.snr, given.seed)
    ours = partial(run_t2spectra, decays, protocol, threads=given.threads)
    methods: dict[str, Callable[[], Timed]] = {"t2spectra network": ours}
    with ExitStack() as stack:
        peer, theirs = "no DECAES (see --project)", None
        if given.project:
            try:
                process = decaes_process(given.julia, given.project, decays, protocol, given.threads)
                peer, theirs = stack.enter_context(process)
            except FileNotFoundError:
                parser.error(f"There is no program {given.julia}. Give Julia's path with --julia.")
        for rule in given.rules:
            methods[f"t2spectra NNLS {rule}"] = partial(ours, method="nnls", regularization=rule)
            if theirs:
                methods[f"DECAES {rule}"] = partial(theirs, rule)
        rounds: dict[str, list[Timed]] = {name: [] for name in methods}
        for _ in range(given.rounds):
            for name, run in methods.items():
                rounds[name].append(run())

    print(f"t2spectra {version('t2spectra')} on Python {platform.python_version()}; {peer}.")
    print(f"{given.voxels:,} voxels, {given.echoes} x {given.echo_spacing:g} ms, SNR {given.snr:g}, seed {given.seed}.")
    print(f"Threads: {given.threads}, on {platform.machine()}. Best of {given.rounds} rounds.\n")
    print_table(rounds, truth)


if __name__ == "__main__":
    main()
