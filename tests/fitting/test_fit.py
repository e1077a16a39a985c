import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from truths import clean_image, rmse

from t2spectra import Flag, InputError, Scan, fit, open_result
from t2spectra.cli import main
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import SliceProfile
from t2spectra.simulation.decays import rician

PROTOCOL = Protocol.regular(32, 10)
TIMES = PROTOCOL.echo_times_ms
CLEAN = 1000 * clean_image(np.linspace(0.02, 0.25, 40)[:, None] * np.ones(36), PROTOCOL)
either_way = pytest.mark.parametrize("spatial", [True, False])


@pytest.fixture
def image(rng):
    return rician(CLEAN, 6.0, rng)


def share(result, flag, where=...):
    return np.mean(result.flags[where] & flag > 0)


@either_way
def test_a_good_scan_has_a_misfit_near_one_and_few_flags(image, spatial):
    result = fit(image, TIMES, spatial=spatial)
    assert np.median(result.misfit) == pytest.approx(1, abs=0.15)
    assert np.mean(result.flags > 0) < 0.01
    assert np.abs(result.echo_misfit).max() < 0.7


def test_a_corrupted_echo_of_independent_decays_is_flagged_and_named(image):
    image[..., 6] *= 0.7
    result = fit(image.reshape(-1, 32), TIMES)
    assert share(result, Flag.UNEXPLAINED) > 0.9
    assert np.abs(result.echo_misfit).argmax() == 6 and result.verdict == "poor"


def test_saturation_is_flagged_where_it_is(image):
    top = np.percentile(image[..., 0], 70)
    result = fit(np.minimum(image, top), TIMES)
    assert np.array_equal(result.flags & Flag.CLIPPED > 0, image.max(-1) >= top)
    assert share(fit(image.round(), TIMES), Flag.CLIPPED) == 0


def test_saturation_is_still_flagged_after_ringing_is_removed(image):
    top = np.percentile(image[..., 0], 70)
    result = fit(np.minimum(image, top), TIMES, degibbs=True)
    assert np.array_equal(result.flags & Flag.CLIPPED > 0, image.max(-1) >= top)


def test_rounded_echoes_that_fade_to_zero_are_not_flagged():
    signal = 1.7 * np.rint(np.linspace(200, 900, 50)[:, None] * np.exp(-TIMES / 30))
    assert share(fit(signal, TIMES), Flag.UNEXPLAINED | Flag.BLANKED) < 0.1


def test_tissue_outside_the_prior_is_flagged(image, rng):
    image[:10] = rician(CLEAN[:10] * (1 + 0.3 * np.cos(TIMES / 12)), 6.0, rng)  # the beat of coupled spins
    result = fit(image, TIMES)
    assert share(result, Flag.UNEXPLAINED, np.s_[:10]) > 0.9
    assert share(result, Flag.UNEXPLAINED, np.s_[14:]) < 0.02


def test_heavy_noise_is_flagged_and_widens_the_interval(image, rng):
    clean, noisy = (fit(signal, TIMES, spatial=False) for signal in (image, rician(CLEAN, 150.0, rng)))
    assert share(noisy, Flag.TOO_NOISY) > 0.9
    assert np.mean(noisy.mwf_high - noisy.mwf_low) > 2 * np.mean(clean.mwf_high - clean.mwf_low)


def test_a_main_peak_across_the_cutoff_is_flagged(rng):
    signal = rician(clean_image(np.full(200, 0.1), PROTOCOL, myelin_ms=10, tissue_ms=42), 0.003, rng)
    assert share(fit(signal, TIMES), Flag.PEAK_ACROSS_CUTOFF) > 0.9
    assert share(fit(signal, TIMES, myelin_cutoff_ms=20), Flag.PEAK_ACROSS_CUTOFF) < 0.05


def test_broken_and_wild_voxels_leave_their_neighbours_alone(image):
    expected = fit(image, TIMES).mwf
    image[5, 5], image[15, 15, 3], image[25, 25, 0], image[30, 8, 9] = 0, np.nan, np.inf, 1e30
    result = fit(image, TIMES, np.ones((40, 36)))
    assert np.argwhere(np.isnan(result.mwf)).tolist() == [[5, 5], [15, 15], [25, 25]]
    assert result.flags[30, 8]
    assert np.nanpercentile(np.abs(result.mwf - expected), 99) < 0.01


def test_a_voxel_far_brighter_than_the_rest_is_fitted_by_itself(image):
    image[20, 20] *= 1e6
    assert fit(image, TIMES, np.ones((40, 36)), calibration="none").mwf[20, 20] == pytest.approx(
        fit(image[20, 20], TIMES, slice_profile="hard").mwf, abs=1e-3
    )


