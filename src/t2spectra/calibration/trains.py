"""Echo trains for any pulses, T1 and T2, from tables that are simulated once."""

import numpy as np

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses
from t2spectra.physics.dictionary import cubic_weights, node_trains, node_weights

T1_NODES_MS = ((4000, 5000), (450, 2500), (190, 1300), (125, 900))  # of tissue and fluid; rates lie between these
LONGEST_FLUID_MS = 6000.0
T2_STEP = 0.3  # of the table, in log T2


class Trains:
    def __init__(self, protocol: Protocol) -> None:
        self.log_t2 = np.arange(np.log(protocol.spacing_ms / 5), np.log(LONGEST_FLUID_MS) + 2 * T2_STEP, T2_STEP)
        nodes = [Physics(Pulses(None, 0.5), *t1s) for t1s in T1_NODES_MS]
        self._tables = np.array([node_trains(protocol, np.exp(self.log_t2), node) for node in nodes], np.float32)
        self._rates = 1000 / np.array([node.t1_at(np.exp(self.log_t2)) for node in nodes])

    def table(self, physics: Physics) -> np.ndarray:
        """(nodes, T2 values, echoes), by Lagrange interpolation in each T2's own rate of T1."""
        rates, own = self._rates, np.eye(len(self._rates))[..., None]
        factors = (1000 / physics.t1_at(np.exp(self.log_t2)) - rates) / (rates[:, None] - rates + own)
        return np.asarray(np.einsum("rt,rnte->nte", np.where(own, 1, factors).prod(1, np.float32), self._tables))

    def pools(self, log_t2: np.ndarray) -> np.ndarray:
        """How much of each tabulated T2 (last axis) is in a pool at each `log_t2`."""
        first, weights = cubic_weights(((log_t2 - self.log_t2[0]) / T2_STEP).clip(1, len(self.log_t2) - 2.001))
        spread = np.zeros((*log_t2.shape, len(self.log_t2)))
        np.put_along_axis(spread, first[..., None] + np.arange(4), weights, -1)
        return spread


def mixing(angles_deg: np.ndarray, physics: Physics) -> np.ndarray:
    """How much of each of a table's nodes is in the train at each angle."""
    return node_weights(angles_deg, physics.pulses, uneven_nodes=True).astype(np.float32)
