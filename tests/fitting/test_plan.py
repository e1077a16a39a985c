import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truths import clean_image

from t2spectra import InputError, Scan, fit, save
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses
from t2spectra.core.scan import Acquisition
from t2spectra.physics.dictionary import dictionary
from t2spectra.simulation.decays import rician, sum_of_squares

PROTOCOL = Protocol.regular(20, 12)
TIMES = PROTOCOL.echo_times_ms
DECAYS = clean_image(np.full(400, 0.15), PROTOCOL)


def test_a_2d_header_is_refused_for_a_model_of_hard_pulses_unless_overridden():
    scan = Scan(DECAYS, TIMES, acquisition=Acquisition(dimensions="2D"))
    with pytest.raises(InputError, match="--slice-profile hard"):
        fit(scan, model="p2t2-fc")
    assert fit(scan, model="p2t2-fc", slice_profile="hard").settings.slice_profile == "hard"


def test_a_given_b1_is_not_folded_where_later_pulses_are_weaker():
    decay = [0.13, 0.87] @ dictionary(PROTOCOL, [18, 80], 1.15 * 180, Physics(Pulses(None, 120 / 180)))
    result = fit(decay, TIMES, b1=[1.15], b1_unit="ratio", method="nnls", later_angle_deg=120, regularization="none")
    assert (result.mwf[0], result.flip_angle_deg[0]) == pytest.approx((0.13, 207), abs=0.01)


@pytest.mark.parametrize("method", ["network", "nnls"])
def test_signed_decays_have_gaussian_noise(rng, method):
    clean = np.tile(np.exp(-np.arange(1, 49) / 6), (500, 1))
    result = fit(clean + rng.normal(0, clean[0, 0] / 50, clean.shape), 10.0 * np.arange(1, 49), method=method)
    assert result.plan.noise.name == "Gaussian" and np.median(result.snr) == pytest.approx(50, rel=0.12)


def test_the_floor_of_many_coils_is_taken_off_independent_decays(rng):
    results = [fit(sum_of_squares(DECAYS, 0.006, coils, rng), TIMES, coils=coils) for coils in (1, 32)]
    assert np.ptp([result.free_water_fraction.mean() for result in results]) < 0.02


def test_regions_are_saved_with_a_b1_map_and_a_low_nominal_angle(rng, tmp_path):
    decays = rician(clean_image(np.full((12, 12), 0.15), PROTOCOL, 65), 0.001, rng)
    ones = np.ones((12, 12), int)
    result = fit(decays, TIMES, ones, b1=ones, b1_unit="ratio", nominal_angle_deg=65, method="nnls")
    save(result, tmp_path, labels=ones, report=False)
    row = dict(zip(*(line.split("\t") for line in (tmp_path / "regions.tsv").read_text().splitlines()), strict=True))
    assert float(row["flip_angle_deg_of_mean_decay"]) == 65


@given(st.floats(20, 390))
def test_the_second_cutoff_follows_the_first_without_a_jump(cutoff_ms):
    low, high = (fit(DECAYS[0], TIMES, myelin_cutoff_ms=ms).settings for ms in (cutoff_ms, cutoff_ms + 1))
    assert 0 <= high.free_water_cutoff_ms - low.free_water_cutoff_ms < 6
    assert low.free_water_cutoff_ms == 200 if cutoff_ms <= 50 else low.free_water_cutoff_ms > 3.99 * cutoff_ms


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("noise_level", {"method": "nnls", "noise_level": 0.01, "spatial": True}),
        ("chi2_factor", {"method": "nnls", "regularization": "lcurve", "chi2_factor": 1.1}),
        ("penalty", {"method": "nnls", "regularization": "none", "penalty": "difference"}),
        ("min_angle_deg", {"method": "nnls", "flip_angle_deg": 150, "min_angle_deg": 50}),
        ("t1_ms", {"method": "nnls", "t1_ms": 500, "calibration": "scan"}),
        ("nominal_angle_deg", {"nominal_angle_deg": 150}),
        ("b1_unit", {"b1_unit": "ratio"}),
        ("b1_nominal_deg", {"b1": np.ones((20, 20)), "b1_unit": "ratio", "b1_nominal_deg": 60}),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(name, options):
    with pytest.raises(InputError, match=f"{name}=.* would do nothing"):
        fit(DECAYS.reshape(20, 20, -1), TIMES, **options)


def test_the_record_tells_what_was_given_from_what_was_read_or_estimated(rng, tmp_path):
    scan = Scan(rician(DECAYS, 0.005, rng).reshape(20, 20, -1), TIMES, acquisition=Acquisition(dimensions="3D"))
    save(fit(scan, myelin_cutoff_ms=30), tmp_path, report=False)
    origins = json.loads((tmp_path / "fit.json").read_text())["origins"]
    expected = {"myelin_cutoff_ms": "given", "slice_profile": "header", "coils": "estimated", "degibbs": "default"}
    assert origins.items() >= expected.items()
