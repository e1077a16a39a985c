import numpy as np
import pytest
from heads import PROTOCOL, head

from t2spectra.simulation.head import FLUID, WHITE, Person, View


def test_shares_fill_each_voxel_and_the_brain_is_of_human_size():
    np.testing.assert_allclose(head().truth.shares.sum(-1), 1, atol=1e-5)
    assert 1.2 < head().truth.brain.sum() * 4**3 / 1e6 < 2.1  # litres


def test_wider_ventricles_hold_more_fluid():
    view = View.of_head((4, 4, 4), slices=3)
    young, old = (Person(np.random.default_rng(1), ventricles=width).truth(view).shares for width in (0, 1))
    assert old[15:35, 15:45, :, FLUID].sum() > 1.4 * young[15:35, 15:45, :, FLUID].sum()


def test_less_myelin_slows_the_decay_of_white_matter_alone():
    person, truth = head().person, head().person.truth(View.of_head((4, 4, 4), slices=1))
    full, none = (person.echoes(truth, PROTOCOL, np.random.default_rng(0), 1e6, myelin) for myelin in (1, 0))
    pure, gain = (truth.shares[..., WHITE] == 1) & (truth.tracts == 0), none[..., 15] / full[..., 15]
    assert gain[pure] == pytest.approx(1 / (1 - 0.11), rel=0.02)
    assert gain[truth.brain & (truth.shares[..., WHITE] == 0)] == pytest.approx(1)
