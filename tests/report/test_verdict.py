from dataclasses import replace

import numpy as np
import pytest

import t2spectra
from t2spectra.core.checks import Grade
from t2spectra.fitting.verdict import judge, quality_figures, summary


def grades(result):
    return {check.key: check.grade for check in judge(result) if check.grade}


def test_a_clean_scan_passes(result):
    figures = quality_figures(result)
    assert summary(result)[0] == "This scan passes every check."
    assert figures["median_snr"] == pytest.approx(840, rel=0.2)
    assert figures["flagged_share"] == pytest.approx(np.mean(result.flags != 0))
    assert "not fitted (1)" in "".join(summary(result))


@pytest.mark.parametrize(("echoes", "name"), [(None, "Echo 7 (70 ms)"), ("3-32", "Echo 7 (70 ms)")])
def test_a_corrupted_echo_is_named(scan, echoes, name):
    signal = scan.signal[1:, :, 0].reshape(-1, 32) * np.where(np.arange(32) == 6, 0.8, 1)
    result = t2spectra.fit(signal, scan.echo_times_ms, method="nnls", echoes=echoes)
    assert "echo_misfit" in grades(result)
    assert any(name in line and "below the fit" in line for line in summary(result))


def test_heavy_noise_is_poor(scan, rng):
    signal = np.abs(scan.signal[1:, :, 0].reshape(-1, 32) + rng.normal(0, 80, (228, 32)))
    result = t2spectra.fit(signal, scan.echo_times_ms, method="nnls")
    assert grades(result)["snr"] == Grade.POOR
    assert summary(result)[0].startswith("Do not rely")


def test_low_angles_and_wide_intervals_are_doubtful(result):
    ones = np.ones_like(result.voxels["mwf"])
    changed = {"flip_angle_deg": 110 * ones, "mwf_low": 0 * ones, "mwf_high": 0.3 * ones}
    found = grades(replace(result, voxels=result.voxels | changed))
    assert found == {"flip_angle_deg": Grade.DOUBTFUL, "interval": Grade.DOUBTFUL}


def test_the_noise_of_a_single_decay_is_no_misfit(scan, rng):
    for decay in scan.signal[1:, 0, 0] + rng.normal(0, 5, (19, 32)):
        assert "echo_misfit" not in grades(t2spectra.fit(decay, scan.echo_times_ms, method="nnls"))


def test_a_water_bath_past_the_grid_blames_no_echo(rng):
    times_ms = 10.0 * np.arange(1, 25)
    signal = np.abs(1000 * np.exp(-times_ms / 2500) + rng.normal(0, 3, (40, 40, 24)))
    assert "echo_misfit" not in grades(t2spectra.fit(signal, times_ms))
