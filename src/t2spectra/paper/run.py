"""What `t2spectra reproduce` does."""

from collections.abc import Callable, Collection

from t2spectra.core.errors import require_extra
from t2spectra.io.staging import staged
from t2spectra.io.tsv import write_table
from t2spectra.paper import architectures, decays, images
from t2spectra.paper.page import PAGE, Section, write_paper_report
from t2spectra.paper.study import FULL, Study

SCORES = "scores.tsv"
EXPERIMENTS: dict[str, Callable[[Study], Section]] = {
    "architectures": architectures.compare,
    "snr": decays.fixed_echo_times,
    "varying": decays.varying_echo_times,
    "unseen": decays.unseen_echo_times,
    "phantoms": images.phantoms,
}


def reproduce(study: Study, names: Collection[str] = EXPERIMENTS, scan: images.RealScan | None = None) -> list[Section]:
    """Run the named experiments, and the real scan's if one is given. Write the page, its figures and the scores."""
    if "unseen" in names or study.retrain:
        require_extra("train", "torch", "onnxscript", "safetensors")
    study.claim_folder()
    # The real scan goes first: it is the only part that might yet be refused.
    last = [images.real_scan(study, scan)] if scan else []
    sections = [experiment(study) for name, experiment in EXPERIMENTS.items() if name in names] + last
    facts = ["Ben-Atya and Freiman, 2023", f"seed {study.seed}"]
    facts += [f"{name} {candidate.model.sha256[:8]}" for name, candidate in study.used.items() if candidate.model]
    warning = None if study.plan == FULL else "A quick run: small sets and very short training. Do not quote it."
    study.progress("Drawing", 0, 1)
    with staged(study.folder, PAGE, ()) as staging:
        write_table(staging / SCORES, (row for section in sections for row in section.scores))
        write_paper_report(staging, sections, facts, warning)
    return sections
