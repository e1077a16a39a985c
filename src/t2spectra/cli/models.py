"""List the shipped models, or show the card of one.

examples:
  t2spectra models
  t2spectra models p2t2-fc
  t2spectra models mine.onnx --json
"""

import argparse
import json
from typing import TYPE_CHECKING, Any

from t2spectra.cli.tables import print_table

if TYPE_CHECKING:
    from t2spectra.estimators.models import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="a shipped model's name, or the path of one")
    parser.add_argument("--json", action="store_true", help="print whole cards, with the tissue prior")


def run(arguments: argparse.Namespace) -> int:
    import msgspec

    from t2spectra.estimators.models import load_model, shipped_models

    models = {name: load_model(name) for name in ([arguments.model] if arguments.model else shipped_models())}
    if arguments.json:
        cards = [{"sha256": model.sha256} | msgspec.to_builtins(model.card) for model in models.values()]
        print(json.dumps(cards[0] if arguments.model else cards, indent=2))
    elif arguments.model:
        print_table(list(_card(models[arguments.model]).items()))
    else:
        columns = ("parameters", "echoes", "spacing (ms)", "SNR", "description")
        rows = [(name, *map(_card(model).__getitem__, columns)) for name, model in models.items()]
        print_table([("name", *columns), *rows])
        print("\nA model's card: t2spectra models NAME. To use one: t2spectra fit ... --model NAME")
    return 0


def _card(model: "Model") -> dict[str, str]:
    card, recipe = model.card, model.card.recipe
    protocol, schedule, data = recipe.protocol, recipe.schedule, recipe.data
    return {
        "name": recipe.name,
        "description": recipe.description,
        "architecture": recipe.network.architecture,
        "parameters": f"{card.parameters:,}",
        "echoes": _span(protocol.echoes),
        "spacing (ms)": _span(protocol.spacing_ms),
        "first echo (spacings)": _span(protocol.first_echo),
        "flip angle (degrees)": _span(protocol.flip_angle_deg),
        "2-D slice profiles": f"{protocol.slice_share:.0%} of decays",
        "SNR": _span(protocol.snr),
        "T1 (ms)": f"{protocol.t1_ms:g}",
        "T2 grid (ms)": f"{_span(recipe.grid.t2_ms)}, in {recipe.grid.bins} bins",
        "cutoffs (ms)": f"{recipe.windows.myelin_cutoff_ms:g} and {recipe.windows.free_water_cutoff_ms:g}",
        "pools (ms)": ", ".join(f"{name} {_span(pool.t2_ms)}" for name, pool in recipe.tissue.pools.items()),
        "training": f"{schedule.steps:,} steps of {schedule.batch:,}, {schedule.optimiser} at "
        f"{schedule.learning_rate:g}, {schedule.loss} loss, seed {data.seed}",
        "data": f"{data.signals:,} fixed signals" if data.signals else "fresh signals in every step",
        "validation": f"step {card.best_step:,}: " + ", ".join(f"{k} {v:.4g}" for k, v in card.scores.items()),
        "made with": ", ".join(f"{package} {version}" for package, version in card.versions.items()),
        "sha256": model.sha256,
    }


def _span(limits: tuple[Any, Any]) -> str:
    return "-".join(f"{value:g}" for value in dict.fromkeys(limits))
