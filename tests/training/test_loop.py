import json

import numpy as np
import pytest
import safetensors.torch
import torch
from truths import clean_image

from t2spectra import InputError, fit
from t2spectra.cli import main
from t2spectra.core.protocol import Protocol
from t2spectra.estimators.base import Decays
from t2spectra.estimators.card import load_recipe
from t2spectra.estimators.features import features_for, knowledge
from t2spectra.estimators.models import load_model
from t2spectra.simulation.decays import rician
from t2spectra.training.examples import Simulator
from t2spectra.training.loop import train
from t2spectra.training.losses import Objective
from t2spectra.training.networks import build_network
from t2spectra.training.soap import Soap

RECIPE = """
tissue = "broad"
protocol = { echoes = [12, 16], spacing_ms = [9, 11], slice_share = 0.2, snr = [50, 300] }
network = { width = 32, layers = 2 }
data = { validation_signals = 1000, denoised_share = 0.2 }
schedule = { steps = 240, batch = 128, round_steps = 80, learning_rate = 0.01 }
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    (folder / "tiny.toml").write_text(RECIPE)
    assert main(["train", str(folder / "tiny.toml"), "-o", str(folder / "tiny.onnx"), "--threads", "1"]) == 0
    return folder


def test_a_trained_model_fits_and_carries_its_card_but_no_paths(trained, rng):
    protocol, mwf = Protocol.regular(14, 10), np.linspace(0, 0.5, 200)
    signal = rician(clean_image(mwf, protocol), 0.004, rng)
    assert np.corrcoef(fit(signal, protocol.echo_times_ms, model=trained / "tiny.onnx").mwf, mwf)[0, 1] > 0.8
    assert load_model(trained / "tiny.onnx").card.recipe == load_recipe(trained / "tiny.toml")
    assert b"networks.py" not in (trained / "tiny.onnx").read_bytes()
    assert sorted(path.name for path in trained.iterdir()) == ["tiny.onnx", "tiny.toml"]


@pytest.fixture
def killed(trained, tmp_path):
    """The recipe of a run that was killed after its first round, on its way to again.onnx."""

    def kill(*_):
        raise KeyboardInterrupt

    recipe = load_recipe(trained / "tiny.toml")
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "again.onnx", threads=1, progress=kill)
    return recipe


def test_a_checkpoint_goes_on_without_its_recipe(killed, tmp_path, capsys):
    command = ["train", str(tmp_path / "again.checkpoint"), "--threads", "1", "-o"]
    assert main([*command, str(tmp_path / "other.onnx")]) == 1
    assert "again.onnx" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "again.onnx")]) == 0
    assert load_model(tmp_path / "again.onnx").card.recipe == killed
    assert main([*command, str(tmp_path / "again.onnx")]) == 1
    assert "does not exist" in capsys.readouterr().err


def test_a_resumed_run_is_not_held_to_scores_from_another_validation_set(killed, tmp_path):
    path = tmp_path / "again.checkpoint"
    with safetensors.safe_open(path, "pt") as file:
        about = json.loads(file.metadata()["t2spectra"]) | {"best_scores": {"loss": 0.0}}
    safetensors.torch.save_file(safetensors.torch.load(path.read_bytes()), path, {"t2spectra": json.dumps(about)})
    assert train(killed, tmp_path / "again.onnx", threads=1).best_step > 80


def test_a_killed_run_resumes_to_the_same_weights(trained, killed, tmp_path):
    steps = []
    with pytest.raises(InputError, match="another recipe"):
        train(load_recipe(trained / "tiny.toml", data={"seed": 1}), tmp_path / "again.onnx")
    card = train(killed, tmp_path / "again.onnx", threads=1, progress=lambda _, step, __: steps.append(step))
    assert steps == [160, 240]
    assert card.scores == pytest.approx(load_model(trained / "tiny.onnx").card.scores, rel=1e-3)


def test_validation_does_not_reward_wide_intervals(trained):
    recipe = load_recipe(trained / "tiny.toml")
    batch = {name: torch.from_numpy(values) for name, values in Simulator(recipe).validation().items()}
    torch.manual_seed(0)
    network, objective, losses = build_network(recipe, batch["features"].shape[1]), Objective(recipe, "cpu"), []
    with torch.no_grad():
        for margin in (0.7, 1.0):  # both wider than this network's errors need
            network.extras.weight[3:], network.extras.bias[3:] = 0, 3 + np.log(margin)
            losses.append(objective(network, batch, None)[0])
    assert losses[0] < losses[1]


def test_an_existing_model_is_kept(trained, capsys):
    assert main(["train", "-o", str(trained / "tiny.onnx")]) == 1
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused(tmp_path):
    with pytest.raises(InputError, match="no GPU"):
        train(load_recipe("default"), tmp_path / "model.onnx", device="cuda")


def test_soap_beats_adam_on_an_ill_conditioned_regression():
    torch.manual_seed(0)
    inputs = torch.randn(4096, 12) * torch.logspace(0, -2, 12) @ torch.linalg.qr(torch.randn(12, 12))[0]
    targets = inputs @ torch.randn(12, 12)

    def final_loss(kind):
        weights = torch.zeros(12, 12, requires_grad=True)
        optimiser = kind([weights], 0.1)
        for step in range(600):
            optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / 600)
            optimiser.zero_grad()
            rows = torch.randint(4096, (32,))
            (inputs[rows] @ weights - targets[rows]).square().mean().backward()
            optimiser.step()
        return (inputs @ weights - targets).square().mean().item()

    assert final_loss(Soap) < 0.8 * final_loss(torch.optim.Adam)


@pytest.mark.parametrize("echoes", [6, 32, 128])
def test_a_fit_gives_the_network_the_features_of_training_in_fewer_numbers(echoes, rng):
    projection = features_for(load_recipe("default"), Protocol.regular(echoes, 10.0))
    signal = np.exp(-np.arange(echoes) / rng.uniform(3, 30, (40, 1))) + rng.normal(0, 0.01, (40, echoes))
    ones = np.ones(40, np.float32)
    decays, known = Decays.as_measured(np.float32(signal), ones, 150 * ones, ones / 100), knowledge("2d", 1.5, 18, 0.2)
    features, coordinates = projection(decays, known), projection.coordinates(decays)
    assert len(coordinates) < features.shape[1] / 2
    np.testing.assert_allclose(coordinates.T @ projection.basis(known), features, atol=1e-4)
