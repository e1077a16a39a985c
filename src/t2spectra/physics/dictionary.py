"""Tables of echo trains over flip angle and T2.

Any pulses give a mixture of hard-pulse trains, so those are simulated once, at `NODES_DEG`, and weighted.
"""

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import TEXTBOOK, Physics, Pulses
from t2spectra.physics import slices
from t2spectra.physics.epg import echo_trains

NODE_STEP_DEG = 2.0
NODES_DEG = NODE_STEP_DEG * np.arange(-1, 180 / NODE_STEP_DEG + 3)  # 0 to 180, with the margin that a cubic needs
FIRST_PULSES_DEG = (180, 0, 90)  # a train is linear in its first pulse's three pathways, which these span


def dictionary(protocol: Protocol, t2_ms: ArrayLike, angles_deg: ArrayLike, physics: Physics = TEXTBOOK) -> np.ndarray:
    """Echo trains (angles, T2 values, echoes)."""
    angles, pulses = np.atleast_1d(np.asarray(angles_deg, float)), physics.pulses
    if pulses.profile is None:
        return echo_trains(protocol, t2_ms, np.outer(angles, [1, pulses.later_ratio]), physics.t1_at(t2_ms))
    return np.tensordot(node_weights(angles, pulses), node_trains(protocol, t2_ms, physics), 1)


def node_trains(protocol: Protocol, t2_ms: ArrayLike, physics: Physics = TEXTBOOK, across: bool = False) -> np.ndarray:
    """The trains (nodes, T2 values, echoes) that `node_weights` mixes. See `echo_trains` for `across`."""
    pulses_deg = NODES_DEG[:, None]
    if physics.pulses.later_ratio != 1:
        pulses_deg = np.array([(first, later) for first in FIRST_PULSES_DEG for later in NODES_DEG])
    return echo_trains(protocol, t2_ms, pulses_deg, physics.t1_at(t2_ms), across)


def node_weights(angles_deg: np.ndarray, pulses: Pulses, uneven_nodes: bool = False) -> np.ndarray:
    """How much of each of the `node_trains` is in the train at each angle: (angles, nodes).

    With `uneven_nodes`, they are those of a later ratio other than 1, even if these pulses are even.
    """
    excited = slices.excited(pulses.profile, angles_deg)
    shares = excited.real[:, None]
    a, b = slices.refocused(pulses.profile, angles_deg * pulses.later_ratio)
    if uneven_nodes or pulses.later_ratio != 1:
        # A phase that all pulses share is lost among the crushers; only the first pulse's departure from it acts.
        first_a, first_b = slices.refocused(pulses.profile, angles_deg)
        relative = first_a * np.exp(-1j * np.angle(a))
        refocused, untouched = excited.real * first_b**2, (excited * relative**2).real
        stored = 2 * first_b * np.sign(b) * (excited * relative).real
        shares = np.stack([refocused - stored / 2, untouched - stored / 2, stored], 1)
    first, weights = cubic_weights((np.degrees(2 * np.arctan2(np.abs(b), np.abs(a))) - NODES_DEG[0]) / NODE_STEP_DEG)
    tables = len(NODES_DEG) * np.arange(shares.shape[0] * shares.shape[1]).reshape(*shares.shape[:2], 1, 1)
    cells = tables + first[:, None, :, None] + np.arange(4)
    total = np.bincount(cells.ravel(), (shares[..., None] * weights[:, None]).ravel(), tables.size * len(NODES_DEG))
    return total.reshape(len(angles_deg), -1)


def cubic_weights(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lagrange interpolation between evenly spaced nodes: the first of four nodes, and their weights (..., 4)."""
    below = np.floor(position)
    x = position - below
    weights = [x * (x - 1) * (2 - x) / 6, (x * x - 1) * (x - 2) / 2, x * (x + 1) * (2 - x) / 2, x * (x * x - 1) / 6]
    return below.astype(np.intp) - 1, np.stack(weights, -1)
