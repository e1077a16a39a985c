"""A model that release 0.1.0 trained still gives the answers that it gave then, and its checkpoint resumes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from t2spectra import Settings, fit
from t2spectra.cli import main
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import Protocol
from t2spectra.estimators.base import Decays
from t2spectra.estimators.models import load_model
from t2spectra.estimators.network import NetworkEstimator

RELEASED = Path(__file__).with_name("0.1.0")
MODEL = RELEASED / "model.onnx"
with np.load(RELEASED / "answers.npz") as archive:
    STORED = dict(archive)
SETTINGS = json.loads(STORED["settings"].item())
TOLERANCES = {"mwf": 1e-4, "mwf_low": 1e-4, "mwf_high": 1e-4, "distribution": 1e-4, "flip_angle_deg": 0.02}


@pytest.mark.parametrize("train", range(4))
@pytest.mark.parametrize("case", range(len(SETTINGS)))
def test_independent_decays_get_the_stored_answers(train, case):
    result = fit(STORED[f"{train}/signal"], STORED[f"{train}/times_ms"], model=str(MODEL), **SETTINGS[case])
    for name, tolerance in TOLERANCES.items():
        np.testing.assert_allclose(result.voxels[name], STORED[f"{train}/{name}"][case], atol=tolerance, err_msg=name)
    np.testing.assert_allclose(result.voxels["noise"], STORED[f"{train}/noise"][case], rtol=2e-3)


@pytest.mark.parametrize("train", range(4))
def test_denoised_decays_get_the_stored_answers(train):
    signal, protocol = STORED[f"{train}/signal"], Protocol.from_echo_times(STORED[f"{train}/times_ms"])
    estimator = NetworkEstimator(
        load_model(MODEL), Plan(Settings(slice_profile="hard", myelin_cutoff_ms=40.0), protocol)
    )
    scale = signal.max(1)
    decays = Decays(signal / scale[:, None], scale, np.full(5, np.nan, "f4"), *STORED[f"{train}/told"])
    np.testing.assert_allclose(estimator(decays)["distribution"], STORED[f"{train}/denoised"], atol=1e-4)


def test_the_checkpoint_resumes_halfway(tmp_path, capsys):
    checkpoint = shutil.copy(RELEASED / "halfway.checkpoint", tmp_path)
    assert main(["train", checkpoint, "-o", str(tmp_path / "halfway.onnx"), "--threads", "1"]) == 0
    rounds = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Training")]
    assert len(rounds) == 1 and rounds[0].endswith("200/200")
    resumed, unbroken = (load_model(path).card for path in (tmp_path / "halfway.onnx", MODEL))
    assert (resumed.recipe, resumed.parameters) == (unbroken.recipe, unbroken.parameters)
    assert resumed.scores["loss"] == pytest.approx(unbroken.scores["loss"], rel=0.05)
