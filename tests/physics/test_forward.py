import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from truths import two_pools

from t2spectra.physics.forward import forward_model
from t2spectra.protocol import Protocol
from t2spectra.simulation.pools import T2_MS

MODEL = forward_model(Protocol.regular(32, 10), tuple(T2_MS), 1000.0, 180.0)
WHITE_MATTER = two_pools([0.15]).distribution()


def decay(angle, selectivity):
    decays = np.abs(MODEL.decays(WHITE_MATTER, np.float32(angle), np.float32(selectivity)))
    return decays / np.linalg.norm(decays)


def step(angle, selectivity, signal, free):
    return MODEL.better_pulses(WHITE_MATTER, np.float32([angle]), np.float32([selectivity]), signal, np.array([free]))


def test_a_step_finds_a_nearby_angle():
    angle, _ = step(134, 0, 700 * decay([130], [0]), [True, False])
    np.testing.assert_allclose(angle, 130, atol=0.5)


@given(st.floats(90, 180), st.floats(0, 1.2), st.tuples(st.booleans(), st.booleans()))
def test_a_step_never_fits_worse_and_moves_only_what_is_free(angle, selectivity, free):
    signal = decay([150], [0.7])
    moved = step(angle, selectivity, signal, free)
    assert np.linalg.norm(decay(*moved) - signal) <= np.linalg.norm(decay([angle], [selectivity]) - signal) + 1e-6
    fixed = ~np.array(free)
    np.testing.assert_array_equal(moved[fixed, 0], np.float32([angle, selectivity])[fixed])
