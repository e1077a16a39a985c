import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from truths import two_pools

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import TEXTBOOK
from t2spectra.physics.forward import forward_model
from t2spectra.simulation.pools import T2_MS

MODEL = forward_model(Protocol.regular(32, 10), tuple(T2_MS), TEXTBOOK)
WHITE_MATTER = two_pools([0.15]).distribution()


def decay(angle, selectivity):
    decays = np.abs(MODEL.decays(WHITE_MATTER, np.float32(angle), np.float32(selectivity)))
    return decays / np.linalg.norm(decays)


def step(angle, selectivity, signal, is_angle_free=True):
    start = np.float32([[angle], [selectivity]])
    return MODEL.better_pulses(WHITE_MATTER, *start, signal, np.array([is_angle_free]), True, (90, 180))


def test_a_step_finds_nearby_pulses():
    angle, selectivity = step(154, 0.75, 700 * decay([150], [0.7]))
    np.testing.assert_allclose(angle, 150, atol=1.5)
    np.testing.assert_allclose(selectivity, 0.7, atol=0.025)


def test_a_step_stays_within_the_range_of_angles():
    assert step(93, 0.7, decay([80], [0.7]))[0] == 90


@given(st.floats(90, 180), st.floats(0, 1.2), st.booleans())
def test_a_step_never_fits_worse_and_keeps_a_given_angle(angle, selectivity, is_angle_free):
    signal = decay([150], [0.7])
    moved = step(angle, selectivity, signal, is_angle_free)
    assert np.linalg.norm(decay(*moved) - signal) <= np.linalg.norm(decay([angle], [selectivity]) - signal) + 1e-6
    assert is_angle_free or moved[0] == np.float32(angle)
