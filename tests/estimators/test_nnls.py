import nibabel as nib
import numpy as np
import pytest
from scipy.optimize import nnls

from t2spectra import fit
from t2spectra.core.outputs import Flag
from t2spectra.core.plan import Plan
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SliceProfile
from t2spectra.core.scan import Acquisition, Scan
from t2spectra.core.settings import Settings
from t2spectra.estimators.base import Decays
from t2spectra.estimators.nnls import NnlsEstimator
from t2spectra.physics.dictionary import dictionary

PROTOCOL = Protocol.regular(32, 10.0)
TIMES_MS = PROTOCOL.echo_times_ms
T2_MS = np.geomspace(10, 2000, 60)
MWF = 0.2


def tissue(angles_deg, protocol=PROTOCOL, t2_ms=(20, 80), profile=None, t1_ms=1000.0, later_angle_deg=180):
    return (
        1000
        * np.array([MWF, 1 - MWF])
        @ dictionary(protocol, t2_ms, angles_deg, Physics(Pulses(profile, later_angle_deg / 180), t1_ms))
    )


def rician(clean, sigma, rng):
    return np.hypot(clean + sigma * rng.normal(size=clean.shape), sigma * rng.normal(size=clean.shape))


def fit_nnls(signal, times_ms=TIMES_MS, **options):
    return fit(signal, times_ms, method="nnls", **options)


@pytest.mark.parametrize("penalty", ["identity", "difference", "laplacian"])
@pytest.mark.parametrize("rule", ["none", "chi2", "lcurve", "gcv", "discrepancy"])
def test_every_rule_recovers_a_tissue(rng, rule, penalty):
    angles, penalty = rng.uniform(110, 170, 100), "identity" if rule == "none" else penalty
    result = fit_nnls(rician(tissue(angles), 0.5, rng), regularization=rule, penalty=penalty)
    assert np.median(np.abs(result.mwf - MWF)) < (0.05 if rule == "lcurve" else 0.02)  # which smooths the most
    np.testing.assert_allclose(result.flip_angle_deg, angles, atol=1)
    np.testing.assert_allclose(result.distribution.sum(1), 1, rtol=1e-5)
    assert not (result.flags & Flag.NOT_CONVERGED).any() and result.mwf_low is None and result.mwf_high is None
    assert (np.median(result.regularization_weight) > 0) == (rule != "none")


@pytest.mark.parametrize(
    ("physics", "options"),
    [
        ({}, {}),
        ({"t1_ms": 150}, {"t1_ms": 150}),
        ({"later_angle_deg": 140}, {"later_angle_deg": 140}),
        ({"profile": SliceProfile()}, {"slice_profile": "2d"}),
        ({"profile": SliceProfile(2.0)}, {"refocusing_width": 2.0}),
        ({}, {"t2_bins": 300}),
        ({"t2_ms": (8, 80)}, {"t2_min_ms": 5, "t2_max_ms": 300, "myelin_cutoff_ms": 20}),
    ],
)
def test_noiseless_decays_give_back_their_physics(physics, options):
    angles = np.array([90.6, 117.3, 151.0, 168.7])
    result = fit_nnls(tissue(angles, **physics), **options)
    np.testing.assert_allclose(result.flip_angle_deg, angles, atol=0.3)
    np.testing.assert_allclose(result.mwf, MWF, atol=0.03)
    assert result.residual.max() < 1


@pytest.mark.parametrize(
    "times_ms", [15 + 10 * np.arange(24), 10 * np.arange(2, 30), [8, 13, 21, 34, 55, 89, 144, 233]]
)
def test_any_protocol(times_ms):
    protocol = Protocol.from_echo_times(times_ms)
    result = fit_nnls(tissue([150], protocol), times_ms, flip_angle_deg=180 if protocol.irregular_times_ms else None)
    assert result.mwf == pytest.approx(MWF, abs=0.02)


def test_a_2d_header_brings_the_slice_profile():
    signal = tissue([170], profile=SliceProfile())
    scan = Scan(signal, TIMES_MS, acquisition=Acquisition(dimensions="2D"))
    assert fit(scan, method="nnls").mwf == pytest.approx(MWF, abs=0.01)
    assert fit_nnls(signal).mwf < MWF - 0.05


def test_a_fixed_angle_and_weight_match_scipy(rng):
    signal = rician(tissue([143.37]), 5, rng)[0]
    result = fit_nnls(signal, flip_angle_deg=143.37, regularization="fixed", weight=0.05)
    matrix = dictionary(PROTOCOL, T2_MS, 143.37)[0].T
    x = nnls(np.r_[matrix, 0.05 * np.eye(60)], np.r_[signal, np.zeros(60)])[0]
    np.testing.assert_allclose(result.distribution, x / x.sum(), atol=1e-5)
    assert result.residual == pytest.approx(np.linalg.norm(matrix @ x - signal), rel=1e-4)
    assert result.regularization_weight == pytest.approx(0.05)


