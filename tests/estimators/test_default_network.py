"""The shipped weights against a known truth."""

import numpy as np
import onnxruntime
import pytest
from truths import clean_image, rmse, true_mwf

from t2spectra import InputError, fit
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import SliceProfile
from t2spectra.estimators.card import load_recipe
from t2spectra.estimators.models import load_model, shipped_models
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.phantom import VENTRICLE_SLICE, anatomy, brain_phantom
from t2spectra.simulation.tissues import load_prior

USUAL = Protocol.regular(32, 10)


def acquire(protocol, snr, rng, count=2000):
    pools, angles = load_prior("broad").draw(count, rng), rng.uniform(90, 180, count)
    clean = Scanner(protocol).decays(pools, angles)
    return rician(clean, clean[:, :1] / snr, rng), pools, angles


def test_the_shipped_file_is_small_and_made_by_the_shipped_recipe():
    assert shipped_models()["default"].stat().st_size < 5e6
    assert load_model("default").card.recipe == load_recipe("default")


@pytest.mark.parametrize(
    "times",
    [3.0 * np.arange(1, 7), 32.0 * np.arange(1, 129), 14 + 8.0 * np.arange(24), 5.0 * np.arange(3, 40)],
    ids=["shortest", "longest", "long first interval", "discarded echoes"],
)
def test_it_beats_nnls_at_the_corners_of_its_range(times, rng):
    signal, pools, _ = acquire(Protocol.from_echo_times(times), 100, rng, 600)
    ours, nnls = (rmse(fit(signal, times, method=method).mwf, true_mwf(pools)) for method in ("network", "nnls"))
    assert ours < nnls


@pytest.mark.parametrize("snr", [10, 100, 500])
def test_it_finds_the_noise_level_and_the_flip_angle(snr, rng):
    signal, _, angles = acquire(USUAL, snr, rng)
    result = fit(signal, USUAL.echo_times_ms)
    assert np.median(result.snr) == pytest.approx(snr, rel=0.1)
    assert np.median(np.abs(result.flip_angle_deg - angles)) < 2 + 150 / snr


@pytest.mark.parametrize(("echoes", "snr", "cutoff"), [(32, 100, 40), (32, 15, 40), (8, 100, 25), (48, 300, 90)])
def test_the_interval_is_calibrated_at_any_cutoff(echoes, snr, cutoff, rng):
    protocol = Protocol.regular(echoes, 10)
    signal, pools, _ = acquire(protocol, snr, rng)
    result, truth = fit(signal, protocol.echo_times_ms, myelin_cutoff_ms=cutoff), true_mwf(pools, cutoff)
    assert 0.86 < np.mean((result.mwf_low - 0.001 <= truth) & (truth <= result.mwf_high + 0.001)) < 0.97


def test_what_the_user_knows_of_the_pulses_helps(rng):
    pools = load_prior("broad").draw(4000, rng)
    mwf, signal = true_mwf(pools), rician(Scanner(USUAL).decays(pools, 150, SliceProfile(1.0)), 0.01, rng)
    wrong, untold, told = (
        rmse(fit(signal, USUAL.echo_times_ms, **known).mwf, mwf)
        for known in ({"slice_profile": "hard"}, {}, {"refocusing_width": 1.0, "flip_angle_deg": 150})
    )
    assert told < untold < 0.9 * wrong


def test_neighbours_cut_the_error_and_lesions_keep_their_contrast(rng):
    phantom = brain_phantom(anatomy()[:, :, VENTRICLE_SLICE], rng, lesions=20)
    image, truth = phantom.image(Scanner(USUAL), 80, rng), true_mwf(phantom.pools)
    ours = fit(image, USUAL.echo_times_ms, phantom.mask).voxels
    alone = fit(image, USUAL.echo_times_ms, phantom.mask, spatial=False).voxels
    assert rmse(ours["mwf"], truth) < 0.6 * rmse(alone["mwf"], truth)
    assert abs((ours["mwf"] - truth)[phantom.lesion].mean()) < 0.025
    assert 0.85 < np.mean((ours["mwf_low"] - 0.001 <= truth) & (truth <= ours["mwf_high"] + 0.001)) < 0.98


@pytest.mark.parametrize("snr", [20, 200])
def test_an_image_of_unrelated_voxels_is_no_worse_for_its_neighbours(snr, rng):
    pools = load_prior("broad").draw(6400, rng)
    clean = Scanner(USUAL).decays(pools, rng.uniform(90, 180, 6400))
    image = rician(clean, np.median(clean[:, 0]) / snr, rng).reshape(80, 80, 32)
    with_them, without = (
        rmse(fit(image, USUAL.echo_times_ms, np.ones((80, 80)), spatial=spatial).mwf.ravel(), true_mwf(pools))
        for spatial in (True, False)
    )
    assert with_them <= without


@pytest.mark.parametrize("mwf", [0, 0.15])
def test_uniform_tissue_reads_the_same_at_other_sites(mwf, rng):
    for protocol, angle, noise in ((Protocol.regular(24, 11), 145, 0.02), (Protocol.regular(56, 7), 170, 0.003)):
        image = rician(clean_image(np.full((48, 48), mwf), protocol, angle), noise, rng)
        assert fit(image, protocol.echo_times_ms).mwf.mean() == pytest.approx(mwf, abs=0.02)


@pytest.mark.parametrize(
    ("times", "options", "cause"),
    [
        (10.0 * np.arange(1, 6), {}, "6 to 128 echoes"),
        (40.0 * np.arange(1, 9), {}, "3 to 32 ms"),
        (10.0 * np.arange(9, 20), {}, "first echo"),
        (10.0 * np.arange(1, 22), {"echoes": "1-4,9-21"}, "echo 5"),
        (10.0 * np.arange(1, 12), {"flip_angle_deg": 60}, "90 to 180"),
    ],
)
def test_a_protocol_outside_its_range_is_refused_with_the_way_out(times, options, cause):
    with pytest.raises(InputError, match=f"{cause}.*--method nnls"):
        fit(np.exp(-times / 80), times, **options)
    assert np.isfinite(fit(np.exp(-times / 80), times, method="nnls", **options).mwf)


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "notes.onnx").write_text("hello")
    with pytest.raises(InputError, match="not a t2spectra model"):
        load_model(tmp_path / "notes.onnx")
    with pytest.raises(InputError, match="default"):
        load_model("absent")


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="there is a GPU build")
def test_cuda_without_a_gpu_is_refused_with_the_way_out():
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        fit(np.ones(32), USUAL.echo_times_ms, device="cuda")


@pytest.mark.skipif("CUDAExecutionProvider" not in onnxruntime.get_available_providers(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(rng):
    signal = acquire(USUAL, 100, rng)[0]
    cpu, cuda = (fit(signal, USUAL.echo_times_ms, device=device).mwf for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda, cpu, atol=1e-4)
