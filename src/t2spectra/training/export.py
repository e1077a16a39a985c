"""From PyTorch to the ONNX file that fitting runs."""

import logging
from typing import Any

import msgspec
import torch

from t2spectra.core.parallel import warnings_ignored
from t2spectra.estimators.card import CARD_KEY, Card
from t2spectra.training.networks import Network, ProjectedNetwork


def to_onnx(network: Network, card: Card) -> bytes:
    examples = {"features": torch.zeros(5, len(network.shift))}
    sizes: list[dict[int, str] | None] = [{0: "voxels"}]
    if isinstance(network, ProjectedNetwork):
        cutoffs, basis = torch.zeros(1, dtype=torch.int64), torch.zeros(7, len(network.shift))
        examples = {"coordinates": torch.zeros(7, 5), "cutoffs": cutoffs, "basis": basis}
        sizes = [{0: "rank", 1: "voxels"}, None, {0: "rank"}]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings_ignored:  # the exporter's own deprecations
        program = torch.onnx.export(
            network.cpu().eval(),
            tuple(examples.values()),
            input_names=list(examples),
            dynamic_shapes=sizes,
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: Any = program.model_proto
    graph = model.graph
    # The exporter notes stack traces, which hold the paths of the machine that trained.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    model.metadata_props.add(key=CARD_KEY, value=msgspec.json.encode(card).decode())
    return bytes(model.SerializeToString())
