import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import t2spectra
from t2spectra.core.errors import InputError
from t2spectra.core.layer import Layer
from t2spectra.core.protocol import Protocol
from t2spectra.fitting.regions import measure_regions
from t2spectra.physics.epg import echo_trains
from t2spectra.workflows.regions import summarise_regions, write_regions

PROTOCOL = Protocol.regular(32, 10.0)


def noisy(count, snr, protocol=PROTOCOL):
    """Rician decays with an MWF of 0.15, at 150 degrees."""
    decay = np.array([0.15, 0.85]) @ echo_trains(protocol, [18, 75], [[150]])[0]
    noise = np.random.default_rng(1).normal(0, decay[0] / snr, (2, count, protocol.echoes))
    return 1000 * np.hypot(decay + noise[0], noise[1])


def read(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def result():
    signal = noisy(30, 200).reshape(6, 5, 32)
    signal[1, 1] = np.nan
    return t2spectra.fit(signal, PROTOCOL.echo_times_ms, np.indices((6, 5))[0] > 0, method="nnls")


@given(arrays(np.int16, (6, 5), elements=st.sampled_from([-3, 0, 1, 1, 2035])).filter(np.any))
def test_statistics_are_those_of_each_region(result, labels):
    regions = measure_regions(result, [Layer("labels", labels, {})])
    assert regions.labels.tolist() == sorted(set(labels.flat) - {0})
    for row, spectrum in zip(regions.table(), regions.mean_spectra, strict=True):
        inside = (labels == row["label"]) & np.isfinite(result.mwf)
        values = result.mwf[inside]
        assert row["voxels"] == len(values)
        if len(values) > 1:
            expected = [values.mean(), values.std(ddof=1), np.median(values)]
            assert [row["mwf_mean"], row["mwf_sd"], row["mwf_median"]] == pytest.approx(expected, abs=1e-6)
            np.testing.assert_allclose(spectrum, result.distribution[inside].mean(0), atol=1e-6)


def test_the_tables(result, tmp_path):
    labels = np.repeat([5, 1, 1, 1, 0, 2], 5).reshape(6, 5, 1).astype(float)
    (tmp_path / "lut.txt").write_text("1 =SUM(A1) 0 0 0 0\n5 Outside 0 0 0 0\n")
    write_regions(summarise_regions(result, labels, tmp_path / "lut.txt"), tmp_path, "sub-01_")

    rows = read(tmp_path / "sub-01_regions.tsv")
    assert [(row["label"], row["name"], row["voxels"]) for row in rows] == [
        ("1", "'=SUM(A1)", "14"),
        ("2", "n/a", "5"),
        ("5", "Outside", "0"),
    ]
    assert float(rows[0]["mwf_mean"]) == pytest.approx(np.nanmean(result.mwf[1:4]), abs=1e-6)
    assert rows[2]["mwf_mean"] == rows[2]["mwf_of_mean_decay"] == "n/a"
    spectrum = [row for row in read(tmp_path / "sub-01_regions_spectra.tsv") if row["label"] == "1"]
    myelin = sum(float(row["mean_fraction"]) for row in spectrum if float(row["t2_ms"]) <= 40)
    assert myelin == pytest.approx(float(rows[0]["mwf_mean"]), abs=1e-5)
    decay = [row for row in read(tmp_path / "sub-01_regions_decays.tsv") if row["label"] == "1"]
    measured, fitted = (np.array([row[name] for row in decay], float) for name in ("mean_signal", "fitted_signal"))
    assert len(decay) == 32 and np.abs(measured - fitted).max() < 5


def test_the_mean_decay_beats_the_mean_of_noisy_fits():
    result = t2spectra.fit(noisy(3000, 40), PROTOCOL.echo_times_ms, method="nnls")
    (row,) = summarise_regions(result, np.ones(3000, int)).table()
    assert abs(row["mwf_of_mean_decay"] - 0.15) < min(0.015, abs(row["mwf_mean"] - 0.15))
    assert row["free_water_fraction_of_mean_decay"] < 0.005


def test_the_floor_of_a_mean_decay_is_removed_once():
    protocol = Protocol.regular(48, 10.0)
    result = t2spectra.fit(noisy(3000, 30, protocol), protocol.echo_times_ms, method="nnls")
    tail = summarise_regions(result, np.ones(3000, int)).fit.decays[0, 20:30]
    assert tail.mean() == pytest.approx(noisy(1, 1e9, protocol)[0, 20:30].mean(), rel=0.05)


def test_a_voxel_that_nothing_fits_leaves_its_regions_spectrum_alone():
    result = t2spectra.fit(np.vstack([noisy(3, 200), np.r_[-np.ones(31), 0.01]]), PROTOCOL.echo_times_ms, method="nnls")
    assert summarise_regions(result, np.ones(4, int)).mean_spectra.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        (PROTOCOL, {"echoes": "1,3,5,7,9,11,13"}),
        (Protocol(10.0, 14.0, tuple(range(1, 21))), {"echoes": "2-20"}),
        (Protocol(10.0, 10.0, tuple(range(3, 21))), {"flip_angle_deg": 150}),
        (PROTOCOL, {"b1": np.full(8, 75), "b1_unit": "percent", "nominal_angle_deg": 160}),
    ],
)
def test_the_mean_decay_is_fitted_as_the_voxels_were(protocol, options):
    result = t2spectra.fit(noisy(8, 1e4, protocol), protocol.echo_times_ms, method="nnls", **options)
    fit = summarise_regions(result, np.ones(8, int)).fit
    assert fit.protocol == result.protocol
    assert fit.flip_angle_deg[0] == pytest.approx(result.flip_angle_deg.mean(), abs=3)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(np.ones((5, 6)), "shape"), (np.full((6, 5), 0.4), "whole numbers"), (np.zeros((6, 5)), "0 values other than 0")],
)
def test_refusals(result, labels, cause):
    with pytest.raises(InputError, match=cause):
        summarise_regions(result, labels)
