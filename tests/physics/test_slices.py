"""Shaped pulses and errors of phase, against spins that are each turned by every step of every pulse."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SincPulses
from t2spectra.physics.dictionary import dictionary
from t2spectra.simulation.decays import Scanner
from t2spectra.simulation.pools import Pools

PROTOCOL = Protocol.regular(10, 10)


def sinc(time_bandwidth, positions, angle_deg, axis):
    times = (np.arange(100) + 0.5) / 100 - 0.5
    shape = np.sinc(time_bandwidth * times) * (0.54 + 0.46 * np.cos(2 * np.pi * times))
    gradient, whole = np.outer(2 * np.pi * time_bandwidth * positions / 100, [0, 0, 1]), Rotation.identity()
    for tip in np.radians(angle_deg) * shape / shape.sum():
        whole = Rotation.from_rotvec(gradient + tip * np.eye(3)[axis]) * whole
    return whole


def echoes(spins, first, later, t2_ms, t1_ms):
    """`spins` (positions, 3) after the excitation; the pulses are matrices for each position."""
    crushers = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(41) / 41, [0, 0, 1])).as_matrix()
    spins, left, found = np.repeat(spins[:, None], 41, 1), np.exp(-5 / np.array([t2_ms, t2_ms, t1_ms])), []
    for pulse in [first] + [later] * 9:
        spins = np.einsum("zij,znj->zni", pulse, np.einsum("nij,znj->zni", crushers, spins) * left)
        spins = np.einsum("nij,znj->zni", crushers, spins) * left
        found.append(np.hypot(*spins[..., :2].mean((0, 1))))
    return np.array(found)


@pytest.mark.parametrize(
    ("pulses", "angle", "ratio"),
    [(SincPulses(1.2, 3, 3), 170, 1), (SincPulses(1.3, 6, 2.5), 240, 0.85), (SincPulses(2.5, 2, 5), 200, 0.9)],
)
def test_sinc_pulses_match_a_bloch_simulation(pulses, angle, ratio):
    (width, excitation, refocusing), positions = astuple(pulses), np.linspace(-1.6, 1.6, 129)
    rephasing = Rotation.from_rotvec(np.outer(-np.pi * excitation * positions, [0, 0, 1]))
    spins = (rephasing * sinc(excitation, positions, angle / 2, 1)).apply([0, 0, 1.0])
    turns = (sinc(refocusing, positions / width, angle * share, 0).as_matrix() for share in (1, ratio))
    expected, ours = (
        echoes(spins, *turns, 70, 300),
        dictionary(PROTOCOL, 70, angle, Physics(Pulses(pulses, ratio), 300)),
    )
    np.testing.assert_allclose(ours[0, 0] / ours[0, 0, 0], expected / expected[0], atol=2.5e-3)


@pytest.mark.parametrize(("t2_ms", "t1_ms"), [(60, 200), (4500, 4000)])
def test_a_phase_error_and_the_t1_of_tissue_and_fluid_match_it_too(t2_ms, t1_ms):
    turns = (Rotation.from_euler("x", angle, degrees=True).as_matrix()[None] for angle in (215, 0.7 * 215))
    expected = echoes(np.array([[np.cos(0.2), np.sin(0.2), 0]]), *turns, t2_ms, t1_ms)
    scanner = Scanner(PROTOCOL, Physics(Pulses(None, 0.7), 200, 4000), np.degrees(0.2))
    np.testing.assert_allclose(
        scanner.decays(Pools(*np.array([[[1]], [[t2_ms]], [[0.01]]])), 215)[0], expected, atol=2e-4
    )
