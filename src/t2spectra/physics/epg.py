"""The extended phase graph of a CPMG train."""

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.compiled import kernel
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import T1_MS
from t2spectra.physics.exponentials import exponentials


def echo_trains(
    protocol: Protocol, t2_ms: ArrayLike, pulses_deg: ArrayLike, t1_ms: ArrayLike = T1_MS, across: bool = False
) -> np.ndarray:
    """Signed echo amplitudes (trains, T2 values, echoes) for unit excitation.

    `pulses_deg` is (trains, pulses): each refocusing angle in turn, the last of which repeats to the train's end.
    `t1_ms` is one value, or one for each T2. `across` follows spins at right angles to the pulses' axis instead, where
    an error of phase puts some.
    """
    t2 = np.atleast_1d(np.asarray(t2_ms, float))
    pulses = np.atleast_2d(np.radians(np.asarray(pulses_deg, float)))
    if protocol.irregular_times_ms:
        return np.tile(exponentials(protocol.echo_times_ms, t2), (len(pulses), 1, 1))
    half_intervals = np.full(protocol.echo_numbers[-1], protocol.spacing_ms / 2)
    half_intervals[0] = protocol.first_interval_ms / 2
    to_echo = np.exp(-half_intervals[:, None] / t2)
    stored = np.exp(-(half_intervals[:, None] + protocol.spacing_ms / 2) / np.broadcast_to(t1_ms, t2.shape))
    echoes = np.empty((len(pulses), len(half_intervals), len(t2)))
    states = np.empty((3, len(stored) // 2 + 2, len(t2)))
    _phase_graph(np.cos(pulses), np.sin(pulses), to_echo, stored, -1.0 if across else 1.0, states, echoes)
    return np.ascontiguousarray(echoes[:, np.array(protocol.echo_numbers) - 1].swapaxes(1, 2))


@kernel
def _phase_graph(
    cosines: np.ndarray,
    sines: np.ndarray,
    to_echo: np.ndarray,
    stored: np.ndarray,
    sign: float,
    states: np.ndarray,
    echoes: np.ndarray,
) -> None:
    """Under the CPMG condition all states are real, and only odd orders meet a pulse: row k is order 2k + 1."""
    trains, count, width = echoes.shape
    dephasing, rephasing, longitudinal = states[0], states[1], states[2]
    for train in range(trains):
        for k in range(len(dephasing)):
            for t in range(width):
                dephasing[k, t] = rephasing[k, t] = longitudinal[k, t] = 0.0
        for t in range(width):
            dephasing[0, t] = to_echo[0, t]
        for n in range(count):
            pulse = min(n, cosines.shape[1] - 1)
            cosine, sine = cosines[train, pulse], sines[train, pulse]
            orders = min(n + 1, count - n)  # higher ones are empty, or cannot return in time
            for k in range(orders):
                for t in range(width):
                    gap = dephasing[k, t] - rephasing[k, t]
                    moved = (cosine - 1) / 2 * gap + sine * longitudinal[k, t]
                    longitudinal[k, t] = (cosine * longitudinal[k, t] - sine / 2 * gap) * stored[n, t]
                    dephasing[k, t] += moved
                    rephasing[k, t] -= moved
            before, after = to_echo[n], to_echo[min(n + 1, count - 1)]
            for k in range(orders, 0, -1):
                for t in range(width):
                    dephasing[k, t] = dephasing[k - 1, t] * before[t] * after[t]
            for t in range(width):
                echoes[train, n, t] = rephasing[0, t] * before[t]
                dephasing[0, t] = sign * echoes[train, n, t] * after[t]
            for k in range(orders):
                for t in range(width):
                    rephasing[k, t] = rephasing[k + 1, t] * before[t] * after[t]
