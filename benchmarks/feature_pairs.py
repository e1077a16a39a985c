"""Writes, in the current folder, the inputs of the features that the brain of feature_inputs.py does not suit.

python benchmarks/feature_pairs.py KIND AMOUNT
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from feature_list import BRAIN_2D, SLICES, head_voxels_mm

from t2spectra.core.protocol import Protocol
from t2spectra.core.question import Candidate, Question
from t2spectra.core.tissue import load_tissue
from t2spectra.simulation.head import LESION, Person, View, random_pose, tract_atlas
from t2spectra.simulation.subjects import Visit, scan_visits
from t2spectra.workflows.planning.rehearse import draw_setting
from t2spectra.workflows.planning.study import settled

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
from bids_studies import folder_of, write_json
from scan_files import write_echo_files, write_nifti
from scanner_exports import write_bruker

AFFINE = np.diag([-2.0, 2, 4, 1])
HEAD_PROTOCOL = Protocol.regular(32, 10)
RNG = np.random.default_rng(0)


def write_scan(name: str, signal: np.ndarray, affine: np.ndarray, protocol: Protocol, **header: str) -> None:
    times_s = (protocol.echo_times_ms / 1000).tolist()
    write_nifti(Path(f"{name}.nii.gz"), signal.round().astype(np.int16), affine, EchoTime=times_s, **header)


def scanned(kind: str, count: int, name: str = "scan") -> tuple[np.ndarray, Protocol]:
    """Always the same slice on the same imperfect scanner, at an SNR of 100; each copy has its own B1 and noise."""
    tissue, candidate = load_tissue(SLICES[kind][0]), Candidate.written(SLICES[kind][1])
    setting = draw_setting(candidate, tissue, settled(Question(), tissue), 0)
    visits = [Visit(setting.subject, seed) for seed in RNG.integers(2**62, size=count).tolist()]
    signal = scan_visits(visits, candidate.protocol, setting.hardware, candidate.snr)
    write_scan(name, signal, AFFINE, candidate.protocol, MRAcquisitionType=candidate.dimensions.upper())
    write_nifti(Path("mask.nii.gz"), np.stack([setting.subject.mask] * count, 2), AFFINE)
    return signal, candidate.protocol


def brain_2d(count: int) -> None:
    signal, protocol = scanned("brain-2d", count)
    write_scan("unstated", signal, AFFINE, protocol)
    write_bruker(Path("bruker/1"), signal, protocol.echo_times_ms, AFFINE)


def scans(count: int) -> None:
    for number in range(count):
        scanned("brain-2d", BRAIN_2D.small, f"scan{number}")


def head(amount: int) -> None:
    """With a T1w in another pose, lesions drawn on that, and an atlas."""
    person, pose = Person(RNG, lesions=10, ventricles=0.5), random_pose(RNG, 10, 6)
    echoes_mm, t1w_mm = head_voxels_mm(amount)
    truth = person.truth(View.of_head((echoes_mm,) * 3, pose))
    fine = person.truth(View.of_head((t1w_mm,) * 3, random_pose(RNG, 4, 4) @ pose))
    write_scan(
        "scan", person.echoes(truth, HEAD_PROTOCOL, RNG), truth.view.affine, HEAD_PROTOCOL, MRAcquisitionType="3D"
    )
    write_nifti(Path("t1w.nii.gz"), person.t1w(fine, RNG).astype(np.int16), fine.view.affine)
    write_nifti(Path("lesions.nii.gz"), fine.shares[..., LESION] >= 0.5, fine.view.affine)
    write_nifti(Path("atlas.nii.gz"), *tract_atlas()[:2])


def train(echoes: int) -> None:
    times_ms = np.arange(1, echoes + 1) * 2000 / echoes
    signal = 0.3 * np.exp(-times_ms / 20) + 0.7 * np.exp(-times_ms / 200) + RNG.normal(0, 0.003, echoes)
    np.savetxt("train.csv", np.c_[times_ms, signal], "%.7g", ",", header="Time (ms),Signal", comments="")


def visits(count: int) -> None:
    """A fitted study of slabs with masks and labels. Its participants differ in their noise and shading alone."""
    person, raw, derived = Person(RNG), Path("study"), Path("study/derivatives/regions")
    write_json(raw / "dataset_description.json", Name="Slabs", BIDSVersion="1.10.0")
    write_json(raw / "MESE.json", MRAcquisitionType="3D")
    for session in (1, 2):
        truth = person.truth(View.of_head((4, 4, 4), random_pose(RNG, 3, 2), slices=8))
        affine, labels = truth.view.affine, np.where(truth.tracts, LESION + truth.tracts, truth.tissues)
        for number in range(count // 2):
            name, signal = f"sub-{number:02}_ses-{session}", person.echoes(truth, HEAD_PROTOCOL, RNG)
            times_ms = HEAD_PROTOCOL.echo_times_ms
            write_echo_files(folder_of(raw, name), signal, times_ms, name + "_echo-{}_MESE", affine=affine)
            write_nifti(folder_of(derived, name) / f"{name}_mask.nii.gz", truth.brain, affine)
            write_nifti(folder_of(derived, name) / f"{name}_dseg.nii.gz", labels.astype(np.uint8), affine)
    fit = ("bids", raw, "fitted", "participant", "--derivatives", derived)
    subprocess.run([sys.executable, "-m", "t2spectra", *fit], check=True)


if __name__ == "__main__":
    kind, amount = sys.argv[1], int(sys.argv[2])
    if make := {"brain-2d": brain_2d, "scans": scans, "head": head, "train": train, "visits": visits}.get(kind):
        make(amount)
    else:
        scanned(kind, amount)
