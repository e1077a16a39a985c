"""Tables of echo trains over flip angle and T2."""

import numpy as np
from numpy.typing import ArrayLike

from t2spectra.core.protocol import Protocol
from t2spectra.physics.epg import T1_MS, echo_trains
from t2spectra.physics.slice_profile import SliceProfile

NODE_STEP_DEG = 2.0
NODES_DEG = NODE_STEP_DEG * np.arange(-1, 180 / NODE_STEP_DEG + 3)  # 0 to 180, with the margin that a cubic needs


def dictionary(
    protocol: Protocol,
    t2_ms: ArrayLike,
    angles_deg: ArrayLike,
    profile: SliceProfile | None = None,
    t1_ms: float = T1_MS,
    later_angle_deg: float = 180.0,
) -> np.ndarray:
    """Echo trains (angles, T2 values, echoes), for angles up to 180 degrees.

    Pulses are hard unless there is a `profile`. Those after the first are scaled by `later_angle_deg / 180`.
    """
    angles = np.atleast_1d(np.asarray(angles_deg, float))
    simulated = angles if profile is None else NODES_DEG
    trains = echo_trains(protocol, t2_ms, np.outer(simulated, [1, later_angle_deg / 180]), t1_ms)
    return trains if profile is None else np.tensordot(node_weights(angles, profile), trains, 1)


def folded(angles_deg: ArrayLike) -> np.ndarray:
    """The angles up to 180 degrees that give the same echoes."""
    return np.asarray(180 - np.abs(180 - np.asarray(angles_deg)))


def node_weights(angles_deg: np.ndarray, profile: SliceProfile | None) -> np.ndarray:
    """How much of the hard-pulse train at each of `NODES_DEG` is in the train at each angle: (angles, nodes)."""
    relative, share = (np.ones(1), np.ones(1)) if profile is None else profile.samples()
    first, weights = cubic_weights((np.outer(angles_deg, relative) - NODES_DEG[0]) / NODE_STEP_DEG)
    cells = first[..., None] + np.arange(4) + len(NODES_DEG) * np.arange(len(angles_deg))[:, None, None]
    total = np.bincount(cells.ravel(), (weights * share[:, None]).ravel(), len(angles_deg) * len(NODES_DEG))
    return total.reshape(len(angles_deg), -1)


def cubic_weights(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lagrange interpolation between evenly spaced nodes: the first of four nodes, and their weights (..., 4)."""
    below = np.floor(position)
    x = position - below
    weights = [x * (x - 1) * (2 - x) / 6, (x * x - 1) * (x - 2) / 2, x * (x + 1) * (2 - x) / 2, x * (x * x - 1) / 6]
    return below.astype(np.intp) - 1, np.stack(weights, -1)
