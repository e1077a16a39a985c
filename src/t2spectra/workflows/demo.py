"""Simulate a brain scan, fit it, and compare the result with its truth."""

from dataclasses import dataclass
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
from t2spectra.io.staging import staged
from t2spectra.report.comparison import write_comparison
from t2spectra.simulation.decays import Scanner
from t2spectra.simulation.phantom import CSF, GREY, VENTRICLE_SLICE, WHITE, anatomy, brain_phantom
from t2spectra.simulation.pools import T2_MS
from t2spectra.workflows.save import check_folder, save

PROTOCOL = Protocol.regular(20, 12.0)
SNR = 80
TISSUE_NAMES = {CSF: "CSF", GREY: "Grey matter", WHITE: "White matter"}
PICTURE = "demo.png"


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
    check_folder(folder, overwrite)
    progress("Simulating", 0, 1)
    rng = np.random.default_rng(seed)
    labels = anatomy()[::2, ::2, ::2] if volume else anatomy()[:, :, VENTRICLE_SLICE, None]
    affine = nib.affines.from_matvec(np.eye(3) * (2 if volume else 1))
    affine[:3, 3] = -affine[:3, :3] @ labels.shape / 2
    phantom = brain_phantom(labels, rng) if volume else brain_phantom(labels[..., 0], rng, lesions=6)
    signal = phantom.image(Scanner(PROTOCOL), SNR, rng).reshape(*labels.shape, -1)
    truth = phantom.pools.distribution()[:, : bins_up_to(T2_MS, MYELIN_CUTOFF_MS)].sum(1)

    result = fit(Scan(signal, PROTOCOL.echo_times_ms, affine), mask=labels, progress=progress)
    images = {"echoes": signal, "mask": np.uint8(labels > 0), "labels": labels, "true_mwf": result.expand(truth)}
    with staged(folder / "scan", "echoes.nii.gz", () if overwrite else None) as staging:
        for name, image in images.items():
            nib.save(nib.Nifti1Image(image, affine), staging / f"{name}.nii.gz")
        save(result, folder, overwrite=overwrite, labels=labels, label_names=TISSUE_NAMES, progress=progress)
    with staged(folder, PICTURE, () if overwrite else None) as staging:
        write_comparison(result, truth, staging / PICTURE)

    mwf, low, high = (result.voxels[name] for name in ("mwf", "mwf_low", "mwf_high"))
    return Demo(
        result,
        rmse=float(np.sqrt(np.mean((mwf - truth) ** 2))),
        correlation=float(np.corrcoef(mwf, truth)[0, 1]),
        coverage=float(np.mean((low <= truth) & (truth <= high))),
    )
