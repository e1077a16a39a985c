"""The features that features.py times: the command of each, its call in Python, and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from t2spectra.core.settings import RULES

SIZES = ("decay", "slice", "brain", "tenfold")
VOXELS = dict(zip(SIZES, (1, 20_000, 600_000, 6_000_000), strict=True))  # about as many as are in the mask
PAIRED = {"small": 1, "large": 10}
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
SLICES = {  # the tissue and the protocol
    "brain-2d": ("brain", "32x10,2d"),
    "brain-3d": ("brain", "32x10,3d"),
    "prostate": ("prostate", "64x25,3d"),
    "muscle": ("muscle", "17x10,2d"),  # its rim is 92% fat, so the fit also seeks fat's peak in mixtures
    "any": ("any", "32x10,3d"),
}

FIT = f"fit scan.nii.gz --echo-spacing {SPACING_MS} --mask mask.nii.gz -o out"
MAPS_ONLY = "--no-report --no-distribution"
MASKED = {"mask": Path("mask.nii.gz")}
REGISTERED = {"brain": True} | {name: Path(f"{name}.nii.gz") for name in ("t1w", "lesions", "atlas")}


@dataclass(frozen=True)
class Pair:
    """Inputs of a feature's own, which feature_pairs.py makes: a small amount, and ten times that."""

    kind: str
    small: int
    text: Callable[[int], str]

    def amount(self, size: str) -> int:
        return self.small * PAIRED[size]


@dataclass(frozen=True)
class Feature:
    """`python` is given the size, does what must come first, and returns the call to time."""

    command: str
    python: Callable[[str], Callable[[], object]]
    inputs: tuple[str, ...] | Pair = ("scan.nii.gz",)  # files of the brain at each of SIZES, or a pair
    compiles: bool = False


def slices(kind: str, width: str) -> Pair:
    return Pair(kind, 10, f"{{}} slices of {width}, {SLICES[kind][1].replace(',', ' ms, ')}".format)


BRAIN_2D = slices("brain-2d", "a 2 mm brain")
SCANS = Pair("scans", 1, f"{{}} x {BRAIN_2D.text(BRAIN_2D.small)}".format)
HEAD = Pair("head", 1, lambda amount: "a head at {:.2g} mm, its T1w at {:.2g} mm".format(*head_voxels_mm(amount)))
SCANNERS = Pair("", 10, "{} scanners".format)
TRAIN = Pair("train", 10_000, "{:,} echoes".format)
VISITS = Pair("visits", 10, "{} scans of 50 x 60 x 8, in two sessions".format)


def head_voxels_mm(amount: int) -> tuple[float, float]:
    """Of the echoes and of the T1w. The number of voxels grows as `amount`."""
    return 4 / amount ** (1 / 3), 2.4 / amount ** (1 / 3)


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


def whole(
    size: str, scan: str = "scan.nii.gz", anatomy: dict[str, Any] = MASKED, **options: Any
) -> Callable[[], object]:
    from t2spectra.workflows.anatomy.request import AnatomyRequest
    from t2spectra.workflows.fit_files import fit_files

    return partial(fit_files, [Path(scan)], Path("out"), anatomy=AnatomyRequest(**anatomy), overwrite=True, **options)


def default_fit(
    inputs: Pair, scan: str = "scan.nii.gz", anatomy: dict[str, Any] = MASKED, tissue: str = "brain"
) -> Feature:
    """From files to files, with all maps and the report."""
    flags = (f"--{name}" if value is True else f"--{name} {value}" for name, value in anatomy.items())
    command = f"fit {scan} {' '.join(flags)} --tissue {tissue} -o out"
    return Feature(command, partial(whole, scan=scan, anatomy=anatomy, tissue=tissue), inputs)


def calibrating(size: str) -> Callable[[], object]:
    from t2spectra.workflows.calibrate_files import calibrate_files

    return partial(calibrate_files, sorted(Path().glob("scan*.nii.gz")), Path("out.json"), overwrite=True)


def planning(size: str) -> Callable[[], object]:
    import t2spectra

    return partial(t2spectra.plan_study, "32x10", scanners=SCANNERS.amount(size), output="out", overwrite=True)


def gathering(size: str) -> Callable[[], object]:
    from t2spectra.workflows.bids.group import gather_study
    from t2spectra.workflows.bids.study import Study

    return lambda: gather_study(Study(Path("study"), [], []), Path("fitted"))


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
    "default": Feature(FIT, partial(whole, reading={"echo_spacing_ms": SPACING_MS})),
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
    "calibrate": Feature("calibrate scan*.nii.gz -o out.json", calibrating, SCANS),
    "2d": default_fit(BRAIN_2D),
    "2d-unstated": default_fit(BRAIN_2D, "unstated.nii.gz"),
    **{
        f"tissue-{name}": default_fit(slices(name, "2,800 voxels"), tissue=name)
        for name in ("prostate", "muscle", "any")
    },
    "brain": default_fit(HEAD, anatomy={"brain": True}),
    "brain-t1w-lesions-atlas": default_fit(HEAD, anatomy=REGISTERED),
    "plan": Feature("plan 32x10 --scanners {amount} -o out", planning, SCANNERS),
    "read-bruker": Feature(
        f"fit bruker --mask mask.nii.gz -o out --no-spatial {MAPS_ONLY}", partial(reading, "bruker"), BRAIN_2D
    ),
    "long-train": default_fit(TRAIN, "train.csv", {}, "any"),
    "bids-group": Feature("bids study fitted group", gathering, VISITS),
    "first-fit": replace(default_fit(slices("brain-3d", "a 2 mm brain")), compiles=True),
}
