"""The state of a training run on disk, as safetensors, so that a killed run goes on where it was."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from t2spectra.core.errors import InputError
from t2spectra.core.versions import FORMAT_VERSIONS, stored_version
from t2spectra.estimators.card import Recipe
from t2spectra.io.staging import replacing


@dataclass
class Run:
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    step: int
    best_step: int
    best_scores: dict[str, float]
    best_weights: dict[str, Tensor]

    def save(self, path: Path, recipe: Recipe) -> None:
        groups = {"network": self.network.state_dict(), "best": self.best_weights}
        groups |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{group}/{key}": value.contiguous() for group in groups for key, value in groups[group].items()}
        about = {"format_version": FORMAT_VERSIONS["checkpoint"], "recipe": recipe, "step": self.step}
        about |= {"best_step": self.best_step, "best_scores": self.best_scores}
        write_whole(path, safetensors.torch.save(tensors, {"t2spectra": msgspec.json.encode(about).decode()}))

    def restore(self, path: Path, recipe: Recipe) -> None:
        if stored_recipe(path) != recipe:
            raise InputError(
                f"{path} belongs to another recipe. To go on with that one, give the checkpoint in the recipe's place; "
                "to start afresh, choose another output."
            )
        about = _about(path)
        groups: dict[str, dict[str, Tensor]] = {}
        for name, tensor in safetensors.torch.load(path.read_bytes()).items():
            group, key = name.split("/")
            groups.setdefault(group, {})[key] = tensor
        self.network.load_state_dict(groups.pop("network"))
        self.best_weights = groups.pop("best")
        states = {int(index): state for index, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})
        self.step, self.best_step, self.best_scores = about["step"], about["best_step"], about["best_scores"]


def stored_recipe(path: Path) -> Recipe:
    return msgspec.convert(_about(path)["recipe"], Recipe)


def _about(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            about: dict[str, Any] = json.loads((file.metadata() or {})["t2spectra"])
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError(f"{path} is not a t2spectra checkpoint. Move it away, to start afresh.") from error
    stored_version(about, "checkpoint", path)
    return about


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
