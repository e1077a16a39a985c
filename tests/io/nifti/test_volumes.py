import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_files import OBLIQUE, TIMES_MS, echoes, write_nifti

from t2spectra import InputError, fit, load
from t2spectra.io.nifti import volumes
from t2spectra.io.nifti.volumes import VolumeFile


@pytest.mark.parametrize("endianness", "<>")
@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "f4", "f8", "c8", "c16"])
def test_every_data_type_reads_as_in_nibabel(tmp_path, dtype, endianness):
    signal = echoes() * (np.exp(0.4j) if dtype[0] == "c" else 1)
    header = nib.Nifti1Header(endianness=endianness)
    nib.save(nib.Nifti1Image(signal, OBLIQUE, header, dtype=dtype), tmp_path / "scan.nii.gz")
    expected = np.asarray(nib.load(tmp_path / "scan.nii.gz").dataobj)
    np.testing.assert_allclose(load(tmp_path / "scan.nii.gz").signal, expected, rtol=1e-5)


def test_echoes_on_the_fifth_axis_are_read_but_two_long_axes_are_not(tmp_path):
    np.testing.assert_array_equal(load(write_nifti(tmp_path / "a.nii", echoes()[..., None, :])).signal, echoes())
    with pytest.raises(InputError, match="several axes"):
        load(write_nifti(tmp_path / "b.nii", echoes().reshape(6, 5, 4, 6, 2)))


@pytest.mark.parametrize(("shape", "cause"), [((30000, 30000, 300, 32), "limit"), ((900, 900, 90, 32), "cut short")])
def test_a_header_that_claims_too_much_is_refused_on_opening(tmp_path, shape, cause):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_offset(352)
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with pytest.raises(InputError, match=f"huge.nii.gz.*{cause}"):
        VolumeFile(tmp_path / "huge.nii.gz")


def test_a_changed_byte_is_caught_even_if_the_last_echoes_are_not_used(tmp_path):
    content = bytearray(gzip.compress(write_nifti(tmp_path / "scan.nii", echoes((30, 30, 20))).read_bytes(), 0))
    content[5000] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"scan\.nii\.gz is damaged"):
        load(tmp_path / "scan.nii.gz")
    signal = load(tmp_path / "scan.nii.gz", lazy=True).signal
    assert signal[..., 0].shape == (30, 30, 20)
    with pytest.raises(InputError, match="damaged"):
        signal.verify()


def test_colour_images_are_refused(tmp_path):
    colours = np.zeros((4, 4, 4, 4), [("R", "u1"), ("G", "u1"), ("B", "u1")])
    with pytest.raises(InputError, match="colours"):
        load(write_nifti(tmp_path / "rgb.nii", colours))


def test_a_lazy_signal_says_how_it_is_indexed(tmp_path):
    with pytest.raises(IndexError, match="one echo at a time"):
        load(write_nifti(tmp_path / "scan.nii", echoes()), lazy=True).signal[0, 1]


def test_a_fit_without_a_mask_inflates_the_file_once_and_then_lets_it_go(tmp_path, monkeypatch):
    scan, runs, read_run = load(write_nifti(tmp_path / "scan.nii.gz", echoes()), lazy=True), [], VolumeFile._read_run
    monkeypatch.setattr(VolumeFile, "_read_run", lambda file, *run: runs.append(run) or read_run(file, *run))
    np.testing.assert_array_equal(fit(scan, TIMES_MS, spatial=False).decays, echoes().reshape(-1, 12))
    assert [run for run in runs if run != (0, 1)] == [(1, 12)]
    runs.clear()
    np.testing.assert_array_equal(scan.signal[..., 11], echoes()[..., 11])
    assert runs


@given(st.lists(st.integers(0, 11)), st.integers(0, 13))
def test_volumes_come_in_any_order_within_the_memory_allowed(tmp_path_factory, order, room):
    signal = echoes()
    file = VolumeFile(write_nifti(tmp_path_factory.mktemp("order") / "scan.nii.gz", signal))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(volumes, "_MOST_KEPT_BYTES", room * signal[..., 0].nbytes)
        for index in order:
            np.testing.assert_array_equal(file.read(index), signal[..., index])
            assert len(file._kept) <= volumes._MOST_KEPT_BYTES


def test_a_name_that_starts_with_a_tilde_is_a_name(tmp_path, monkeypatch):
    write_nifti(tmp_path / "~$scan.nii", echoes())
    monkeypatch.chdir(tmp_path)
    np.testing.assert_allclose(load("~$scan.nii").signal, echoes(), rtol=1e-6)
