import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from t2spectra import Flag, InputError, Scan, calibrate, fit, load, open_result, save, summarise_regions
from t2spectra.cli import main
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SincPulses
from t2spectra.io.results.calibration import as_record
from t2spectra.simulation.phantom import GREY, WHITE
from t2spectra.simulation.scanned import draw_brain
from t2spectra.simulation.scanners import Hardware

PROTOCOL = Protocol.regular(24, 10)
TIMES = PROTOCOL.echo_times_ms
BRAIN = draw_brain(np.random.default_rng(3))
MASK = BRAIN.labels > 0
FLAWED = Hardware(Physics(Pulses(None, 0.88), 220, 4000), first_echo_gain=1.05, b1=1.15, coils=8)
SLICED = Hardware(Physics(Pulses(SincPulses(1.4, 3, 4)), 300, 4000), first_echo_gain=0.97, b1=1.2)


def scanned(hardware, seed=0, brain=BRAIN):
    return brain.scan(PROTOCOL, hardware, 150, np.random.default_rng(seed))


def error(result, brain=BRAIN):
    """The larger of those of white and grey matter's means."""
    off, labels = result.voxels["mwf"] - brain.mwf[result.mask[brain.labels > 0]], brain.labels[result.mask]
    return max(abs(off[labels == tissue].mean()) for tissue in (WHITE, GREY) if tissue in labels)


@pytest.fixture(scope="module")
def flawed():
    return fit(scanned(FLAWED), TIMES, MASK)


def test_a_flawed_scanner_is_found_and_undone(flawed):
    found = flawed.calibration
    assert (found.first_echo_gain, found.later_ratio) == pytest.approx((1.05, 0.88), abs=0.01)
    assert found.t1_ms == pytest.approx(220, rel=0.35) and flawed.plan.noise.coils == 8
    assert flawed.settings.slice_profile == "hard" and flawed.verdict == "good"
    assert error(flawed) < 0.02 < 0.05 < error(fit(scanned(FLAWED), TIMES, MASK, calibration="none"))


def test_intervals_hold_the_truth_of_voxels_and_regions(flawed):
    assert np.mean((flawed.voxels["mwf_low"] <= BRAIN.mwf + 1e-3) & (flawed.voxels["mwf_high"] >= BRAIN.mwf)) > 0.85
    row = next(row for row in summarise_regions(flawed, BRAIN.labels).table() if row["label"] == WHITE)
    assert row["mwf_region_low"] < BRAIN.mwf[BRAIN.labels[MASK] == WHITE].mean() < row["mwf_region_high"]
    assert row["mwf_region_high"] - row["mwf_region_low"] < 0.06


def test_slices_are_told_from_slabs_once_for_the_image():
    result = fit(scanned(SLICED), TIMES, MASK)
    assert result.settings.slice_profile == "2d" and result.plan.origins["slice_profile"] == "estimated"
    assert np.ptp(result.voxels["slice_selectivity"]) == 0 and error(result) < 0.03
    dim = fit(scanned(Hardware(first_echo_gain=0.92)), TIMES, MASK)
    assert dim.settings.slice_profile == "hard" and error(dim) < 0.02


@pytest.mark.parametrize("ringing", [0, 0.04])
def test_myelin_in_every_voxel_is_no_fault_of_the_scanner(ringing):
    image = scanned(Hardware())
    image -= ringing * (np.roll(image, 3, 0) - image)  # which leaves less than no fluid beside a ventricle
    result = fit(image, TIMES, BRAIN.labels == WHITE)
    assert result.calibration.first_echo_gain == pytest.approx(1, abs=0.005) and error(result) < 0.02


def test_nnls_calibrates_slices_and_says_what_it_ignores_elsewhere():
    sliced = fit(scanned(SLICED), TIMES, MASK, method="nnls", slice_profile="2d", spatial=True)
    assert sliced.settings.calibration == "scan" and error(sliced) < 0.035
    plain = fit(scanned(FLAWED), TIMES, MASK, method="nnls")
    assert plain.settings.calibration == "none" and plain.verdict != "good"
    assert "--calibration scan" in next(check.text for check in plain.checks if check.key == "scanner")


