"""The decay that a T2 distribution predicts (the paper's equation 2)."""

from functools import lru_cache

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SliceProfile
from t2spectra.physics.dictionary import NODE_STEP_DEG, node_trains, node_weights

SELECTIVITY_STEP = 0.125
SELECTIVITIES = SELECTIVITY_STEP * np.arange(11)
TOLERANCE = 1e-4  # echo trains vary so smoothly with T2 that a dozen combinations of the bins are this exact
_PROBE = np.array([NODE_STEP_DEG, SELECTIVITY_STEP / 2], np.float32)


def highest_angle_deg(pulses: Pulses) -> float:
    """As far as tables reach."""
    return 180.0 if pulses.is_symmetric else 330.0


class ForwardModel:
    """Echo trains tabulated over flip angle and T2; for textbook pulses, over slice selectivity too."""

    def __init__(self, protocol: Protocol, t2_ms: tuple[float, ...], physics: Physics) -> None:
        trains = node_trains(protocol, t2_ms, physics)
        by_t2 = trains[::4].swapaxes(0, 1).reshape(len(t2_ms), -1)
        power, combinations = np.linalg.eigh(by_t2 @ by_t2.T)
        self._combinations = combinations[:, power > TOLERANCE**2 * power[-1]].astype(np.float32)
        self._angles_deg, weights = _weights(physics.pulses)
        self._table = np.tensordot(weights, self._combinations.T @ trains, 1).astype(np.float32)

    def decays(self, distribution: np.ndarray, flip_angle_deg: np.ndarray, selectivity: np.ndarray) -> np.ndarray:
        """Signed echoes (voxels, echoes) for a proton density of 1."""
        echoes = np.zeros((len(distribution), self._table.shape[-1]), np.float32)
        rows, columns = selectivity / np.float32(SELECTIVITY_STEP), flip_angle_deg / np.float32(NODE_STEP_DEG)
        _interpolate(self._table, rows, columns, distribution @ self._combinations, echoes)
        return echoes

    def better_pulses(
        self,
        distribution: np.ndarray,
        flip_angle_deg: np.ndarray,
        selectivity: np.ndarray,
        signal: np.ndarray,
        is_angle_free: np.ndarray,
        is_selectivity_free: bool,
        angle_range_deg: tuple[float, float],
    ) -> np.ndarray:
        """The angles and selectivities after a Gauss-Newton step towards `signal`, if it helps."""

        def unit_decays(pulses: np.ndarray) -> np.ndarray:
            return _unit(np.abs(self.decays(distribution, *pulses.T.copy())))

        start, target = np.c_[flip_angle_deg, selectivity], _unit(signal)
        here = unit_decays(start)
        probes = np.where(start + _PROBE > (self._angles_deg[-1], SELECTIVITIES[-1]), -_PROBE, _PROBE)
        probes[:, 0] *= is_angle_free
        probes[:, 1] *= is_selectivity_free
        slopes = np.stack([unit_decays(start + probes * axis) - here for axis in np.eye(2, dtype=np.float32)], 1)
        normal = slopes @ slopes.swapaxes(1, 2) + 1e-8 * np.eye(2)
        steps = np.linalg.solve(normal, slopes @ (target - here)[..., None])[..., 0].clip(-5, 5)
        limits = np.c_[angle_range_deg, SELECTIVITIES[[0, -1]]]
        moved = (start + steps * probes).clip(*limits).astype(np.float32)
        before, after = (np.square(target - decays).sum(1, keepdims=True) for decays in (here, unit_decays(moved)))
        return np.where(after < before, moved, start).T

    def best_angle_deg(
        self, distribution: np.ndarray, signal: np.ndarray, range_deg: tuple[float, float]
    ) -> np.ndarray:
        """The tabulated angle at which each distribution best explains its signal, with no selectivity of its own."""
        allowed = (self._angles_deg >= range_deg[0]) & (self._angles_deg <= range_deg[1])
        candidates = np.abs(np.tensordot(distribution @ self._combinations, self._table[0, allowed], (1, 1)))
        match = np.einsum("vae,ve->va", candidates, signal) / np.linalg.norm(candidates, axis=2)
        return self._angles_deg[allowed][match.argmax(1)].astype(np.float32)


forward_model = lru_cache(maxsize=8)(ForwardModel)


def proton_density(signal: np.ndarray, unit_decays: np.ndarray) -> np.ndarray:
    """The least-squares scale of each predicted decay."""
    return np.einsum("ve,ve->v", signal, unit_decays) / np.einsum("ve,ve->v", unit_decays, unit_decays)


def _unit(decays: np.ndarray) -> np.ndarray:
    return np.asarray(decays / np.linalg.norm(decays, axis=1, keepdims=True))


@lru_cache(maxsize=4)
def _weights(pulses: Pulses) -> tuple[np.ndarray, np.ndarray]:
    """The tabulated angles, and their `node_weights` for each selectivity. Known pulses get two rows alike."""
    angles_deg = np.arange(0, highest_angle_deg(pulses) + 1, NODE_STEP_DEG)
    kinds = [Pulses(SliceProfile(1 / s) if s else None) for s in SELECTIVITIES] if pulses.is_symmetric else [pulses] * 2
    return angles_deg, np.stack([node_weights(angles_deg, kind) for kind in kinds])


@kernel
def _interpolate(
    table: np.ndarray, rows: np.ndarray, columns: np.ndarray, amounts: np.ndarray, echoes: np.ndarray
) -> None:
    for voxel in range(len(echoes)):
        if np.isnan(rows[voxel]) or np.isnan(columns[voxel]):
            echoes[voxel] = np.nan
            continue
        i, j = min(int(rows[voxel]), table.shape[0] - 2), min(int(columns[voxel]), table.shape[1] - 2)
        down, across = np.float32(rows[voxel] - i), np.float32(columns[voxel] - j)
        up, back = np.float32(1) - down, np.float32(1) - across
        for k in range(table.shape[2]):
            amount = amounts[voxel, k]
            a, b, c, d = amount * up * back, amount * up * across, amount * down * back, amount * down * across
            for e in range(table.shape[3]):
                near = a * table[i, j, k, e] + b * table[i, j + 1, k, e]
                echoes[voxel, e] += near + c * table[i + 1, j, k, e] + d * table[i + 1, j + 1, k, e]
