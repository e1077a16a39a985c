import shutil

import numpy as np
import pytest
from scan_files import TIMES_MS, echoes
from scanner_exports import AFFINE, write_bruker

from t2spectra import InputError, load
from t2spectra.core.scan import Acquisition

SIGNAL = echoes((6, 5, 4))


@pytest.fixture
def study(tmp_path):
    return tmp_path / "20240725_Zebedee_1_1"


def assert_is(scan, signal):
    np.testing.assert_allclose(scan.signal, signal, rtol=1e-3)
    np.testing.assert_allclose(scan.echo_times_ms, TIMES_MS)
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-4)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        load(path, **options)
    assert "Zebedee" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(("volume", "slices"), [(False, 4), (False, 1), (True, 4)])
@pytest.mark.parametrize("phase", [1, np.exp(2j)])
def test_slices_and_volumes_keep_their_scale_and_place(study, volume, slices, phase):
    write_bruker(study / "7", phase * SIGNAL[:, :, :slices], TIMES_MS, volume=volume)
    scan = load(study)
    np.testing.assert_allclose(scan.signal, SIGNAL[:, :, :slices], rtol=1e-3)
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-4)
    assert scan.acquisition == Acquisition(7.05, "3D" if volume else "2D", 2000, "Bruker")


@pytest.mark.parametrize("inside", ["", "7", "7/pdata", "7/pdata/1", "7/pdata/1/2dseq", "7/pdata/1/visu_pars"])
def test_any_folder_on_the_way_to_the_images(study, inside):
    write_bruker(study / "7", SIGNAL, TIMES_MS)
    assert_is(load(study / inside), SIGNAL)


def test_slices_stored_in_reverse(study):
    write_bruker(
        study / "7", SIGNAL[:, :, ::-1], TIMES_MS, volume=True, VisuCoreDiskSliceOrder="disk_reverse_slice_order"
    )
    assert_is(load(study), SIGNAL)


def test_one_slope_for_all_frames(study):
    flat = np.broadcast_to(SIGNAL[..., :1] / SIGNAL[..., :1].max(axis=(0, 1)), SIGNAL.shape)
    write_bruker(study / "7", flat, TIMES_MS, VisuCoreDataSlope=[0.5], VisuCoreDataOffs=[100])
    assert_is(load(study), 15000 * flat + 100)


def test_the_spin_echo_scan_of_a_study_is_found(study):
    (write_bruker(study / "1", SIGNAL[..., :1], TIMES_MS[:1]) / "2dseq").unlink()  # an aborted localiser
    write_bruker(study / "2", 2 * SIGNAL, TIMES_MS, VisuAcqEchoSequenceType="GradientEcho")
    write_bruker(study / "3", SIGNAL, TIMES_MS)
    write_bruker(study / "3", 3 * SIGNAL, TIMES_MS, reconstruction=2, VisuCoreFrameType=["PHASE_IMAGE"])
    assert_is(load(study), SIGNAL)
    assert load(study, series=2).acquisition.gradient_echo
    assert "has several echoes" in refusal(study / "1")


def test_several_scans_and_repeats_need_a_choice(study):
    write_bruker(study / "3", SIGNAL, TIMES_MS, repeats=2)
    write_bruker(study / "12", 3 * SIGNAL, TIMES_MS)
    assert all(words in refusal(study) for words in ("--series", "series 3.1:", "series 3.2:", "series 12:"))
    for series, factor in (("3.1", 1), ("3.2", 2), (12, 3)):
        assert_is(load(study, series=series), factor * SIGNAL)


def test_missing_pixels_and_absurd_sizes_are_refused(study):
    (write_bruker(study / "3", SIGNAL, TIMES_MS) / "2dseq").unlink()
    assert "3/pdata/1, 2dseq" in refusal(study)
    write_bruker(study / "4", SIGNAL, TIMES_MS, VisuCoreSize=[60000, 60000])
    assert "limit of" in refusal(study / "4")


def test_the_headers_of_a_real_scan(data, tmp_path):
    study = shutil.copytree(data / "bruker", tmp_path / "study", copy_function=shutil.copyfile)
    (study / "11/pdata/1").chmod(0o755)
    stored = np.zeros((5, 11, 192, 192), "<i2")
    stored[3, 2, 10, 20] = 100  # slice, echo, row, column
    stored.tofile(study / "11/pdata/1/2dseq")
    scan = load(study)
    ((*voxel, echo),) = np.argwhere(scan.signal)
    assert (scan.echo_times_ms[echo], scan.signal.max()) == (24, pytest.approx(917.58, abs=0.01))
    # The fourth VisuCorePosition, then 20 columns and 10 rows of 20 / 192 mm along VisuCoreOrientation, in LPS.
    place = [10.143, 10, -0.571] + 20 / 192 * (20 * np.array([-0.9994, 0, -0.0349]) + [0, -10, 0])
    np.testing.assert_allclose((scan.affine @ [*voxel, 1])[:3] * [-1, -1, 1], place, atol=0.002)
    assert scan.acquisition == Acquisition(9.4, "2D", 2200, "Bruker")
