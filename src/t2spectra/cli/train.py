"""Train a network on simulated decays (needs the train extra).

examples:
  t2spectra train default -o default.onnx      rebuild the shipped network
  t2spectra train my-tissue.toml -o mine.onnx  then: t2spectra fit ... --model mine.onnx

After an interruption, the same command goes on from the last checkpoint.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from t2spectra.core.errors import InputError, require_extra

if TYPE_CHECKING:
    from t2spectra.estimators.card import Recipe

PACKAGES = ("torch", "onnxscript", "safetensors")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", nargs="?", default="default", help="a TOML file, a shipped recipe, or a checkpoint")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the model file to write (.onnx)")
    parser.add_argument("--steps", type=int, help="instead of the recipe's")
    parser.add_argument("--seed", type=int, help="instead of the recipe's")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, help="all cores if not given")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing model")


def run(arguments: argparse.Namespace) -> int:
    from t2spectra.cli.progress import progress_bar
    from t2spectra.core.settings import Settings
    from t2spectra.io.staging import named_output

    recipe = _recipe(arguments)
    threads, output = Settings(threads=arguments.threads).threads, arguments.output
    if output.suffix.lower() != ".onnx":
        raise InputError(f"The output, {output}, is the model's file. Give a name that ends in .onnx.")
    with named_output(output, arguments.overwrite), progress_bar(log_lines=True) as progress:
        require_extra("train", *PACKAGES)
        from t2spectra.training.loop import train

        card = train(recipe, output, device=arguments.device, threads=threads, progress=progress)
    scores = ", ".join(f"{name} {value:.4g}" for name, value in card.scores.items())
    print(f"Wrote {output}: {card.parameters:,} parameters, from step {card.best_step:,}. Validation: {scores}.")
    return 0


def _recipe(arguments: argparse.Namespace) -> "Recipe":
    from t2spectra.estimators.card import load_recipe

    if (path := Path(arguments.recipe)).suffix != ".checkpoint":
        return load_recipe(arguments.recipe, schedule={"steps": arguments.steps}, data={"seed": arguments.seed})
    if not path.is_file():
        raise InputError(f"{path} does not exist. A run removes its checkpoint when it has written its model.")
    is_beside = path.resolve() == arguments.output.with_suffix(".checkpoint").resolve()
    if not is_beside or (arguments.steps, arguments.seed) != (None, None):
        raise InputError(f"To go on from {path}, give -o {path.with_suffix('.onnx')}, and neither --steps nor --seed.")
    require_extra("train", *PACKAGES)
    from t2spectra.training.checkpoint import stored_recipe

    return stored_recipe(path)
