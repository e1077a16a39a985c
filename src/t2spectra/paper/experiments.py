"""What `t2spectra reproduce` does."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from t2spectra.core.errors import InputError, require_extra
from t2spectra.io.destination import Destination
from t2spectra.io.tsv import write_table
from t2spectra.paper import architectures, decays, images
from t2spectra.paper.page import PAGE, Section, write_paper_report
from t2spectra.paper.reproduction import FULL, Reproduction

RECORD, SCORES = "reproduce.json", "scores.tsv"
FIGURES = ("snr", "varying", "unseen", "phantoms", "phantom-maps", "real-scan")
FILES = (PAGE, SCORES, *(f"{name}.png" for name in FIGURES))
EXPERIMENTS: dict[str, Callable[[Reproduction], Section]] = {
    "architectures": architectures.compare,
    "snr": decays.fixed_echo_times,
    "varying": decays.varying_echo_times,
    "unseen": decays.unseen_echo_times,
    "phantoms": images.phantoms,
}


def reproduce(
    run: Reproduction, names: Collection[str] = EXPERIMENTS, scan: images.RealScan | None = None
) -> list[Section]:
    """Run the named experiments, and the real scan's if one is given. Write the page, its figures and the scores."""
    if "unseen" in names or run.retrain or run.trainings > 1:
        require_extra("train", "torch", "onnxscript", "safetensors")
    with _own_folder(run.folder) as destination:
        # The real scan goes first: it is the only part that might yet be refused.
        last = [images.real_scan(run, scan)] if scan else []
        sections = [experiment(run) for name, experiment in EXPERIMENTS.items() if name in names] + last
        facts = ["Ben-Atya and Freiman, 2023", f"seed {run.seed}"]
        facts += [f"{name} {each.network.model.sha256[:8]}" for name, each in run.used.items() if each.network]
        warning = None if run.sizes == FULL else "A quick run: small sets and very short training. Do not quote it."
        run.progress("Drawing", 0, 1)
        with destination.writing({}) as staging:
            write_table(staging / SCORES, (row for section in sections for row in section.scores))
            write_paper_report(staging, sections, facts, warning)
    return sections


@contextmanager
def _own_folder(folder: Path) -> Iterator[Destination]:
    """Hold a new folder, or that of an earlier run: what is in its `models` and `errors` is trusted."""
    destination = Destination(folder, RECORD, "reproduction", marker=PAGE, unlisted=FILES)
    with destination.held():
        if not destination.last_record():
            if any(not path.name.startswith(".") for path in folder.iterdir()):
                raise InputError(f"{folder} holds other files than an earlier run's. Choose a new or empty folder.")
            with destination.writing({}):
                pass
        destination.check(FILES)
        yield destination
