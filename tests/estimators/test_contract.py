"""What holds for every estimator."""

import numpy as np
import pytest
from truths import clean_image

from t2spectra import Flag, fit
from t2spectra.core.protocol import Protocol
from t2spectra.estimators.models import shipped_models
from t2spectra.simulation.decays import rician

MWF = np.linspace(0.05, 0.35, 300)


@pytest.fixture(params=[*({"model": name} for name in shipped_models()), {"method": "nnls"}], ids=str)
def case(request, rng):
    protocol = Protocol.regular(20, 10 if request.param.get("model") == "miml-10ms" else 12)
    signal = rician(700 * clean_image(MWF, protocol, 150), 3.0, rng)
    return signal, lambda signal, **more: fit(signal, protocol.echo_times_ms, **request.param, **more)


def test_the_maps_follow_the_truth_and_agree_with_the_distribution(case):
    signal, run = case
    result = run(signal, fitted_decays=True)
    assert result.distribution.min() >= 0
    np.testing.assert_allclose(result.distribution.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(result.mwf, result.distribution[:, result.t2_ms <= 40].sum(1), atol=1e-5)
    np.testing.assert_allclose(result.mwf + result.ie_fraction + result.free_water_fraction, 1, atol=1e-5)
    np.testing.assert_allclose(np.log(result.geometric_mean_t2_ms), result.distribution @ np.log(result.t2_ms), 1e-5)
    assert np.corrcoef(result.mwf, MWF)[0, 1] > 0.7
    assert np.median(result.flip_angle_deg) == pytest.approx(150, abs=8)
    assert np.median(result.proton_density) == pytest.approx(700, rel=0.1)
    assert np.median(np.abs(result.fitted_decays - signal)) < 12


def test_the_intensity_scale_does_not_matter(case):
    signal, run = case
    plain, tiny = run(signal), run(signal * 2.0**-60)
    np.testing.assert_allclose(tiny.mwf, plain.mwf, atol=1e-5)
    np.testing.assert_allclose(tiny.noise * 2.0**60, plain.noise, rtol=1e-4)


def test_bad_decays_are_flagged_and_leave_the_others_alone(case):
    signal, run = case
    broken = signal.copy()
    broken[0], broken[1, 3], broken[2, 0], broken[3] = 0, np.nan, np.inf, -1
    result = run(broken)
    assert (result.flags[:4] == Flag.NOT_FINITE).all()
    assert np.isnan(result.distribution[:4]).all() and np.isnan(result.mwf[:4]).all()
    np.testing.assert_allclose(result.mwf[4:], run(signal).mwf[4:], atol=1e-4)


def test_shapes_and_masks(case):
    signal, run = case
    assert run(signal[0]).mwf.shape == () and run(signal[0]).distribution.shape == (60,)
    mask = np.arange(300).reshape(15, 20) % 3 > 0
    image = run(signal.reshape(15, 20, 1, 20), mask=mask, spatial=False, calibration="none", slice_profile="hard")
    assert np.array_equal(np.isfinite(image.mwf[..., 0]), mask)
    np.testing.assert_allclose(image.mwf[mask, 0], run(signal, slice_profile="hard").mwf[mask.ravel()], atol=1e-4)
