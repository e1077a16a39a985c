"""One label image among several: regions overlap only between layers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Layer:
    source: str  # "tissues", "lesions", "rims", "atlas", "labels", "labels2", ...
    labels: np.ndarray  # integers on the scan's grid; 0 is no region
    names: Mapping[int, str]