def test_snr_belongs_to_the_scan_and_not_the_method(flawed):
    classical = fit(scanned(FLAWED), TIMES, MASK, method="nnls")
    assert np.median(classical.voxels["snr"]) == pytest.approx(np.median(flawed.voxels["snr"]), rel=0.07)


@pytest.mark.parametrize(("echo", "gain"), [(2, 1.1), (5, 0.9), (7, 1.2)])
def test_a_faulty_echo_is_corrected_and_named(flawed, echo, gain):
    image = scanned(FLAWED)
    image[..., echo - 1] *= gain
    result = fit(image, TIMES, MASK)
    assert result.calibration.faulty_echoes == pytest.approx({echo: gain}, abs=0.015)
    assert abs(np.mean(result.voxels["mwf"] - flawed.voxels["mwf"])) < 0.008
    assert any(f"Echo {echo} is" in check.text for check in result.checks)


def test_an_erratic_echo_is_left_out(flawed):
    image = scanned(FLAWED)
    image[..., 3] *= 1 + 0.2 * np.sin(np.arange(len(image)) / 6)[:, None]
    result = fit(image, TIMES, MASK)
    assert list(result.plan.left_out) == [4] and 4 not in result.protocol.echo_numbers
    assert np.std(result.voxels["mwf"] - flawed.voxels["mwf"]) < 0.015


@pytest.mark.parametrize("is_image", [True, False])
@pytest.mark.parametrize("flag", [Flag.BLANKED, Flag.CLIPPED])
def test_blanked_and_clipped_echoes_count_as_unknown(flag, is_image):
    image, white = scanned(Hardware(b1=1.0)), BRAIN.labels == WHITE
    limit = np.percentile(image[white][:, 0], 60)
    spoilt = np.minimum(image, limit) if flag == Flag.CLIPPED else image * (image > 0.15 * limit)
    given = spoilt if is_image else spoilt[white]
    given.flags.writeable = False
    result = fit(given, TIMES, white) if is_image else fit(given, TIMES, slice_profile="hard")
    assert np.isfinite(result.decays).all()
    voxels, truth, flagged = result.voxels, BRAIN.mwf[white[MASK]], result.voxels["flags"] & flag > 0
    assert flagged.mean() > 0.3 and np.mean(voxels["flags"][flagged] & Flag.UNEXPLAINED > 0) < 0.1
    assert np.mean(((voxels["mwf_low"] < truth) & (truth < voxels["mwf_high"]))[flagged]) > 0.85
    assert abs(np.mean((voxels["mwf"] - truth)[flagged])) < (0.04 if is_image else 0.08)


def test_decays_that_were_divided_by_their_first_echo_are_not_clipped():
    decays = scanned(Hardware(b1=1.0))[BRAIN.labels == WHITE]
    result = fit(decays / decays.max(1, keepdims=True), TIMES)
    assert not (result.flags & Flag.CLIPPED).any()
    np.testing.assert_allclose(result.mwf, fit(decays, TIMES).mwf, atol=1e-3)


def test_echoes_scaled_one_by_one_or_too_few_or_all_short_never_pass(rng):
    image = scanned(Hardware())
    assert fit(image * rng.uniform(0.8, 1.2, 24), TIMES, MASK).verdict == "poor"
    assert fit(image[..., :4], TIMES[:4], MASK, method="nnls").verdict == "poor"
    assert fit(np.exp(-TIMES / 22) + rng.normal(0, 0.001, (50, 24)), TIMES).verdict == "poor"


@pytest.mark.parametrize(("scale", "cutoff_ms"), [(1.5, 40), (0.62, 25), (0.36, 15)])
def test_the_time_scale_follows_the_tissue(scale, cutoff_ms):
    brain, protocol = draw_brain(np.random.default_rng(3), scale), Protocol.regular(24, 10 * min(scale * 1.3, 1))
    image = brain.scan(protocol, Hardware(), 150, np.random.default_rng(0))
    result = fit(image, protocol.echo_times_ms, MASK)
    assert result.settings.myelin_cutoff_ms == cutoff_ms and result.t2_ms[0] == pytest.approx(cutoff_ms / 4)
    assert error(result, brain) < 0.03


