"""Writes the inputs of features.py in the current folder: the brain phantom at an SNR of 100, in any format.

python benchmarks/feature_inputs.py SIZE SPACING_MS FILE...
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.io import savemat

from t2spectra.core.protocol import Protocol
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.phantom import anatomy, brain_phantom

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
import scan_files
import scanner_exports

ECHOES = 48
FIRST_ECHO = 2000
AFFINE = np.diag([-1.0, 1, 3, 1])


def simulate(size: str, spacing_ms: float) -> None:
    """The scan as int16, its mask, and its labels: a hundred blocks."""
    rng = np.random.default_rng(0)
    head = anatomy()
    head = head[:, :, np.linspace(0.05, 0.82, 48).dot(head.shape[2]).astype(int)]
    head = np.pad(head, [*(((240 - n) // 2, (241 - n) // 2) for n in head.shape[:2]), (0, 0)])
    head = {"decay": np.full((1, 1, 1), 3), "slice": head[:, :, 28:29]}.get(size, head)
    phantom = brain_phantom(head, rng)
    decays = Scanner(Protocol.regular(ECHOES, spacing_ms)).decays(phantom.pools, phantom.flip_angle_deg)
    clean = np.zeros((*head.shape, ECHOES), np.float32)
    clean[phantom.mask] = decays * FIRST_ECHO / np.median(decays[:, 0])

    mask = np.tile(phantom.mask, (1, 1, 10 if size == "tenfold" else 1))
    signal = np.empty((*mask.shape, ECHOES), np.int16)
    for z in range(mask.shape[2]):
        signal[:, :, z] = rician(clean[:, :, z % head.shape[2]], FIRST_ECHO / 100, rng).round()
    x, y = np.indices(mask.shape[:2])[..., None] // 24
    np.save("labels.npy", ((1 + 10 * x + y) * mask).astype(np.int16))
    np.save("mask.npy", mask)
    scan_files.write_nifti(Path("mask.nii.gz"), mask, AFFINE)
    nib.save(nib.load("mask.nii.gz").as_reoriented(np.array([[0, -1], [1, -1], [2, 1]])), "mask_flipped.nii.gz")
    np.save("scan.npy", signal)


def write(path: Path, signal: np.ndarray, times_ms: np.ndarray) -> None:
    match path.name:
        case "scan.nii.gz":
            scan_files.write_nifti(path, signal, AFFINE)
        case "anat":
            scan_files.write_echo_files(path, signal, times_ms, "sub-01_echo-{}_MESE", affine=AFFINE)
            Path(path.parts[0], "dataset_description.json").write_text('{"Name": "phantom", "BIDSVersion": "1.10.0"}')
        case "dicom":
            scanner_exports.write_dicom(path, signal, times_ms, AFFINE, MRAcquisitionType="3D")
        case "scan.PAR":
            scanner_exports.write_parrec(path, signal.astype(np.float32), times_ms)
        case "scan.mat":
            savemat(path, {"scan": signal}, do_compression=True)
        case "scan73.mat":
            scan_files.write_matlab_73(path, scan=signal)
        case "decays.tsv":
            np.savetxt(path, signal[np.load("mask.npy")], "%d", "\t", header="\t".join(map(str, times_ms)), comments="")


if __name__ == "__main__":
    size, spacing_ms, *names = sys.argv[1:]
    if not Path("scan.npy").exists():
        simulate(size, float(spacing_ms))
    for name in names:
        write(Path(name), np.load("scan.npy", mmap_mode="r"), float(spacing_ms) * np.arange(1, ECHOES + 1))
