import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2spectra import InputError, Settings
from t2spectra.core.protocol import Protocol


@given(st.integers(6, 128), st.floats(3, 32), st.integers(1, 4))
def test_a_train_is_recovered_from_rounded_times(echoes, spacing, first):
    numbers = np.arange(first, first + echoes)
    protocol = Protocol.from_echo_times(np.round(spacing * numbers, 1))
    assert protocol.echo_numbers == tuple(numbers)
    assert protocol.spacing_ms == protocol.first_interval_ms == pytest.approx(spacing, abs=0.02)
    assert (protocol.assumption is None) == (first == 1)


def test_a_first_echo_off_the_train_is_a_longer_interval():
    protocol = Protocol.from_echo_times([14, 24, 34, 44])
    assert protocol == Protocol(10, 14, (1, 2, 3, 4))
    assert "first interval" in protocol.assumption
    with pytest.raises(InputError, match="no multiple"):
        Protocol.from_echo_times([14, 24, 34, 44], "discarded")


def test_gaps_keep_their_place_and_uneven_times_are_kept_as_given():
    assert Protocol.from_echo_times([10, 20, 40, 50, 80]).echo_numbers == (1, 2, 4, 5, 8)
    assert Protocol.from_echo_times([10, 23, 31, 77, 160]).keep([0, 1, 4]).echo_times_ms.tolist() == [10, 23, 160]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([0.01, 0.02, 0.03], "seconds"),
        ([1e4, 2e4, 3e4], "microseconds"),
        ([10, 10, 10], "same time"),
        ([30, 20, 10], "increase"),
        ([-10, 10, 20], "positive"),
        ([10, 20], "at least 3"),
        (["a", "b", "c"], "numbers"),
    ],
)
def test_impossible_times_are_refused_by_their_cause(times, cause):
    with pytest.raises(InputError, match=cause):
        Protocol.from_echo_times(times)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "magic"}, "network, nnls"),
        ({"t2_max_ms": 500}, "--method nnls"),
        ({"method": "nnls", "regularization": "fixed"}, "weight"),
        ({"myelin_cutoff_ms": float("nan")}, "must be a number"),
        ({"threads": 1.5}, "whole number"),
        ({"spatial": "no"}, "True or False"),
    ],
)
def test_impossible_settings_are_refused_by_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        Settings(**options)
