"""What goes wrong for users of relaxometry tools, each from files in to files out."""

import json
from itertools import count

import nibabel as nib
import numpy as np
import pytest
from scan_files import OBLIQUE, write_echo_files, write_nifti
from scanner_exports import write_dicom

from t2spectra import Flag, open_result
from t2spectra.cli import main
from t2spectra.core.protocol import Protocol
from t2spectra.physics.epg import echo_trains

SHAPE = (14, 12, 3)
TIMES_MS = 10.0 * np.arange(1, 33)
SPACING = ("--echo-spacing", 10)
MWF = 0.15


def tissue(times_ms=TIMES_MS, t2_ms=(20, 80), angle_deg=160, snr=300):
    """White matter whose brightness varies from voxel to voxel."""
    rng = np.random.default_rng(3)
    decay = np.array([MWF, 1 - MWF]) @ echo_trains(Protocol.from_echo_times(times_ms), t2_ms, [[angle_deg]])[0]
    clean = rng.uniform(2500, 3500, (*SHAPE, 1)) * decay
    noise = rng.normal(0, 3000 * decay[0] / snr, (2, *clean.shape))
    return np.hypot(clean + noise[0], noise[1]).astype(np.float32)


SIGNAL = tissue()


@pytest.fixture
def fitted(tmp_path):
    """Runs the command, and gives the saved result. The latest folder is `fitted.out`."""
    runs = count()

    def run(*words, report=False):
        run.out = tmp_path / f"out{next(runs)}"
        assert main(["fit", *map(str, words), "-o", str(run.out), *["--no-report"] * (not report)]) == 0
        return open_result(run.out)

    return run


@pytest.fixture
def refusal(tmp_path, capsys):
    """Runs a command that must be refused without output, and gives its message."""

    def run(*words):
        capsys.readouterr()
        assert main(["fit", *map(str, words), "-o", str(tmp_path / "refused")]) == 1
        assert not (tmp_path / "refused").exists()
        return capsys.readouterr().err

    return run


@pytest.fixture
def scan(tmp_path):
    """Writes a signal as a 4-D file."""
    files = count()
    return lambda signal=SIGNAL, **options: write_nifti(tmp_path / f"scan{next(files)}.nii.gz", signal, **options)


@pytest.fixture
def clean(fitted, scan):
    result = fitted(scan(), *SPACING)
    assert np.median(result.mwf) == pytest.approx(MWF, abs=0.05)
    return result


def share_flagged(result, flag):
    return np.mean(result.flags & flag.value > 0)


@pytest.mark.parametrize(("first_ms", "assumed"), [(15, "discarded"), (13, "first interval")])
def test_a_first_echo_unlike_the_spacing_is_fitted_with_the_assumption_stated(fitted, scan, capsys, first_ms, assumed):
    result = fitted(scan(tissue(first_ms + 5.0 * np.arange(48))), "--first-echo-time", first_ms, "--echo-spacing", 5)
    assert np.median(result.mwf) == pytest.approx(MWF, abs=0.05)
    assert any(assumed in warning for warning in result.warnings)
    assert assumed in capsys.readouterr().err


def test_times_in_seconds_are_refused_naming_the_unit(refusal, scan):
    assert "seconds" in refusal(scan(), "--echo-spacing", 0.01)
    assert "seconds" in refusal(scan(), "--echo-times", ",".join(map(str, TIMES_MS / 1000)))


def test_scaled_integers_give_the_maps_of_floats(fitted, scan, clean, tmp_path):
    write_echo_files(tmp_path / "by_echo", SIGNAL, TIMES_MS, dtype="i2")
    write_dicom(tmp_path / "by_slice", SIGNAL, TIMES_MS, philips=True, MRAcquisitionType="")
    for words in ((scan(dtype="i2"), *SPACING), (tmp_path / "by_echo",), (tmp_path / "by_slice",)):
        np.testing.assert_allclose(fitted(*words).mwf, clean.mwf, atol=0.01)


