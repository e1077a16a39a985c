"""Writers of small synthetic BIDS datasets."""

import csv
import json
import os
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np

SHAPE = (10, 10, 2)
AFFINE = np.array([[0.9, 0.1, 0, -80], [-0.1, 0.9, 0.2, -100], [0, -0.05, 3, 12], [0, 0, 0, 1]])
TIMES_MS = 12.0 * np.arange(1, 17)
ACQUISITION = {"Manufacturer": "Philips", "MagneticFieldStrength": 3, "MRAcquisitionType": "3D", "RepetitionTime": 1.2}


def write_json(path, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(fields))
    return path


def folder_of(root, name, datatype="anat"):
    return root.joinpath(*(part for part in name.split("_") if part.startswith(("sub-", "ses-"))), datatype)


def write_image(root, name, values=1.0, **sidecar):
    """`name` ends with the suffix; `values` is broadcast to the grid."""
    path = folder_of(root, name, "fmap" if name.endswith("TB1map") else "anat") / f"{name}.nii.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nib.Nifti1Image(np.broadcast_to(values, SHAPE).astype(np.float32), AFFINE)
    image.header.set_xyzt_units("mm", "sec")
    nib.save(image, path)
    if sidecar:
        write_json(path.with_name(f"{name}.json"), **sidecar)
    return path


def echoes(mwf=0.15, seed=0):
    """Two pools under perfect refocusing, at an SNR of about 400."""
    decay = 1000 * (mwf * np.exp(-TIMES_MS / 20) + (1 - mwf) * np.exp(-TIMES_MS / 80))
    return decay + np.random.default_rng(seed).normal(0, 2, (*SHAPE, len(TIMES_MS)))


def write_scan(root, name, mwf=0.15, seed=0, part=""):
    """A file for each echo. Their times, and all else, are inherited from the top folder."""
    signal = echoes(mwf, seed)
    return [write_image(root, f"{name}_echo-{n + 1}{part}_MESE", signal[..., n]) for n in range(len(TIMES_MS))]


def write_study(root, names):
    write_json(root / "dataset_description.json", Name="Synthetic", BIDSVersion="1.11.0")
    write_json(root / "MESE.json", **ACQUISITION)
    for number, time_ms in enumerate(TIMES_MS, 1):
        write_json(root / f"echo-{number}_MESE.json", EchoTime=time_ms / 1000)
    for seed, name in enumerate(names):
        write_scan(root, name, seed=seed)
    return root


def read_table(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def read_map(output, name):
    return nib.load(folder_of(output, name) / f"{name}.nii.gz").get_fdata()


def validator_errors(dataset):
    """By the BIDS validator's own script, without its leave to use the network."""
    import bids_validator_deno
    from deno import find_deno_bin

    script = Path(bids_validator_deno.__file__).with_name("bids-validator.js")
    command = [find_deno_bin(), "run", "--allow-read", "--allow-env", "--allow-run=git", script, "--json", dataset]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"})
    report = json.loads(done.stdout)
    assert report["summary"]["totalFiles"] > 50
    return [(issue["code"], issue["location"]) for issue in report["issues"]["issues"] if issue["severity"] == "error"]