def test_scans_share_a_calibration_unless_one_contradicts_it():
    shared = calibrate((Scan(scanned(FLAWED, seed), TIMES), MASK) for seed in (1, 2))
    assert shared.scans == 2 and shared.first_echo_gain == pytest.approx(1.05, abs=0.01)
    result = fit(scanned(FLAWED), TIMES, MASK, calibration=shared)
    assert result.calibration == shared and not result.warnings
    other = fit(scanned(replace(FLAWED, first_echo_gain=0.98)), TIMES, MASK, calibration=shared)
    assert "contradicts" in other.warnings[0] and other.settings.calibration == "scan" and error(other) < 0.02
    with pytest.raises(InputError, match=r"10 ms apart.*12 ms apart"):
        fit(scanned(FLAWED), 1.2 * TIMES, MASK, calibration=shared)
    decays = fit(scanned(FLAWED)[BRAIN.labels == WHITE], TIMES, calibration=shared, coils=8)
    assert decays.mwf.mean() == pytest.approx(BRAIN.mwf[BRAIN.labels[MASK] == WHITE].mean(), abs=0.025)


def test_the_command_writes_what_a_fit_takes_and_replaces_nothing_else(tmp_path, capsys):
    nib.save(nib.Nifti1Image(scanned(FLAWED)[:, :, None], np.eye(4)), scan := tmp_path / "scan.nii")
    words = ["calibrate", str(scan), "--echo-spacing", "10", "-o", str(file := tmp_path / "Jane Doe.json")]
    file.write_text('{"mine": 1}')
    assert main(words) == main([*words, "--overwrite"]) == 1 and file.read_text() == '{"mine": 1}'
    file.unlink()
    assert main(words) == 0 and "first echo at 10" in capsys.readouterr().out
    assert main(["fit", *words[1:4], "--calibration", str(file), "-o", str(out := tmp_path / "out")]) == 0
    assert json.loads((out / "calibration.json").read_text()) == json.loads(file.read_text())
    assert "calibrated on" in (out / "report.html").read_text()
    assert not any(b"Jane" in path.read_bytes() for path in out.iterdir())


@pytest.mark.parametrize("edit", [{"uncertainty": {}}, {"t1_ms": 0}, {"later_ratio": -3}, {"first_echo_gain": 1.2}])
def test_a_damaged_calibration_is_refused(flawed, tmp_path, edit):
    (tmp_path / "scanner.json").write_text(json.dumps(as_record(flawed.calibration) | edit))
    with pytest.raises(InputError, match=r"scanner\.json"):
        fit(scanned(FLAWED), TIMES, calibration=tmp_path / "scanner.json")


def test_what_one_fit_ignored_or_mended_is_not_passed_on(flawed):
    used = replace(flawed.calibration, textbook_error=0.1, faulty_echoes={1: 2.0})
    assert fit(scanned(FLAWED), TIMES, MASK, calibration=used).calibration == flawed.calibration


def test_a_saved_fit_keeps_its_calibration_and_verdict(flawed, tmp_path):
    save(flawed, tmp_path, report=False, distribution=False)
    again = open_result(tmp_path)
    assert (again.calibration, again.checks, again.plan.noise) == (flawed.calibration, flawed.checks, flawed.plan.noise)


@pytest.mark.parametrize(("echo", "gain"), [(2, 1.05), (2, 1.15), (2, 0.95), (3, 0.95)])
def test_a_faulty_early_echo_of_a_real_brain_is_not_taken_for_another_angle(data, echo, gain):
    scan, mask = load(data / "brain/echoes.nii.gz", echo_spacing_ms=7), nib.load(data / "brain/mask.nii.gz").get_fdata()
    gains = np.where(np.arange(1, 33) == echo, gain, 1)
    result = fit(scan.signal[..., :32] * gains, scan.echo_times_ms[:32], mask)
    assert result.calibration.faulty_echoes == pytest.approx({echo: gain}, abs=0.015)


def test_a_real_brain_holds_still_when_its_first_echo_does_not(data):
    scan, mask = load(data / "brain/echoes.nii.gz", echo_spacing_ms=7), nib.load(data / "brain/mask.nii.gz").get_fdata()
    gains = [np.r_[gain, np.ones(55)] for gain in (0.97, 1.03)]
    dim, bright = (fit(scan.signal * gain, scan.echo_times_ms, mask).voxels["mwf"] for gain in gains)
    assert abs(np.mean(bright - dim)) < 0.01
