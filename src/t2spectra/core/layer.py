"""One label image among several: regions overlap only between layers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Layer:
    source: str  # "tissues", "lesions", "rims", "atlas", "labels", "labels2", ...
    labels: np.ndarray  # integers on the scan's grid; 0 is no region
    names: Mapping[int, str]


def places_of(wanted: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Where in a flat array each of the `wanted` labels lies, found by one sort."""
    labelled = np.flatnonzero(labels)
    places = labelled[np.argsort(labels[labelled], kind="stable")]
    starts, stops = (np.searchsorted(labels[places], wanted, side) for side in ("left", "right"))
    return [places[start:stop] for start, stop in zip(starts, stops, strict=True)]