def test_holes_in_a_b1_map_are_searched():
    result = fit_nnls(tissue([144, 144, 130]), b1=[0.8, 1.1, np.nan], b1_unit="ratio")
    np.testing.assert_allclose(result.flip_angle_deg, [144, 162, 130], atol=0.2)


def test_the_search_keeps_to_its_range():
    signal = tissue([70, 180])
    np.testing.assert_allclose(fit_nnls(signal, min_angle_deg=100.5).flip_angle_deg, [100.5, 180])
    np.testing.assert_allclose(fit_nnls(signal, min_angle_deg=50).flip_angle_deg, [70, 180], atol=0.3)


@pytest.mark.parametrize(("echoes", "snr"), [(10, 100), (32, 20), (32, 300), (56, 50)])
@pytest.mark.parametrize("magnitude", [True, False])
def test_the_noise_is_estimated_without_bias(rng, echoes, snr, magnitude):
    protocol = Protocol.regular(echoes, 10.0)
    clean, sigma = tissue(rng.uniform(120, 170, 1000), protocol), 800 / snr
    noisy = rician(clean, sigma, rng) if magnitude else clean + sigma * rng.normal(size=clean.shape)
    assert fit_nnls(noisy, protocol.echo_times_ms).noise.mean() == pytest.approx(sigma, rel=0.04)


def test_a_fit_that_leaves_no_residual_does_not_claim_to_know_the_noise(rng):
    protocol = Protocol.regular(4, 10.0)
    result = fit_nnls(rician(tissue([160] * 500, protocol), 8, rng), protocol.echo_times_ms)
    unknown = np.isnan(result.noise)
    assert unknown.any() and np.isnan(result.snr[unknown]).all() and np.isfinite(result.mwf).all()
    assert np.median(result.noise[~unknown]) > 2


def test_the_discrepancy_rule_leaves_the_noise_as_residual(rng):
    signal = rician(tissue([150] * 200), 2, rng)
    given = fit_nnls(signal, regularization="discrepancy", noise_level=4)
    np.testing.assert_allclose(given.residual, 4 * np.sqrt(32), rtol=1e-3)
    np.testing.assert_allclose(given.noise, 4, rtol=1e-5)
    assert fit_nnls(signal, regularization="discrepancy").residual.mean() == pytest.approx(2 * np.sqrt(32), rel=0.04)


def estimate(signal, noise=np.nan, noise_kept=np.nan, **options):
    one = np.ones(1, np.float32)
    decays = Decays(signal.astype(np.float32), one, np.nan * one, noise * one, noise_kept * one, noise_kept * one / 12)
    return NnlsEstimator(Plan(Settings(method="nnls", **options), PROTOCOL))(decays)


def test_the_discrepancy_rule_allows_only_for_the_noise_that_denoising_left():
    outputs = estimate(tissue([150]) / 1000, noise=0.01, noise_kept=4, regularization="discrepancy")
    assert outputs["residual"] == pytest.approx(0.02, rel=1e-3)


def test_a_decay_with_nothing_to_fit_is_flagged():
    signal = np.r_[-np.ones(31), 0.01]
    result = fit_nnls(np.array([signal, *tissue([150])]))
    assert np.isnan(result.mwf[0]) and result.flags[0] and not result.flags[1]


def test_a_solver_failure_is_flagged():
    assert estimate(np.full((1, 32), np.nan))["flags"][0] & Flag.NOT_CONVERGED


@pytest.mark.parametrize("rule", ["chi2", "lcurve"])
def test_a_voxel_depends_on_no_other_nor_on_threads(rng, rule):
    signal = rician(tissue(rng.uniform(150, 180, 2500)), 5, rng)
    one = fit_nnls(signal, regularization=rule, threads=1)
    three = fit_nnls(signal[::-1], regularization=rule, threads=3)
    np.testing.assert_array_equal(one.distribution, three.distribution[::-1])


@pytest.mark.parametrize(("rule", "correlation"), [("none", 0.9), ("chi2", 0.98), ("lcurve", 0.97), ("gcv", 0.98)])
def test_agrees_with_decaes_on_a_real_slice(data, rule, correlation):
    mask = nib.load(data / "brain/mask.nii.gz").get_fdata() > 0
    signal = nib.load(data / "brain/echoes.nii.gz").get_fdata()[:, :, 0][mask.reshape(mask.shape[:2])]
    result = fit_nnls(signal[::3], 7.0 * np.arange(1, 57), regularization=rule)
    with np.load(data / "decaes/brain_fits.npz") as decaes:
        mwf, angles_deg = decaes[f"{rule}_mwf"][::3], decaes[f"{rule}_flip_angle_deg"][::3]
    assert np.median(np.abs(result.mwf - mwf)) < 0.002 and np.corrcoef(result.mwf, mwf)[0, 1] > correlation
    assert np.median(np.abs(result.flip_angle_deg - angles_deg)) < 0.3
