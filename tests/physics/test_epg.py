import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SliceProfile
from t2spectra.physics.dictionary import dictionary
from t2spectra.physics.epg import echo_trains
from t2spectra.physics.forward import forward_model
from t2spectra.simulation.pools import T2_MS


def bloch(intervals_ms, angles_deg, t2_ms, t1_ms):
    """Spins spread evenly over one cycle of a crusher, each turned and relaxed on its own."""
    count = 4 * len(intervals_ms) + 1
    crusher = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(count) / count, [0, 0, 1]))
    spins, echoes = np.tile([1.0, 0, 0], (count, 1)), []
    for interval, angle in zip(intervals_ms, angles_deg, strict=True):
        left = np.exp(-interval / 2 / np.array([t2_ms, t2_ms, t1_ms]))
        regrown = [0, 0, 1 - left[2]]
        spins = Rotation.from_euler("x", angle, degrees=True).apply(crusher.apply(spins) * left + regrown)
        spins = crusher.apply(spins) * left + regrown
        echoes.append(spins[:, 0].mean())
    return np.array(echoes)


@given(
    st.lists(st.floats(20, 180), min_size=3, max_size=17),
    st.floats(3, 30),
    st.floats(0.7, 3),
    st.floats(5, 2000),
    st.floats(200, 4000),
)
def test_any_pulses_and_first_interval_match_a_bloch_simulation(angles, spacing, first, t2, t1):
    protocol = Protocol(spacing, first * spacing, tuple(range(1, len(angles) + 1)))
    expected = bloch([first * spacing] + [spacing] * (len(angles) - 1), angles, t2, t1)
    np.testing.assert_allclose(echo_trains(protocol, [t2], [angles], t1)[0, 0], expected, atol=1e-12)


def test_discarded_echoes_keep_their_pulses_and_differ_from_a_long_first_interval():
    times = 10.0 * np.arange(2, 12)
    discarded, longer = (dictionary(Protocol.from_echo_times(times, kind), 60, 120) for kind in ("auto", "interval"))
    np.testing.assert_allclose(discarded[0, 0], bloch([10] * 11, [120] * 11, 60, 1000)[1:], atol=1e-12)
    assert np.abs(discarded - longer).max() > 0.05


def test_a_slice_profile_matches_bloch_simulations_across_the_slice():
    profile = SliceProfile(1.4, 2.5, 4)
    distance = np.linspace(0.01, 2.99, 150)
    excited = np.sin(np.pi / 2 * 2 ** -(distance**2.5))
    trains = [bloch([8] * 12, [160 * 2 ** -((d / 1.4) ** 4)] * 12, 45, 1000) for d in distance]
    ours = dictionary(Protocol.regular(12, 8), 45, 160, Physics(Pulses(profile)))[0, 0]
    np.testing.assert_allclose(ours, excited @ trains / excited.sum(), atol=3e-4)


def test_curves_match_decaes(data):
    curves = np.load(data / "decaes/epg_curves.npz")
    columns = [curves[name] for name in ("etl", "te_ms", "t2_ms", "t1_ms", "flip_deg", "refcon_deg", "curves")]
    for echoes, spacing, t2, t1, angle, later, expected in zip(*columns, strict=True):
        ours = dictionary(Protocol.regular(int(echoes), spacing), t2, angle, Physics(Pulses(None, later / 180), t1))[
            0, 0
        ]
        np.testing.assert_allclose(np.abs(ours) * np.sin(np.radians(angle / 2)), expected[: int(echoes)], atol=1e-7)


@pytest.mark.parametrize("width", [None, 1.0, 1.7])
def test_the_forward_model_agrees_with_the_dictionary(width, rng):
    protocol, distribution = Protocol.regular(24, 9), rng.dirichlet(np.full(60, 0.1), 20).astype("f4")
    angles = rng.uniform(90, 180, 20).astype("f4")
    exact = np.einsum(
        "vt,vte->ve", distribution, dictionary(protocol, T2_MS, angles, Physics(Pulses(width and SliceProfile(width))))
    )
    selectivity = np.full(20, 1 / width if width else 0, "f4")
    tabulated = forward_model(protocol, tuple(T2_MS), Physics()).decays(distribution, angles, selectivity)
    np.testing.assert_allclose(tabulated, exact, atol=2e-3 if width == 1.7 else 4e-4)