def test_an_angle_over_180_is_not_folded_across_a_2d_slice(rng):
    signal = rician(clean_image(np.full(300, 0.15), PROTOCOL, 180, SliceProfile()), 0.002, rng)
    result = fit(signal, TIMES, slice_profile="2d", flip_angle_deg=230)
    assert np.median(result.flip_angle_deg) > 150
    assert "outside the 90 to 180 degrees" in result.warnings[0]


def test_a_b1_map_folds_at_180_and_its_holes_are_estimated(image):
    b1 = np.full((40, 36), 200 / 1.8)
    b1[:5] = 0
    angles = fit(image, TIMES, b1=b1, b1_unit="percent").flip_angle_deg
    np.testing.assert_allclose(angles[5:], 160, atol=0.01)
    assert np.median(angles[:5]) == pytest.approx(160, abs=5) and angles[:5].std() > 0


def test_kept_echoes_equal_a_shorter_scan(image):
    kept, shorter = fit(image, TIMES, echoes="1-20"), fit(image[..., :20], TIMES[:20])
    np.testing.assert_allclose(kept.mwf, shorter.mwf, atol=1e-4)


def test_echoes_that_the_user_drops_need_no_assumption(image):
    assert fit(image, TIMES, echoes="2-32").warnings == ()


def test_memory_order_and_threads_do_not_matter_and_the_input_is_untouched(rng):
    image = rician(np.tile(CLEAN, (3, 3, 1)), 6.0, rng)
    image.flags.writeable = False
    one, many = fit(image, TIMES, threads=1), fit(np.asfortranarray(image), TIMES, threads=3)
    np.testing.assert_allclose(one.mwf, many.mwf, atol=1e-4)


def test_slabs_do_not_change_the_maps(image, monkeypatch):
    whole = fit(image, TIMES)
    for module in ("fit", "estimate"):
        monkeypatch.setattr(f"t2spectra.fitting.{module}.SLAB", 500)
    np.testing.assert_allclose(fit(image, TIMES).mwf, whole.mwf, atol=1e-4)


def test_degibbs_removes_stripes_from_the_map(rng):
    fine = np.zeros((192, 192, 32))
    fine[:] = 1000 * np.exp(-TIMES / 200)
    fine[50:142, 50:142] = CLEAN[20, 0]
    spectrum = np.fft.fftshift(np.fft.fft2(fine, axes=(0, 1)), (0, 1))[72:120, 72:120]
    image = rician(np.abs(np.fft.ifft2(spectrum, axes=(0, 1))) / 16, 1.0, rng)
    striped, smooth = (fit(image, TIMES, degibbs=on).mwf[16:32, 16:32].std() for on in (False, True))
    assert smooth < 0.6 * striped


def test_degibbs_works_in_the_plane_of_sagittal_slices(image):
    axial = np.stack([image, image[::-1]], 2)
    scans = Scan(axial, TIMES, np.diag([1, 1, 4, 1])), Scan(np.moveaxis(axial, 2, 0), TIMES, np.diag([4, 1, 1, 1]))
    one, other = (fit(scan, degibbs=True, spatial=False).mwf for scan in scans)
    np.testing.assert_allclose(np.moveaxis(other, 0, 2), one, atol=1e-4)


def test_a_path_in_place_of_an_array_names_its_reader(image):
    with pytest.raises(InputError, match=r"t2spectra\.load`"):
        fit("scan.nii.gz", TIMES)
    with pytest.raises(InputError, match="load_map"):
        fit(image, TIMES, mask="mask.nii.gz")


def test_reversed_echoes_are_refused(image):
    with pytest.raises(InputError, match="grows"):
        fit(image[..., ::-1], TIMES)


def test_the_real_slice_agrees_with_decaes_and_holds_still_under_noise(data, rng):
    signal, mask = (nib.load(data / f"brain/{name}.nii.gz").get_fdata() for name in ("echoes", "mask"))
    noisy = rician(signal, np.median(signal[mask > 0][:, 0, 0]) / 60, rng)
    before, after = (fit(echoes, 7.0 * np.arange(1, 57), mask).voxels["mwf"] for echoes in (signal, noisy))
    assert np.corrcoef(before, np.load(data / "decaes/brain_fits.npz")["chi2_mwf"])[0, 1] > 0.85
    assert rmse(before, after) < 0.035


def test_the_demo_recovers_its_truth_and_keeps_earlier_results(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    result = open_result(tmp_path)
    assert rmse(result.voxels["mwf"], nib.load(tmp_path / "scan/true_mwf.nii.gz").get_fdata()[result.mask]) < 0.025
    assert (tmp_path / "demo.png").exists()
    assert main(["demo", "-o", str(tmp_path)]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_help_needs_no_numerical_library_and_fitting_no_pytorch():
    script = (
        "import sys, t2spectra, t2spectra.cli; t2spectra.cli.build_parser(); assert 'numpy' not in sys.modules;"
        "t2spectra.fit([8, 7, 6, 5, 4, 3], [10, 20, 30, 40, 50, 60]); assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
