"""The echoes of water pools (the paper's equation 10), and their noise."""

from dataclasses import replace

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import scratch
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import TEXTBOOK, Physics, SliceProfile
from t2spectra.physics.dictionary import cubic_weights, node_trains, node_weights
from t2spectra.simulation.pools import Pools

T2_NODES = 56
T2_NODES_MS = np.geomspace(0.7, 12_000, T2_NODES)
_STEPS_PER_NODE = 4096
_CUBIC = cubic_weights((np.arange(_STEPS_PER_NODE) + 0.5) / _STEPS_PER_NODE)[1].astype(np.float32)
_POINTS, _SHARES = np.polynomial.hermite_e.hermegauss(5)


class Scanner:
    """Simulates one protocol, by interpolating a table of its hard-pulse echo trains."""

    def __init__(self, protocol: Protocol, physics: Physics = TEXTBOOK, phase_error_deg: float = 0.0) -> None:
        self.protocol, self._pulses = protocol, physics.pulses
        phase = np.radians(phase_error_deg)
        parts = [(False, np.cos(phase)), (True, np.sin(phase))][: 2 if phase else 1]
        trains = [share * node_trains(protocol, T2_NODES_MS, physics, across) for across, share in parts]
        self._trains = np.concatenate(trains, -1, dtype=np.float32)

    def decays(
        self, pools: Pools, flip_angle_deg: np.ndarray | float, profile: SliceProfile | None = None
    ) -> np.ndarray:
        """Noiseless echoes (voxels, echoes) at one angle, or one for each voxel. `profile` replaces the scanner's."""
        angles = np.broadcast_to(flip_angle_deg, len(pools))
        tabulated = np.linspace(angles.min(), angles.max(), int(np.ceil(np.ptp(angles))) + 1)
        rows = (angles - tabulated[0]) * ((len(tabulated) - 1) / (np.ptp(angles) or 1))
        pulses = replace(self._pulses, profile=profile) if profile else self._pulses
        return self.mix(pools, node_weights(tabulated, pulses), rows)

    def mix(self, pools: Pools, pulses: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Echoes for each voxel's row of `pulses` (see `node_weights`); a row between two is interpolated.

        They keep their sign, unless there is an error of phase.
        """
        table = np.tensordot(pulses.astype(np.float32), self._trains, 1)
        echoes = np.zeros((len(pools), table.shape[-1]), np.float32)
        _integrate(pools.fraction, pools.t2_ms, pools.width_ms, rows.astype(float), table, echoes)
        return echoes if echoes.shape[1] == self.protocol.echoes else np.hypot(*np.hsplit(echoes, 2))


@kernel
def _integrate(
    fraction: np.ndarray,
    t2_ms: np.ndarray,
    width_ms: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    echoes: np.ndarray,
) -> None:
    """Gauss-Hermite quadrature over each pool, gathered on the T2 nodes so that each train is added once."""
    per_log = 1 / np.log(T2_NODES_MS[1] / T2_NODES_MS[0])
    mass = scratch(T2_NODES, np.float32)
    for voxel in range(len(echoes)):
        for pool in range(fraction.shape[1]):
            for point in range(len(_POINTS) if fraction[voxel, pool] > 0 else 0):
                t2 = max(t2_ms[voxel, pool] + _POINTS[point] * width_ms[voxel, pool], T2_NODES_MS[0])
                position = min(max(np.log(t2 / T2_NODES_MS[0]) * per_log, 1.0), T2_NODES - 2.001)
                share = np.float32(fraction[voxel, pool] * _SHARES[point] / np.sqrt(2 * np.pi))
                step = int(position * _STEPS_PER_NODE)
                for k in range(4):
                    mass[step // _STEPS_PER_NODE - 1 + k] += share * _CUBIC[step % _STEPS_PER_NODE, k]
        row = int(rows[voxel])
        above, beyond = min(row + 1, len(table) - 1), np.float32(rows[voxel] - row)
        for node in range(T2_NODES):
            if mass[node] != 0:
                far = mass[node] * beyond
                near, mass[node] = mass[node] - far, 0
                for e in range(echoes.shape[1]):
                    echoes[voxel, e] += near * table[row, node, e] + far * table[above, node, e]


def rician(signal: np.ndarray, noise: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
    """The magnitude of the signal plus complex Gaussian noise, of this standard deviation in each channel."""
    channels = rng.standard_normal((2, *signal.shape), np.float32)
    channels *= noise
    channels[0] += signal
    np.square(channels, out=channels)
    return np.sqrt(channels[0] + channels[1])


def sum_of_squares(signal: np.ndarray, noise: float, coils: int, rng: np.random.Generator) -> np.ndarray:
    """The magnitude that this many coils give, each with noise of its own."""
    others = rng.standard_gamma(coils - 1, signal.shape, np.float32) * np.float32(2 * noise**2)
    return np.sqrt(rician(signal, noise, rng) ** 2 + others)
