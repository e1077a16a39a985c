"""The paper's networks, loss and recipe, and the weights that are shipped for them."""

import numpy as np
import pytest
import torch
from msgspec import structs
from scipy import stats

from t2spectra.estimators.card import load_recipe
from t2spectra.estimators.models import load_model
from t2spectra.simulation.pools import T2_MS
from t2spectra.training import loop
from t2spectra.training.examples import Simulator
from t2spectra.training.losses import Objective, paper_loss
from t2spectra.training.networks import build_network
from t2spectra.workflows.candidates import Candidate
from t2spectra.workflows.evaluate import evaluate
from t2spectra.workflows.simulate import design_from, simulate_decays

PARAMETERS = {
    "p2t2-fc": 744_448 + 20 * 256,  # the paper's count leaves out the weights of the 20 echo times
    "p2t2-convfc": 349_699,
    "miml-variable": 349_696,
    "miml-12ms": 349_696,
    "miml-10ms": 349_696,
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_architecture_has_the_papers_size(name):
    recipe = load_recipe(name, data={"validation_signals": 8})
    network = build_network(recipe, Simulator(recipe).validation()["features"].shape[1])
    assert sum(parameter.numel() for parameter in network.parameters()) == PARAMETERS[name]
    assert load_model(name).card.parameters == PARAMETERS[name]


@pytest.mark.parametrize("name", PARAMETERS)
def test_shipped_weights_come_from_their_recipes_which_share_a_schedule(name):
    recipe, main = load_recipe(name), load_recipe("p2t2-fc")
    assert load_model(name).card.recipe == recipe
    assert (recipe.schedule, recipe.data, recipe.tissue) == (main.schedule, main.data, main.tissue)
    assert structs.replace(recipe.protocol, spacing_ms=(5, 15)) == main.protocol == load_recipe("paper").protocol


def test_the_loss_is_scipys_wasserstein_distance_plus_the_weighted_mse(rng):
    estimate, truth = rng.dirichlet(np.full(60, 0.1), (2, 7))
    distances = [stats.wasserstein_distance(T2_MS, T2_MS, *pair) for pair in zip(estimate, truth, strict=True)]
    loss = paper_loss(*map(torch.from_numpy, (estimate, truth, T2_MS)))
    assert float(loss) == pytest.approx(np.mean(distances) + 1e5 * np.mean((estimate - truth) ** 2))


def test_the_shipped_models_lead_in_on_the_likelihood_and_are_judged_on_the_papers_loss():
    recipe = load_recipe("miml-12ms", data={"validation_signals": 64})
    batch = {name: torch.from_numpy(values) for name, values in Simulator(recipe).validation().items()}
    network, objective = build_network(recipe, 20), Objective(recipe, "cpu")
    turn = round(recipe.schedule.lead_in * recipe.schedule.steps)
    with torch.no_grad():
        papers = paper_loss(*network(batch["features"]), batch["distribution"], torch.tensor(T2_MS).float())
        before, after, judged = (objective(network, batch, step)[0] for step in (turn - 1, turn, None))
    assert after == judged == papers > 10 * before


def test_the_preset_is_the_published_recipe():
    recipe = load_recipe("paper")
    schedule = recipe.schedule
    assert recipe.data.signals == 1_400_000 == schedule.round_steps * schedule.batch
    assert schedule.steps / schedule.round_steps == 1000
    assert (schedule.optimiser, schedule.learning_rate, schedule.decay, schedule.loss) == ("adam", 1e-4, False, "paper")
    assert (recipe.protocol.snr, recipe.protocol.spacing_ms) == ((80, 200), (5, 15))


def test_the_preset_learns_from_a_fixed_set_and_keeps_its_best_epoch(tmp_path):
    small = {"signals": 512, "validation_signals": 256}
    short = {"steps": 128, "round_steps": 16, "batch": 64}
    recipe = load_recipe("paper", data=small, schedule=short, network={"architecture": "miml"})
    losses = []
    card = loop.train(
        recipe, tmp_path / "m.onnx", threads=1, progress=lambda stage, *_: losses.append(float(stage.split()[-1]))
    )
    assert card.best_step == 16 * (np.argmin(losses) + 1)
    assert card.scores["loss"] < 0.9 * losses[0]


def test_the_shipped_p2t2_is_as_accurate_as_published_and_gains_from_its_echo_times():
    names = ("p2t2-fc", "p2t2-convfc", "miml-12ms", "miml-variable")
    rows = evaluate(simulate_decays(design_from(snr_levels=[80]), 10_000), list(map(Candidate.named, names)))
    for row in rows[:3]:
        assert row["distribution_mse"] < 0.00120
        assert row["mwf_squared_error"] < 1.1 * 0.00183  # a mean of so few is good to about 3%
    assert rows[3]["distribution_mse"] > 1.3 * rows[0]["distribution_mse"]
