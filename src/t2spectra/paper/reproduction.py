"""One run of the experiments: its sizes, its models, and the folder from which it resumes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np
from msgspec import structs

from t2spectra.core.errors import InputError, require_extra
from t2spectra.core.parallel import Progress, no_progress
from t2spectra.core.versions import FORMAT_VERSIONS
from t2spectra.estimators.card import Architecture, Recipe, load_recipe
from t2spectra.estimators.models import load_model, shipped_models
from t2spectra.io.staging import replacing
from t2spectra.workflows.candidates import Candidate
from t2spectra.workflows.evaluate import Errors

SHIPPED_RECIPE = "p2t2-fc"  # the other shipped models differ from it in architecture and spacing alone
VARYING_MS = (5.0, 15.0)


@dataclass(frozen=True)
class Sizes:
    decays: int  # at each SNR
    phantoms: int
    steps: int | None  # of training, for models that are not shipped; None is as many as those had


FULL = Sizes(decays=140_000, phantoms=50, steps=None)
QUICK = Sizes(decays=5_000, phantoms=3, steps=200)


@dataclass
class Reproduction:
    folder: Path
    sizes: Sizes = FULL
    seed: int = 0
    retrain: Recipe | None = None  # whose data and schedule replace those of the shipped models
    device: str = "cpu"  # for training
    threads: int | None = None
    progress: Progress = no_progress
    trainings: int = 1  # of P2T2-FC and of MIML at 12 ms, each from another seed
    used: dict[str, Candidate] = field(default_factory=dict)  # of the shipped models

    def references(self, *others: str) -> list[Candidate]:
        """The default network and NNLS."""
        candidates = [Candidate.named(name, threads=self.threads) for name in ("default", "nnls", *others)]
        self.used["default"] = candidates[0]
        return candidates

    def p2t2(self, architecture: Architecture, spacing_ms: tuple[float, float] = VARYING_MS) -> Candidate:
        return self._network(architecture, architecture, spacing_ms, as_shipped=spacing_ms == VARYING_MS)

    def variable_miml(self, spacing_ms: tuple[float, float] = VARYING_MS) -> Candidate:
        return self._network("miml-variable", "miml", spacing_ms, as_shipped=spacing_ms == VARYING_MS)

    def fixed_miml(self, spacing_ms: float, as_shipped: bool = True) -> Candidate:
        """Without `as_shipped`, it is trained just as long as the other models that are made for this run."""
        return self._network(f"miml-{spacing_ms:.4g}ms", "miml", (spacing_ms, spacing_ms), as_shipped)

    def retrained_pairs(self) -> list[dict[str, Candidate]]:
        """For each further training, the two models by the names of their first."""
        return [
            {
                "p2t2-fc": self._trained(f"p2t2-fc-seed{seed}", "p2t2-fc", VARYING_MS, seed),
                "miml-12ms": self._trained(f"miml-12ms-seed{seed}", "miml", (12.0, 12.0), seed),
            }
            for seed in range(1, self.trainings)
        ]

    def errors(self, about: Any, candidate: Candidate, measure: Callable[[], Errors]) -> Errors:
        """What `measure` gives, kept for as long as the test that `about` describes and the candidate stay the same."""
        path = self.folder / "errors" / f"{_digest(about, candidate.identity)}.npz"
        if not path.exists():
            errors: dict[str, Any] = measure()
            with replacing(path) as partial:
                np.savez(partial, **errors)
        try:
            with path.open("rb") as stream, np.load(stream) as stored:
                return dict(stored)
        except (BadZipFile, ValueError, EOFError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it, and run the same command again.") from error

    def _network(
        self, name: str, architecture: Architecture, spacing_ms: tuple[float, float], as_shipped: bool
    ) -> Candidate:
        shipped = name in shipped_models() and not self.retrain and (as_shipped or not self.sizes.steps)
        if shipped and load_model(name).card.recipe.protocol.spacing_ms == spacing_ms:
            self.used[name] = Candidate.named(name, extrapolate=True, threads=self.threads)
            return self.used[name]
        return self._trained(name, architecture, spacing_ms)

    def _trained(
        self, name: str, architecture: Architecture, spacing_ms: tuple[float, float], seed: int = 0
    ) -> Candidate:
        paper = load_recipe(SHIPPED_RECIPE)
        base = self.retrain or paper
        recipe = structs.replace(
            paper,
            name=name,
            description="Trained by `t2spectra reproduce`.",
            protocol=structs.replace(paper.protocol, spacing_ms=spacing_ms),
            network=structs.replace(base.network, architecture=architecture),
            data=structs.replace(base.data, denoised_share=0.0, seed=base.data.seed + seed),
            schedule=structs.replace(base.schedule, steps=self.sizes.steps or base.schedule.steps),
        )
        path = self.folder / "models" / f"{name}-{_digest(recipe)}.onnx"
        if not path.exists():
            require_extra("train", "torch", "onnxscript", "safetensors")
            from t2spectra.training.loop import train

            def progress(_: str, done: int, total: int) -> None:
                self.progress(f"Training {name}", done, total)

            train(recipe, path, device=self.device, threads=self.threads, progress=progress)
        return replace(Candidate.named(path, extrapolate=True, threads=self.threads), name=name)


def _digest(*parts: Any) -> str:
    versions = FORMAT_VERSIONS["reproduction"], version("t2spectra")
    return hashlib.sha256(msgspec.json.encode([*versions, parts])).hexdigest()[:16]
