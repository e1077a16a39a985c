import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2spectra import InputError, load

TIMES_MS = 0.2 * np.arange(500)
DECAY = 80 * np.exp(-TIMES_MS / 12)


def saved(folder, *columns, header="", delimiter="\t"):
    np.savetxt(folder / "decay.dat", np.column_stack(columns), "%.8g", delimiter, header=header)
    return folder / "decay.dat"


@pytest.mark.parametrize(
    ("header", "per_ms"), [("", 1), ("", 1e-3), ("Time (s) Signal", 1e-3), ("time/us signal", 1e3), ("delay y", 1e-3)]
)
@pytest.mark.parametrize("first_ms", [0, 0.2])
def test_times_come_in_ms(tmp_path, header, per_ms, first_ms):
    scan = load(saved(tmp_path, per_ms * (TIMES_MS + first_ms), DECAY, header=header, delimiter=" "))
    np.testing.assert_allclose(scan.echo_times_ms, TIMES_MS + first_ms)
    np.testing.assert_allclose(scan.signal, [DECAY], rtol=1e-6)


def test_a_long_train_with_a_count_beside_it(tmp_path):
    count = np.arange(100_000)
    scan = load(saved(tmp_path, count, 0.1 * (count + 1), np.exp(-count / 900)))
    assert scan.signal.shape == (1, 100_000) and scan.echo_times_ms[-1] == 10_000
    assert scan.notes == ("Read 1 decay(s) of 100000 echoes down column 3, with times in ms from column 2.",)


def test_times_that_suit_two_units_are_not_guessed(tmp_path):
    path = saved(tmp_path, TIMES_MS / 10, DECAY)
    with pytest.raises(InputError, match="--time-unit"):
        load(path)
    np.testing.assert_allclose(load(path, time_unit="s").echo_times_ms, 100 * TIMES_MS)
    np.testing.assert_allclose(load(path, echo_spacing_ms=0.2, first_echo_ms=0).echo_times_ms, TIMES_MS)


@given(st.floats(-np.pi, np.pi), st.sampled_from(["t\tReal\tImag", "t\tre(y)\tim(y)", "t\tx\ty"]))
def test_real_and_imaginary_columns_give_a_signed_decay_with_no_noise_floor(tmp_path_factory, phase, header):
    noise = np.random.default_rng(0).normal(0, 0.5, (len(DECAY), 2)) @ [1, 1j]
    measured = (DECAY + noise) * np.exp(1j * phase)
    path = saved(tmp_path_factory.mktemp("cpmg"), TIMES_MS, measured.real, measured.imag, header=header)
    scan = load(path, imaginary_columns="y" if header.endswith("\ty") else None)
    np.testing.assert_allclose(scan.signal, [DECAY + noise.real], atol=0.02)


def test_an_unheaded_pair_that_starts_below_zero_is_one_decay(tmp_path):
    path = saved(tmp_path, TIMES_MS, -0.6 * DECAY, 0.8 * DECAY)
    np.testing.assert_allclose(load(path).signal, [DECAY], rtol=1e-6)
    assert len(load(path, columns="2:3").signal) == 2


def test_real_instruments(data):
    minispec, seconds = load(data / "nmr/minispec.dps"), load(data / "nmr/seconds.csv")
    assert minispec.signal.shape == (1, 10_000) and seconds.signal.shape == (1, 32)
    np.testing.assert_allclose(minispec.echo_times_ms[[0, -1]], [0.21508, 2122.00288])
    np.testing.assert_allclose(seconds.echo_times_ms, 0.7 * np.arange(1, 33))
