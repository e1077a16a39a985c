import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import t2spectra
from t2spectra.cli import main
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Scan
from t2spectra.simulation.pools import T2_MS
from t2spectra.workflows.candidates import Candidate
from t2spectra.workflows.evaluate import evaluate, p_lower, wasserstein_ms
from t2spectra.workflows.simulate import design_from, simulate_brain, simulate_decays


@given(st.integers(0, 2**32), st.floats(0.02, 3))
def test_the_wasserstein_distance_is_scipys(seed, concentration):
    first, second = np.random.default_rng(seed).dirichlet(np.full(60, concentration), (2, 1))
    expected = stats.wasserstein_distance(T2_MS, T2_MS, first[0], second[0])
    assert wasserstein_ms(first, second, T2_MS) == pytest.approx([expected])


@given(st.integers(0, 2**32), st.integers(2, 200), st.floats(-1, 1))
def test_the_t_test_is_scipys(seed, count, shift):
    first, second = np.random.default_rng(seed).normal([[shift], [0]], size=(2, count))
    assert p_lower(first, second) == pytest.approx(stats.ttest_rel(first, second, alternative="less").pvalue)


def test_the_table_holds_what_a_fit_of_the_set_gives(tmp_path, capsys):
    main(["simulate", "decays", "--snr", "20,200", "--count", "1500", "-o", str(tmp_path)])
    assert main(["evaluate", str(tmp_path), "p2t2-fc", "NNLS:lcurve", "-o", str(tmp_path / "scores.tsv")]) == 0
    assert "nnls:lcurve" in capsys.readouterr().out
    with (tmp_path / "scores.tsv").open() as file:
        rows = {(row["snr"], row["estimator"]): row for row in csv.DictReader(file, delimiter="\t")}
    result = t2spectra.fit(t2spectra.load(tmp_path / "decays.npz"), method="nnls", regularization="lcurve")
    with np.load(tmp_path / "truth.npz") as truth:
        clean = truth["snr"] == 200
        mwf, true_mwf, difference = result.mwf[clean], truth["mwf"][clean], result.distribution - truth["distribution"]
    expected = {
        "distribution_mse": np.mean(difference[clean] ** 2),
        "mwf_squared_error": np.mean((mwf - true_mwf) ** 2),
        "mwf_bias": np.mean(mwf - true_mwf),
        "mwf_correlation": stats.pearsonr(mwf, true_mwf).statistic,
    }
    row = rows["200", "nnls:lcurve"]
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-2)
    assert float(row["distribution_mse_p"]) < 1e-4
    assert rows["200", "p2t2-fc"]["distribution_mse_p"] == "n/a"
    assert main(["evaluate", str(tmp_path), "-o", str(tmp_path / "scores.tsv")]) == 1


def test_an_image_is_scored_with_and_without_neighbours():
    phantom = simulate_brain(design_from(snr_levels=[30]), slices=range(140, 141))
    spatial, alone = evaluate(phantom, [Candidate.named("default"), Candidate.named("default:voxelwise")])
    assert spatial["mwf_squared_error"] < 0.8 * alone["mwf_squared_error"]


def test_a_model_on_another_grid_has_no_mse():
    (row,) = evaluate(simulate_decays(design_from("prostate"), 500), [Candidate.named("default")])
    assert np.isnan(row["distribution_mse"])
    assert row["mwf_correlation"] > 0.9


def test_other_spacings_are_refused_unless_extrapolation_is_asked_for():
    simulated = simulate_decays(design_from(spacing_ms=(7, 7)), 1000)
    with pytest.raises(t2spectra.InputError, match="--extrapolate"):
        evaluate(simulated, [Candidate.named("miml-12ms")])
    told, fixed = evaluate(simulated, [Candidate.named(name, extrapolate=True) for name in ("p2t2-fc", "miml-12ms")])
    assert fixed["distribution_mse"] > 2 * told["distribution_mse"]


@pytest.mark.parametrize("name", ["p2t2-convfc", "p2t2-convfc:spatial"])
def test_the_bare_network_gives_what_fit_gives(name, monkeypatch):
    phantom, candidate = simulate_brain(design_from(snr_levels=[30]), slices=range(145, 146)), Candidate.named(name)
    scan, mask = Scan(phantom.signal, phantom.echo_times_ms[0]), phantom.labels > 0
    fitted = candidate.distributions(scan, mask, phantom.design)
    np.testing.assert_allclose(candidate._extrapolated(scan, mask, Protocol.regular(20, 12)), fitted, atol=1e-3)


def test_neighbours_are_refused_for_decays_before_anything_is_fitted(monkeypatch):
    monkeypatch.setattr(Candidate, "distributions", None)
    with pytest.raises(t2spectra.InputError, match="simulate brain"):
        evaluate(simulate_decays(design_from(), 50), [Candidate.named("nnls"), Candidate.named("nnls:spatial")])


@pytest.mark.parametrize(("name", "message"), [("nnls:tv", "lcurve"), ("p2t2", "p2t2-fc"), ("default:gcv", "nnls")])
def test_unknown_estimators_are_refused_with_the_choices(name, message):
    with pytest.raises(t2spectra.InputError, match=message):
        Candidate.named(name)
