"""The decay that a T2 distribution predicts (the paper's equation 2)."""

from functools import lru_cache

import numpy as np

from t2spectra.core.compiled import kernel
from t2spectra.core.lanes import add_scaled, keep_loops_plain, store, vectors_of
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SliceProfile
from t2spectra.physics.dictionary import NODE_STEP_DEG, node_trains, node_weights

SELECTIVITY_STEP = 0.125
SELECTIVITIES = SELECTIVITY_STEP * np.arange(11)
TOLERANCE = 1e-4  # echo trains vary so smoothly with T2 that a dozen combinations of the bins are this exact
ECHO_LANES = 16
_no_echoes, _load_echoes = vectors_of(np.float32, ECHO_LANES)
_PROBE = np.array([NODE_STEP_DEG, SELECTIVITY_STEP / 2], np.float32)


def table_reach_deg(pulses: Pulses) -> float:
    """Past any likely angle, so that a given one is modelled."""
    return 180.0 if pulses.is_symmetric else 330.0


class ForwardModel:
    """Echo trains tabulated over flip angle and T2; for textbook pulses, over slice selectivity too."""

    def __init__(self, protocol: Protocol, t2_ms: tuple[float, ...], physics: Physics) -> None:
        trains = node_trains(protocol, t2_ms, physics)
        by_t2 = trains[::4].swapaxes(0, 1).reshape(len(t2_ms), -1)
        power, combinations = np.linalg.eigh(by_t2 @ by_t2.T)
        self._combinations = combinations[:, power > TOLERANCE**2 * power[-1]].astype(np.float32)
        self._angles_deg, weights = _weights(physics.pulses)
        self._echoes, table = protocol.echoes, np.tensordot(weights, self._combinations.T @ trains, 1)
        self._table = np.pad(table.astype(np.float32), [(0, 0)] * 3 + [(0, ECHO_LANES)])

    def decays(self, distribution: np.ndarray, flip_angle_deg: np.ndarray, selectivity: np.ndarray) -> np.ndarray:
        """Signed echoes (voxels, echoes) for a proton density of 1."""
        echoes = np.empty((len(distribution) + ECHO_LANES, self._echoes), np.float32)[: len(distribution)]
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
        trains = self._table[0, allowed, :, : self._echoes]
        candidates = np.abs(np.tensordot(distribution @ self._combinations, trains, (1, 1)))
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
    angles_deg = np.arange(0, table_reach_deg(pulses) + 1, NODE_STEP_DEG)
    kinds = [Pulses(SliceProfile(1 / s) if s else None) for s in SELECTIVITIES] if pulses.is_symmetric else [pulses] * 2
    return angles_deg, np.stack([node_weights(angles_deg, kind) for kind in kinds])


@kernel
def _interpolate(
    table: np.ndarray, rows: np.ndarray, columns: np.ndarray, amounts: np.ndarray, echoes: np.ndarray
) -> None:
    """A row's last vector runs on into the rows after it, so there must be room past the last one."""
    keep_loops_plain()
    for voxel in range(len(echoes)):
        row, column = rows[voxel], columns[voxel]  # a NaN in either spreads to every echo
        i = int(min(row, table.shape[0] - 2)) if row > 0 else 0
        j = int(min(column, table.shape[1] - 2)) if column > 0 else 0
        down, across = np.float32(row - i), np.float32(column - j)
        up, back = np.float32(1) - down, np.float32(1) - across
        for e in range(0, echoes.shape[1], ECHO_LANES):
            a = b = c = d = _no_echoes()
            for k in range(table.shape[2]):
                a = add_scaled(a, amounts[voxel, k], _load_echoes(table, (i, j, k, e)))
                b = add_scaled(b, amounts[voxel, k], _load_echoes(table, (i, j + 1, k, e)))
                c = add_scaled(c, amounts[voxel, k], _load_echoes(table, (i + 1, j, k, e)))
                d = add_scaled(d, amounts[voxel, k], _load_echoes(table, (i + 1, j + 1, k, e)))
            near = add_scaled(add_scaled(_no_echoes(), up * back, a), up * across, b)
            store(echoes, (voxel, e), add_scaled(add_scaled(near, down * back, c), down * across, d))
