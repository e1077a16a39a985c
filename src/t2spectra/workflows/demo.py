"""Simulate a brain scan, fit it, and compare the result with its truth."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np

from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.protocol import Protocol
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.core.settings import MYELIN_CUTOFF_MS
from t2spectra.core.spectrum import bins_up_to
from t2spectra.fitting.fit import fit
from t2spectra.io.destination import Destination
from t2spectra.io.results.folder import RECORD, FitFiles
from t2spectra.io.staging import uninterrupted
from t2spectra.report.comparison import write_comparison
from t2spectra.simulation.decays import Scanner
from t2spectra.simulation.phantom import CSF, GREY, VENTRICLE_SLICE, WHITE, anatomy, brain_phantom
from t2spectra.simulation.pools import T2_MS
from t2spectra.workflows.save import coming_files, regions_of, write_fit

PROTOCOL = Protocol.regular(20, 12.0)
SNR = 80
TISSUE_NAMES = {CSF: "CSF", GREY: "Grey matter", WHITE: "White matter"}
PICTURE = "demo.png"
SCAN_FILES = [f"scan/{name}.nii.gz" for name in ("echoes", "mask", "labels", "true_mwf")]


@dataclass(frozen=True)
class Demo:
    result: Result
    rmse: float  # of MWF, against the truth
    correlation: float
    coverage: float  # of the 90% interval


def run_demo(
    folder: Path, *, volume: bool = False, seed: int = 0, overwrite: bool = False, progress: Progress = no_progress
) -> Demo:
    """Write the fit to `folder`, with a picture, and the simulated files in its `scan` folder.

    The phantom is one slice at 1 mm or, with `volume`, a whole brain at 2 mm.
    """
    # The scan has a record of its own, so that it outlasts another fit into this folder.
    scan_home = Destination(folder, "demo.json", "demo", overwrite=overwrite)
    fit_home, files = Destination(folder, RECORD, "fit", overwrite=overwrite), FitFiles()
    coming = [PICTURE, *coming_files(files, report=True, distribution=True, labels=True)]
    with fit_home.held(coming), scan_home.held(SCAN_FILES):
        progress("Simulating", 0, 1)
        scan, labels, truth = _simulate(volume, seed)
        result = fit(scan, mask=labels, progress=progress)
        regions = regions_of(result, labels, TISSUE_NAMES, progress)
        images = scan.signal, np.uint8(labels > 0), labels, result.expand(truth)
        with uninterrupted(), scan_home.writing({"seed": seed}) as staging:
            (staging / "scan").mkdir()
            for name, image in zip(SCAN_FILES, images, strict=True):
                nib.save(nib.Nifti1Image(image, scan.affine), staging / name)
            picture = {PICTURE: partial(write_comparison, result, truth)}
            write_fit(result, fit_home, files, regions, further=picture, progress=progress)

    mwf, low, high = (result.voxels[name] for name in ("mwf", "mwf_low", "mwf_high"))
    return Demo(
        result,
        rmse=float(np.sqrt(np.mean((mwf - truth) ** 2))),
        correlation=float(np.corrcoef(mwf, truth)[0, 1]),
        coverage=float(np.mean((low <= truth) & (truth <= high))),
    )


def _simulate(volume: bool, seed: int) -> tuple[Scan, np.ndarray, np.ndarray]:
    """The scan, its tissues and the true MWF of their voxels."""
    rng = np.random.default_rng(seed)
    labels = anatomy()[::2, ::2, ::2] if volume else anatomy()[:, :, VENTRICLE_SLICE, None]
    affine = nib.affines.from_matvec(np.eye(3) * (2 if volume else 1))
    affine[:3, 3] = -affine[:3, :3] @ labels.shape / 2
    phantom = brain_phantom(labels, rng) if volume else brain_phantom(labels[..., 0], rng, lesions=6)
    signal = phantom.image(Scanner(PROTOCOL), SNR, rng).reshape(*labels.shape, -1)
    truth = phantom.pools.distribution()[:, : bins_up_to(T2_MS, MYELIN_CUTOFF_MS)].sum(1)
    return Scan(signal, PROTOCOL.echo_times_ms, affine), labels, truth
