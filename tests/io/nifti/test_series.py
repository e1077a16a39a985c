"""NIfTI files with their sidecars: which belong to a scan, and in what order."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_files import TIMES_MS, echoes, write_echo_files, write_nifti

from t2spectra import InputError, load
from t2spectra.io.nifti.series import read_series

SIGNAL = echoes()


@given(st.permutations(range(1, 13)))
def test_echo_time_decides_the_order_whatever_the_names(tmp_path_factory, numbers):
    folder = tmp_path_factory.mktemp("scan")
    write_echo_files(folder, SIGNAL, numbers=numbers)
    np.testing.assert_array_equal(load(folder).signal, SIGNAL)


def test_merged_sidecars_stand_in_for_those_on_disk(tmp_path):
    paths = write_echo_files(tmp_path, SIGNAL, None)[::-1]
    scan = read_series(paths, [{"EchoTime": time / 1000, "MagneticFieldStrength": 7} for time in TIMES_MS[::-1]])
    np.testing.assert_array_equal(scan.signal, SIGNAL)
    assert scan.acquisition.field_strength_t == 7


@pytest.mark.parametrize("name", ["scan_e{}", "sub-01_echo-{}_run-2_MESE", "vol{}", "T2_Echo{}_3T", "TE{}0ms", "{}"])
def test_without_sidecars_the_numbers_in_the_names_give_the_order(tmp_path, name):
    paths = sorted(write_echo_files(tmp_path, SIGNAL, None, name))
    for source in (paths, tmp_path):
        np.testing.assert_array_equal(load(source, echo_spacing_ms=10).signal, SIGNAL)


def test_files_without_numbers_are_taken_as_listed_but_not_guessed_in_a_folder(tmp_path):
    paths = write_echo_files(tmp_path, SIGNAL[..., :3], None, "{}", ["first", "second", "last"])
    np.testing.assert_array_equal(load(paths, echo_spacing_ms=10).signal, SIGNAL[..., :3])
    with pytest.raises(InputError, match="List their files"):
        load(tmp_path, echo_spacing_ms=10)


def test_a_gap_in_the_names_needs_each_time(tmp_path):
    write_echo_files(tmp_path, SIGNAL, None)[4].unlink()
    with pytest.raises(InputError, match=r"skip after .*scan_e4\."):
        load(tmp_path, echo_spacing_ms=10)
    assert load(tmp_path, echo_times_ms=np.delete(TIMES_MS, 4)).echoes == 11


def test_a_listed_file_is_not_dropped_when_that_would_shift_the_times(tmp_path):
    paths = write_echo_files(tmp_path, SIGNAL, None)
    paths[0] = paths[0].rename(tmp_path / "first.nii.gz")
    with pytest.raises(InputError, match=r"first\.nii\.gz is not named like"):
        load(paths, echo_spacing_ms=10)


def test_an_unnumbered_first_echo_belongs_to_its_scan(tmp_path):
    write_echo_files(tmp_path, SIGNAL, name="mese_5{}", numbers=["", *(f"_e{echo}" for echo in range(2, 13))])
    np.testing.assert_array_equal(load(tmp_path).signal, SIGNAL)


def test_echoes_exported_as_separate_series_make_one_scan(tmp_path):
    for echo, time in enumerate(TIMES_MS):
        write_nifti(
            tmp_path / f"se_{echo + 4}_e{echo + 1}.nii", SIGNAL[..., echo], EchoTime=time / 1e3, SeriesNumber=echo
        )
    np.testing.assert_array_equal(load(tmp_path).signal, SIGNAL)


def test_an_echo_that_lost_its_sidecar_is_named(tmp_path):
    write_echo_files(tmp_path, SIGNAL, SeriesNumber=4)
    (tmp_path / "scan_e1.json").unlink()
    with pytest.raises(InputError, match=r"scan_e1\.nii\.gz has no sidecar"):
        load(tmp_path)
    np.testing.assert_array_equal(load(tmp_path, echo_spacing_ms=10).signal, SIGNAL)


@pytest.mark.parametrize(
    ("content", "cause"), [('{"EchoTime": ', "JSON"), ("[1]", "fields"), ('{"EchoTime": "x"}', "sec")]
)
def test_a_broken_sidecar_is_named(tmp_path, content, cause):
    write_echo_files(tmp_path, SIGNAL)
    (tmp_path / "scan_e3.json").write_text(content)
    with pytest.raises(InputError, match=f"scan_e3.*{cause}"):
        load(tmp_path)


def test_sidecars_in_milliseconds_are_refused_unless_the_user_gives_times(tmp_path):
    write_echo_files(tmp_path, SIGNAL, 1000 * TIMES_MS)
    with pytest.raises(InputError, match="in seconds"):
        load(tmp_path)
    np.testing.assert_array_equal(load(tmp_path, echo_spacing_ms=10).echo_times_ms, TIMES_MS)


def test_runs_are_chosen_by_number_or_name(tmp_path):
    write_echo_files(tmp_path, SIGNAL, name="mese_e{}", SeriesNumber=4)
    write_echo_files(tmp_path, 2 * SIGNAL, name="mese_e{}a", SeriesNumber=5)
    write_nifti(tmp_path / "whole.nii", 3 * SIGNAL)
    with pytest.raises(InputError, match=r"several series.*number 4.*--series"):
        load(tmp_path)
    for series, factor in ((4, 1), ("mese", 1), ("5", 2), ("WHO", 3)):
        np.testing.assert_array_equal(load(tmp_path, series=series).signal, factor * SIGNAL)
    with pytest.raises(InputError, match="0 series match 'flair'"):
        load(tmp_path, series="flair")


def test_the_spin_echo_train_is_found_among_a_whole_examination(tmp_path):
    write_echo_files(tmp_path, SIGNAL, ScanningSequence="SE")
    write_echo_files(tmp_path, 2 * SIGNAL, name="swi_e{}", ScanningSequence="GR")
    write_nifti(tmp_path / "bold.nii", 3 * SIGNAL, ScanningSequence="EP", EchoTime=0.03)
    write_nifti(tmp_path / "t1.nii", SIGNAL[..., 0], EchoTime=0.003)
    write_nifti(tmp_path / "colour_fa.nii", np.zeros((4, 4, 4), [("R", "u1"), ("G", "u1"), ("B", "u1")]))
    scan = load(tmp_path)
    np.testing.assert_array_equal(scan.signal, SIGNAL)
    assert scan.notes[0].startswith("15 other")


def test_phase_alone_is_refused(tmp_path):
    write_echo_files(tmp_path, SIGNAL, ImageType=["ORIGINAL", "PRIMARY", "P"])
    with pytest.raises(InputError, match="phase image"):
        load(tmp_path)


def test_volumes_are_sorted_by_the_times_of_their_sidecar(tmp_path):
    order = np.argsort(TIMES_MS.astype(str))
    scan = load(write_nifti(tmp_path / "scan.nii.gz", SIGNAL[..., order], EchoTime=list(TIMES_MS[order] / 1000)))
    np.testing.assert_array_equal(scan.signal, SIGNAL)
    np.testing.assert_array_equal(scan.echo_times_ms, TIMES_MS)


def test_three_axes_are_one_slice_only_if_they_decay(tmp_path):
    np.testing.assert_array_equal(load(write_nifti(tmp_path / "slice.nii", SIGNAL[:, :, 0])).signal, SIGNAL[:, :, :1])
    with pytest.raises(InputError, match="single echo"):
        load(write_nifti(tmp_path / "volume.nii", echoes((8, 8, 20))[..., 0]), echo_spacing_ms=10)


def test_real_and_imaginary_images_give_the_magnitude(tmp_path):
    turned = SIGNAL * np.exp(1j * np.linspace(0, 6, SIGNAL.size, dtype=np.float32).reshape(SIGNAL.shape))
    for name, part in (("real", turned.real), ("imaginary", turned.imag)):
        write_nifti(tmp_path / "whole" / f"{name}.nii.gz", part)
        for run in (1, 2):
            write_echo_files(tmp_path / "each", run * part, name=f"run{run}_e{{}}_{name}", SeriesNumber=run)
    write_nifti(tmp_path / "whole" / "mask.nii.gz", SIGNAL[..., 0] > 0)
    np.testing.assert_allclose(load(tmp_path / "whole").signal, SIGNAL, rtol=1e-5)
    np.testing.assert_allclose(load(tmp_path / "each", series=2).signal, 2 * SIGNAL, rtol=1e-5)
    (tmp_path / "each" / "run2_e5_imaginary.nii.gz").unlink()
    with pytest.raises(InputError, match="both parts of each echo"):
        load(tmp_path / "each", series=2)


def test_names_that_a_converter_chose_are_not_passed_on(tmp_path):
    converted = {"ConversionSoftware": "dcm2niix", "SeriesNumber": 8}
    write_echo_files(tmp_path / "a", SIGNAL, name="Zebedee_mese_20240131093000_8_e{}", **converted)
    write_echo_files(tmp_path / "b", SIGNAL, name="sub-01_echo-{}_MESE", **converted)
    assert re.fullmatch(r"NIfTI series 8 \(CRC-32 [0-9a-f]{8}\)", *load(tmp_path / "a").sources)
    assert load(tmp_path / "b").sources[1] == "sub-01_echo-2_MESE.nii.gz"


@pytest.mark.parametrize(
    ("names", "in_a_folder"),
    [
        (["scan", *(f"scan_e{n}" for n in range(2, 13))], True),
        (["T2_301", *(f"T2_301_e{n}" for n in range(2, 13))], True),
        ([f"T2_{7.5 * n:g}ms" for n in range(1, 13)], True),
        ([f"T2.{10 * n}ms" for n in range(1, 13)], True),
        ([f"3.{n}" for n in range(1, 13)], True),
        ([f"img_{n}_001" for n in range(1, 13)], False),
        ([f"{10 * n}ms_3T" for n in range(1, 13)], False),
    ],
)
def test_without_sidecars_echoes_follow_their_numbers_and_not_the_alphabet(tmp_path, names, in_a_folder):
    paths = sorted(write_echo_files(tmp_path, SIGNAL, None, "{}", names))
    for source in [paths, tmp_path] if in_a_folder else [paths]:
        np.testing.assert_array_equal(load(source, echo_spacing_ms=10).signal, SIGNAL)


def test_a_pattern_that_no_shell_expanded_names_the_echoes(tmp_path):
    write_echo_files(tmp_path, SIGNAL)
    write_echo_files(tmp_path, 2 * SIGNAL, name="other_e{}")
    np.testing.assert_array_equal(load(tmp_path / "scan_e*.nii.gz").signal, SIGNAL)
    with pytest.raises(InputError, match=r"absent\*\.nii does not exist"):
        load(tmp_path / "absent*.nii")


@pytest.mark.parametrize("stated", ["n/a", 0, None, "10 ms"])
def test_given_times_stand_in_for_a_sidecar_that_has_none(tmp_path, stated):
    write_nifti(tmp_path / "whole" / "scan.nii", SIGNAL, EchoTime=stated)
    write_echo_files(tmp_path / "each", SIGNAL, None, EchoTime=stated)
    for source in (tmp_path / "whole" / "scan.nii", tmp_path / "each"):
        scan = load(source, echo_spacing_ms=10)
        np.testing.assert_array_equal(scan.signal, SIGNAL)
        np.testing.assert_array_equal(scan.echo_times_ms, TIMES_MS)


@pytest.mark.parametrize("other", [{"EchoTime": 0}, {"EchoTime": 0.065, "ImageType": ["DERIVED", "M", "MEAN"]}])
def test_a_computed_image_among_the_echoes_is_left_out(tmp_path, other):
    write_echo_files(tmp_path, SIGNAL)
    write_nifti(tmp_path / "scan_e13.nii.gz", SIGNAL.mean(axis=-1), **other)
    np.testing.assert_array_equal(load(tmp_path).signal, SIGNAL)


def test_a_time_may_be_acquired_twice_but_not_stand_for_a_missing_one(tmp_path):
    times = np.array([20.0, 30, 45, 60, 80, 110, 110, 150])
    write_echo_files(tmp_path / "twice", SIGNAL[..., :8], times)
    scan = load(tmp_path / "twice")
    np.testing.assert_array_equal(scan.signal, SIGNAL[..., :8])
    np.testing.assert_array_equal(scan.echo_times_ms, times)
    write_echo_files(tmp_path / "wrong", SIGNAL, np.where(TIMES_MS == 50, 40, TIMES_MS))
    with pytest.raises(InputError, match="same echo time, 40 ms"):
        load(tmp_path / "wrong")