@pytest.mark.parametrize("method", ["network", "nnls"])
def test_bad_voxels_are_nan_and_flagged_and_leave_the_rest(fitted, scan, tmp_path, method):
    broken, bad = SIGNAL.copy(), np.zeros(SHAPE, bool)
    broken[2, 2, 0], broken[5, 5, 1, 7], broken[9, 9, 2, 0] = 0, np.nan, np.inf
    bad[2, 2, 0] = bad[5, 5, 1] = bad[9, 9, 2] = True
    whole = fitted(scan(), *SPACING, "--method", method)
    for mask in ((), ("--mask", write_nifti(tmp_path / "mask.nii", np.ones(SHAPE, bool)))):
        result = fitted(scan(broken), *SPACING, "--method", method, *mask, report=True)
        np.testing.assert_array_equal(np.isnan(result.mwf), bad)
        np.testing.assert_array_equal(result.flags & Flag.NOT_FINITE.value > 0, bad)
        np.testing.assert_allclose(result.mwf[~bad], whole.mwf[~bad], atol=0.01)


@pytest.mark.parametrize(
    "numbers",
    [range(1, 33), [1, *range(3, 34)], range(32, 0, -1), [*range(1, 17), *(f"{n}a" for n in range(1, 17))]],
    ids=["sorted as text", "skipped", "misordered", "repeated"],
)
def test_echoes_are_ordered_by_time_not_by_name(fitted, clean, tmp_path, numbers):
    paths = sorted(write_echo_files(tmp_path / "files", SIGNAL, TIMES_MS, "sub-1_echo-{}_MESE", numbers))
    np.testing.assert_allclose(fitted(*paths).mwf, clean.mwf, atol=1e-5)


def test_one_time_for_all_echoes_is_refused_unless_the_user_gives_the_times(fitted, refusal, clean, tmp_path):
    write_echo_files(tmp_path / "files", SIGNAL, np.full(32, 10))
    assert "same echo time" in refusal(tmp_path / "files")
    np.testing.assert_allclose(fitted(tmp_path / "files", *SPACING).mwf, clean.mwf, atol=1e-5)


def test_an_echo_of_another_shape_or_position_is_refused_by_name(refusal, tmp_path):
    paths = write_echo_files(tmp_path / "files", SIGNAL, TIMES_MS)
    write_nifti(paths[0], SIGNAL[1:, ..., 0])
    assert "scan_e1.nii.gz has shape" in refusal(*paths)
    write_nifti(paths[0], SIGNAL[..., 0], OBLIQUE + np.eye(4, k=3))
    assert "scan_e1.nii.gz lies at another position" in refusal(*paths)


def test_runs_phase_and_the_scanners_t2_map_are_kept_apart(fitted, refusal, clean, tmp_path):
    folder = tmp_path / "files"
    write_echo_files(folder, SIGNAL, TIMES_MS, "run1_e{}", [1, *range(3, 34)])
    write_echo_files(folder, SIGNAL % 6, TIMES_MS, "run1_e{}_ph")
    write_nifti(folder / "run1_e2.nii.gz", np.full(SHAPE, 70.0), ImageType=["ORIGINAL", "PRIMARY", "T2 MAP", "T2"])
    np.testing.assert_allclose(fitted(folder).mwf, clean.mwf, atol=1e-5)
    write_echo_files(folder, SIGNAL[::-1], TIMES_MS, "run2_e{}")
    assert "--series" in refusal(folder)
    np.testing.assert_allclose(fitted(folder, "--series", "run1").mwf, clean.mwf, atol=1e-5)


@pytest.mark.parametrize("slices", [1, 3, 12])
def test_swapped_slice_and_echo_axes_are_refused(refusal, scan, slices):
    swapped = np.tile(SIGNAL, (1, 1, 4, 1))[:, :, :slices].swapaxes(2, 3)
    assert "swapped" in refusal(scan(swapped), *SPACING)
    assert "swapped" in refusal(scan(swapped), "--echo-times", ",".join(map(str, TIMES_MS)))
    assert "swapped" in refusal(scan(swapped, EchoTime=list(TIMES_MS / 1000)))


def test_gradient_echo_is_refused_but_grase_and_an_override_are_fitted(fitted, refusal, scan, clean):
    assert "gradient" in refusal(scan(ScanningSequence="GR"), *SPACING)
    np.testing.assert_array_equal(fitted(scan(ScanningSequence="GR"), *SPACING, "--spin-echo").mwf, clean.mwf)
    np.testing.assert_array_equal(fitted(scan(ScanningSequence="SE\\GR"), *SPACING).mwf, clean.mwf)


