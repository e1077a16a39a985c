"""Made the files in 0.1.0/, with that release (commit 26d3375) installed. They are never made again.

python tests/released/make.py tests/released/0.1.0
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np

from t2spectra import Settings, fit
from t2spectra.cli import main
from t2spectra.estimators.base import Decays
from t2spectra.estimators.card import load_recipe
from t2spectra.estimators.models import load_model
from t2spectra.estimators.network import NetworkEstimator
from t2spectra.training.loop import train

RECIPE = """\
protocol = { echoes = [8, 48], spacing_ms = [5, 15], first_echo = [0.7, 3], slice_share = 0.4, snr = [30, 500] }
network = { width = 12, layers = 1 }
grid = { bins = 24 }
data = { validation_signals = 256, denoised_share = 0.3 }
schedule = { steps = 200, batch = 128, round_steps = 100, learning_rate = 0.02 }
tissue = "broad"
"""
TRAINS_MS = [10.0 * np.arange(1, 33), 14.0 * np.arange(1, 9), 6.0 * np.arange(2, 46), 9 + 7.0 * np.arange(20)]
SETTINGS = [
    {"slice_profile": "hard"},
    {"slice_profile": "2d"},
    {"slice_profile": "auto"},
    {"slice_profile": "2d", "refocusing_width": 1.5},
    {"slice_profile": "hard", "flip_angle_deg": 150.0},
    {"slice_profile": "hard", "myelin_cutoff_ms": 25.0},
]
ANSWERS = ("mwf", "mwf_low", "mwf_high", "flip_angle_deg", "noise", "distribution")
rng = np.random.default_rng(0)


def decays(times_ms, count):
    """Two pools, with the odd-even wobble of imperfect pulses, from very noisy to nearly clean."""
    mwf, wobble = rng.uniform(0, [0.3, 0.1], (count, 2)).T[..., None]
    clean = mwf * np.exp(-times_ms / 18) + (1 - mwf) * np.exp(-times_ms / rng.uniform(60, 120, (count, 1)))
    clean *= 1 - wobble * (-0.7) ** np.arange(len(times_ms))
    return np.float32(1000 * np.abs(rng.normal(clean, np.geomspace(0.02, 0.001, count)[:, None])))


def run(command):
    assert main(command.split()) == 0


def interrupt(*_):
    raise KeyboardInterrupt


def make_model():
    Path("tiny.toml").write_text(RECIPE)
    run("train tiny.toml -o model.onnx --threads 1")
    with suppress(KeyboardInterrupt):
        train(load_recipe("tiny.toml"), Path("halfway.onnx"), threads=1, progress=interrupt)
    Path("tiny.toml").unlink()


def make_answers():
    answers = {"settings": json.dumps(SETTINGS)}
    for index, times_ms in enumerate(TRAINS_MS):
        signal = decays(times_ms, 5)
        answers |= {f"{index}/times_ms": times_ms, f"{index}/signal": signal}
        results = [fit(signal, times_ms, model="model.onnx", **settings) for settings in SETTINGS]
        answers |= {f"{index}/{name}": [result.voxels[name] for result in results] for name in ANSWERS}

        # What the spatial step tells the network, without that step, which is no part of a model.
        settings = Settings(slice_profile="hard", myelin_cutoff_ms=40.0)
        scale, noise = signal.max(1), np.geomspace(0.03, 0.002, 5, dtype="f4")
        kept, left = np.linspace(0.5, 5, 5, dtype="f4"), np.linspace(0.1, 0.5, 5, dtype="f4")
        told = Decays(signal / scale[:, None], scale, np.full(5, np.nan, "f4"), noise, kept, left)
        outputs = NetworkEstimator(load_model("model.onnx"), results[0].protocol, settings)(told)
        answers |= {f"{index}/told": [noise, kept, left], f"{index}/denoised": outputs["distribution"]}
    np.savez_compressed("answers.npz", **answers)


def make_results():
    times_ms, anat = TRAINS_MS[1], Path("study/sub-01/anat")
    anat.mkdir(parents=True)
    image, affine = decays(times_ms, 24).reshape(4, 3, 2, -1), np.diag([1.5, 1.5, 3, 1])
    Path("study/dataset_description.json").write_text('{"Name": "Simulated", "BIDSVersion": "1.11.0"}\n')
    for echo, time_ms in enumerate(times_ms):
        nib.save(nib.Nifti1Image(image[..., echo], affine), anat / f"sub-01_echo-{echo + 1}_MESE.nii")
        (anat / f"sub-01_echo-{echo + 1}_MESE.json").write_text(json.dumps({"EchoTime": time_ms / 1000}) + "\n")
    labels = anat / "sub-01_desc-two_dseg.nii"
    nib.save(nib.Nifti1Image(np.uint8(np.arange(24).reshape(4, 3, 2) % 3), affine), labels)
    echoes = " ".join(map(str, sorted(anat.glob("*MESE.nii"))))
    run(f"fit {echoes} --mask {labels} --labels {labels} --model model.onnx --no-report -o result")
    run("bids study derivative participant --method nnls --labels-filter desc-two --no-report")
    run("bids study derivative group")

    rows = [",".join(map(str, row)) for row in np.c_[times_ms, decays(times_ms, 3).T]]
    Path("decays.csv").write_text("\n".join(["TE (ms),left,right,middle", *rows]) + "\n")
    run("fit decays.csv --method nnls --no-report -o table")
    Path("decays.csv").unlink()
    run("simulate decays --count 6 --snr 50,200 -o set")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    make_model()
    make_answers()
    make_results()
