"""Training a network from a recipe."""

import copy
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import Progress, no_progress, one_blas_thread, thread_count
from t2spectra.core.versions import FORMAT_VERSIONS
from t2spectra.estimators.card import Card, Recipe, Schedule
from t2spectra.training.checkpoint import Run, write_whole
from t2spectra.training.examples import Examples, Simulator
from t2spectra.training.export import to_onnx
from t2spectra.training.losses import Objective
from t2spectra.training.networks import Network, build_network
from t2spectra.training.soap import Soap

WARM_UP_SHARE, WARM_UP_STEPS = 0.05, 200


def train(
    recipe: Recipe, path: Path, *, device: str = "cpu", threads: int | None = None, progress: Progress = no_progress
) -> Card:
    """Write the weights that did best on the validation set to `path`, as ONNX.

    A checkpoint lies beside it until then; the same call picks that up and ends as an unbroken run would.
    """
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("The device 'cuda' was asked for, but PyTorch finds no GPU. Use --device cpu.")
    path.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = path.with_suffix(".checkpoint")
    torch.set_num_threads(thread_count(threads))
    torch.set_flush_denormal(True)  # or the CPU slows several times over
    try:
        with one_blas_thread:
            network, run = _optimise(recipe, checkpoint, device, progress)
    finally:
        torch.set_flush_denormal(False)
    network.load_state_dict(run.best_weights)
    card = Card(
        format_version=FORMAT_VERSIONS["model"],
        recipe=recipe,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        best_step=run.best_step,
        scores=run.best_scores,
        versions={package: version(package) for package in ("t2spectra", "torch")},
    )
    write_whole(path, to_onnx(network, card))
    checkpoint.unlink()
    return card


def _optimise(recipe: Recipe, checkpoint: Path, device: str, progress: Progress) -> tuple[Network, Run]:
    schedule, simulator, objective = recipe.schedule, Simulator(recipe), Objective(recipe, device)
    validation = _tensors(simulator.validation(), device)
    torch.manual_seed(recipe.data.seed)
    network = build_network(recipe, validation["features"].shape[1]).to(device)
    if recipe.network.standardise:
        network.prepare_for(validation["features"])
    optimiser = (Soap if schedule.optimiser == "soap" else torch.optim.Adam)(
        network.parameters(), schedule.learning_rate
    )
    run = Run(network, optimiser, 0, 0, {"loss": np.inf}, {})
    if checkpoint.exists():
        run.restore(checkpoint, recipe)
        # Another release may simulate another validation set, on which the stored scores would be out of reach.
        best = copy.deepcopy(network)
        best.load_state_dict(run.best_weights)
        run.best_scores = _scores(objective, best, validation)
    fixed = simulator.fixed_set(recipe.data.signals) if recipe.data.signals else None

    while run.step < schedule.steps:
        index, steps = run.step // schedule.round_steps, min(schedule.round_steps, schedule.steps - run.step)
        examples = _tensors(fixed or simulator.training(index, steps * schedule.batch // schedule.passes), device)
        for batch in _batches(examples, steps, schedule.batch, np.random.default_rng([recipe.data.seed, index])):
            optimiser.param_groups[0]["lr"] = _learning_rate(schedule, run.step)
            optimiser.zero_grad()
            objective(network, batch, run.step)[0].backward()
            if schedule.optimiser == "soap":
                torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimiser.step()
            run.step += 1
        scores = _scores(objective, network, validation)
        if not np.isfinite(loss := scores["loss"]):
            raise InputError(f"Training diverged by step {run.step}. Lower `schedule.learning_rate` in the recipe.")
        if loss < run.best_scores["loss"]:
            run.best_step, run.best_scores = run.step, scores
            run.best_weights = {name: value.clone() for name, value in network.state_dict().items()}
        run.save(checkpoint, recipe)
        progress(f"Training, validation loss {loss:.4f}", run.step, schedule.steps)
    return network, run


@torch.no_grad()
def _scores(objective: Objective, network: Network, validation: dict[str, Tensor]) -> dict[str, float]:
    loss, scores = objective(network, validation, None)
    return {name: float(value) for name, value in ({"loss": loss} | scores).items()}


def _learning_rate(schedule: Schedule, step: int) -> float:
    if not schedule.decay:
        return schedule.learning_rate
    warm_up = (step + 1) / min(WARM_UP_STEPS, WARM_UP_SHARE * schedule.steps)
    return schedule.learning_rate * min(warm_up, 1 - step / schedule.steps)


def _tensors(examples: Examples, device: str) -> dict[str, Tensor]:
    return {name: torch.from_numpy(values).to(device) for name, values in examples.items()}


def _batches(
    examples: dict[str, Tensor], steps: int, size: int, rng: np.random.Generator
) -> Iterator[dict[str, Tensor]]:
    order = torch.from_numpy(np.resize(rng.permutation(len(examples["features"])), (steps, size)))
    for rows in order.to(examples["features"].device):
        yield {name: values.index_select(0, rows) for name, values in examples.items()}
