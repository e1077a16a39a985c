"""A small BIDS study with a known truth: controls, and patients who lose myelin between two visits."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.protocol import Protocol
from t2spectra.io.bids.derivatives import BIDS_VERSION
from t2spectra.io.destination import Destination
from t2spectra.io.files import write_json
from t2spectra.io.nifti.geometry import Geometry
from t2spectra.io.nifti.writer import write_image
from t2spectra.io.tsv import write_table
from t2spectra.simulation.head import LESION, TRACTS, Person, View, random_pose, tract_atlas

RECORD = "simulation.json"
FIRST_ECHO_GAIN = 1.03
LIMITS = {
    "participants": (1, 99),
    "voxel_size_mm": (1.5, 5),
    "echoes": (6, 128),
    "echo_spacing_ms": (3, 30),
    "snr": (10, 10_000),
    "lesions": (0, 100),
    "myelin_loss": (0, 1),
    "seed": (0, 2**32),
}


@dataclass(frozen=True)
class StudyDesign:
    participants: int = 4  # every second one is a patient
    voxel_size_mm: float = 4.0
    echoes: int = 32
    echo_spacing_ms: float = 10.0
    snr: float = 200.0
    lesions: int = 6  # of each patient
    myelin_loss: float = 0.1  # the share of their white matter's myelin water that patients lose
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"{name} is {value:g}. A study takes {low:g} to {high:g}.")


def simulate_study(
    folder: Path, design: StudyDesign, overwrite: bool = False, progress: Progress = no_progress
) -> None:
    """Write the dataset whole or not at all, with lesion masks, an atlas and the truth under `derivatives`."""
    destination = Destination(folder, RECORD, "study", overwrite=overwrite)
    with (
        destination.held(["dataset_description.json", "participants.tsv"]),
        destination.writing(asdict(design)) as root,
    ):
        groups = {f"sub-{n + 1:02}": ("control", "patient")[n % 2] for n in range(design.participants)}
        for number, (name, group) in enumerate(groups.items()):
            progress("Simulating", number, len(groups))
            _participant(root, name, group == "patient", design, np.random.default_rng([design.seed, number]))
        write_table(root / "participants.tsv", ({"participant_id": name, "group": own} for name, own in groups.items()))
        _describe(root, design)
        _truth(root / "derivatives/truth", groups, design)


def _participant(root: Path, name: str, is_patient: bool, design: StudyDesign, rng: np.random.Generator) -> None:
    person = Person(rng, design.lesions * is_patient, ventricles=rng.uniform(0, 0.6))
    protocol, size = Protocol.regular(design.echoes, design.echo_spacing_ms), design.voxel_size_mm
    for session, myelin in (("ses-1", 1), ("ses-2", 1 - design.myelin_loss * is_patient)):
        stem, pose = f"{name}/{session}/anat/{name}_{session}", random_pose(rng, 6, 4)
        truth = person.truth(View.of_head((size, size, size), pose))
        for number, echo in enumerate(np.moveaxis(person.echoes(truth, protocol, rng, design.snr, myelin), -1, 0), 1):
            gain = FIRST_ECHO_GAIN if number == 1 else 1
            _write(root / f"{stem}_echo-{number}_MESE", np.float32(gain) * echo, truth.view.affine)
        moved = person.truth(View.of_head((0.75 * size,) * 3, random_pose(rng, 3, 3) @ pose))
        _write(root / f"{stem}_T1w", person.t1w(moved, rng), moved.view.affine)
        if is_patient and design.lesions:
            mask = (moved.shares[..., LESION] >= 0.5).astype(np.uint8)
            _write(root / f"derivatives/lesions/{stem}_space-T1w_label-lesion_mask", mask, moved.view.affine)


def _describe(root: Path, design: StudyDesign) -> None:
    write_json(root / "dataset_description.json", {"Name": "Simulated by t2spectra", "BIDSVersion": BIDS_VERSION})
    for number in range(1, design.echoes + 1):
        sidecar = {"EchoTime": round(number * design.echo_spacing_ms / 1000, 9), "MRAcquisitionType": "3D"}
        write_json(root / f"echo-{number}_MESE.json", sidecar | {"MagneticFieldStrength": 3})
    (root / ".bidsignore").write_text(f"/{RECORD}\n", "utf-8")


def _truth(folder: Path, groups: dict[str, str], design: StudyDesign) -> None:
    labels, affine, names = tract_atlas()
    _write(folder / "tracts", labels, affine)
    write_table(folder / "tracts.tsv", ({"index": index, "name": name} for index, name in names.items()))
    rows = (
        {
            "participant_id": who,
            "name": name,
            "mwf": mwf,
            "mwf_change": 0 - mwf * design.myelin_loss * (own == "patient"),
        }
        for who, own in groups.items()
        for name, mwf, _, _ in TRACTS
    )
    write_table(folder / "changes.tsv", rows)


def _write(stem: Path, image: np.ndarray, affine: np.ndarray) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_image(stem.with_name(f"{stem.name}.nii.gz"), image, Geometry.of_affine(affine))