def test_at_high_field_the_cutoff_follows_the_tissue_and_a_peak_across_it_is_flagged(fitted, scan):
    signal, spacing = tissue(6.0 * np.arange(1, 41), t2_ms=(10, 43)), ("--echo-spacing", 6)
    result = fitted(scan(signal, MagneticFieldStrength=7), *spacing)
    assert result.settings.myelin_cutoff_ms == 25 and result.plan.origins["myelin_cutoff_ms"] == "estimated"
    assert np.median(result.mwf) == pytest.approx(MWF, abs=0.04)
    assert share_flagged(result, Flag.PEAK_ACROSS_CUTOFF) < 0.1
    assert share_flagged(fitted(scan(signal), *spacing, "--myelin-cutoff", 40), Flag.PEAK_ACROSS_CUTOFF) > 0.8


@pytest.mark.parametrize(
    ("value", "unit"), [(0.8, ["ratio"]), (80, ["percent"]), (48, ["degrees", "--b1-nominal", 60])]
)
def test_a_b1_maps_unit_is_stated_and_its_holes_are_estimated(fitted, refusal, scan, tmp_path, value, unit):
    b1 = np.full(SHAPE, float(value))
    b1[:3], b1[3] = 0, np.nan
    words = (scan(tissue(angle_deg=150)), *SPACING, "--b1", write_nifti(tmp_path / "b1.nii", b1))
    assert "--b1-unit" in refusal(*words)
    angles = fitted(*words, "--b1-unit", *unit).flip_angle_deg
    np.testing.assert_allclose(angles[4:], 144, atol=0.01)
    assert np.median(angles[:4]) == pytest.approx(150, abs=4)


def test_short_myelin_t2_needs_only_settings_and_an_impossible_cutoff_is_refused(fitted, refusal, scan):
    words = (scan(tissue(4.0 * np.arange(1, 49), t2_ms=(8, 50), snr=1000)), "--echo-spacing", 4)
    result = fitted(*words, "--method", "nnls", "--t2-min", 4, "--myelin-cutoff", 20)
    assert np.median(result.mwf) == pytest.approx(MWF, abs=0.02)
    assert np.median(result.myelin_t2_ms) == pytest.approx(8, abs=2)
    for method in ("network", "nnls"):
        assert "cutoff" in refusal(*words, "--method", method, "--myelin-cutoff", 5)
    assert "--method nnls" in refusal(*words, "--t2-min", 4)


def test_clipping_is_flagged_in_the_maps_and_the_report(fitted, scan):
    signal = np.minimum(np.rint(1.7 * SIGNAL), 4095)
    result = fitted(scan(signal.astype(np.int16)), *SPACING, report=True)
    np.testing.assert_array_equal(result.flags & Flag.CLIPPED.value > 0, signal.max(axis=-1) == 4095)
    clipped = result.flag_counts()[Flag.CLIPPED]
    assert clipped > 50
    assert f"highest value ({clipped})" in (fitted.out / "report.html").read_text()


def test_a_corrupted_echo_is_flagged_in_the_maps_and_the_report(fitted, scan, clean):
    signal = SIGNAL.copy()
    signal[..., 8] *= 0.7
    result = fitted(scan(signal), *SPACING, report=True)
    assert share_flagged(clean, Flag.UNEXPLAINED) < 0.05
    assert share_flagged(result, Flag.UNEXPLAINED) > 0.9
    assert "echo 9" in (fitted.out / "report.html").read_text().lower()


def test_every_output_of_an_oblique_scan_is_on_its_exact_grid(fitted, scan):
    source = nib.load(path := scan())
    fitted(path, *SPACING, "--fitted-decays")
    images = [nib.load(file) for file in fitted.out.glob("*.nii.gz")]
    assert len(images) > 15
    for image in images:
        assert image.shape[:3] == SHAPE
        np.testing.assert_array_equal(image.header.get_sform(), source.header.get_sform())
        np.testing.assert_array_equal(image.header.get_qform(), source.header.get_qform())


def test_the_distribution_can_be_skipped(fitted, scan, clean):
    result = fitted(scan(), *SPACING, "--no-distribution", report=True)
    assert not (fitted.out / "distribution.nii.gz").exists()
    assert result.distribution is None
    np.testing.assert_array_equal(result.mwf, clean.mwf)


def test_the_record_says_which_file_is_which_and_that_epg_was_used(fitted, clean):
    record = json.loads((fitted.out / "fit.json").read_text())
    about = next(about for about in record["outputs"].values() if about["title"] == "Intra/extracellular fraction")
    assert np.median(nib.load(fitted.out / about["file"]).get_fdata()) == pytest.approx(1 - MWF, abs=0.06)
    assert record["epg"] is True
