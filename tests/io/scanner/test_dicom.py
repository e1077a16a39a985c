import shutil
import tracemalloc

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from scanner_exports import AFFINE, SECRETS, convert, write_dicom, write_enhanced_dicom
from scipy.spatial.transform import Rotation

from t2spectra import load
from t2spectra.core.errors import InputError
from t2spectra.core.scan import Acquisition
from t2spectra.io.scanner.find import is_dicom

TIMES = np.array([8.0, 16, 24, 104])  # 104 sorts first as text
SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


@pytest.fixture
def signal(rng):
    return np.rint(rng.uniform(1500, 3000, (36, 32, 3, 1)) * np.exp(-TIMES / 60))


def read(folder, series=None, **options):
    return load(folder, series=series, **options)


def refusal(folder, series=None):
    with pytest.raises(InputError) as caught:
        read(folder, series)
    assert not [secret for secret in SECRETS if secret.lower() in str(caught.value).lower()]
    return str(caught.value)


def edit(path, **attributes):
    image = pydicom.dcmread(path)
    image.update(attributes)
    image.save_as(path)


def ending(path):
    return path.name.removeprefix("ZEBEDEE_QUILLA")


def assert_is(scan, signal, times=TIMES):
    np.testing.assert_allclose(scan.signal, signal, rtol=1e-3)
    np.testing.assert_allclose(scan.echo_times_ms, times)
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("write", [write_dicom, write_enhanced_dicom])
def test_every_encoding_gives_the_scan(tmp_path, signal, write, syntax):
    write(tmp_path / "scan", signal, TIMES, syntax=syntax)
    scan = read(tmp_path)
    assert_is(scan, signal)
    assert scan.acquisition == Acquisition(3.0, "2D", 2000.0, "SIEMENS")
    assert scan.notes == ()


def test_compressed_frames_without_an_offset_table(tmp_path, signal):
    path = write_enhanced_dicom(tmp_path / "scan", signal, TIMES, syntax=uid.RLELossless)
    frames = list(pydicom.encaps.generate_frames(pydicom.dcmread(path).PixelData, number_of_frames=12))
    edit(path, PixelData=pydicom.encaps.encapsulate(frames, has_bot=False))
    assert_is(read(tmp_path), signal)


@pytest.mark.parametrize("syntax", SYNTAXES[:3], ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("write", [write_dicom, write_enhanced_dicom])
def test_philips_scaling_that_differs_by_image(tmp_path, signal, write, syntax):
    write(tmp_path / "scan", signal, TIMES, philips=True, syntax=syntax)
    assert_is(read(tmp_path), signal)


def test_rescale_slope_and_intercept(tmp_path, signal):
    write_dicom(tmp_path, signal, TIMES, RescaleSlope="2.5", RescaleIntercept="-100")
    assert_is(read(tmp_path), 2.5 * signal - 100)


def test_files_without_a_preamble(tmp_path, signal):
    for path in write_dicom(tmp_path, signal, TIMES):
        pydicom.dcmwrite(path, pydicom.Dataset(pydicom.dcmread(path)), implicit_vr=True, little_endian=True)
        assert b"DICM" not in path.read_bytes()[:132]
    assert_is(read(tmp_path), signal)


def test_a_lazy_signal_reads_one_echo(tmp_path, signal):
    paths = write_dicom(tmp_path, signal, TIMES)
    scan = read(tmp_path, lazy=True)
    paths[0].unlink()
    np.testing.assert_array_equal(scan.signal[..., 2], signal[..., 2])


def assert_matches_dcm2niix(scan, converted):
    assert len(converted) == scan.echoes
    for image, sidecar in converted:
        echo = np.abs(scan.echo_times_ms - 1000 * sidecar["EchoTime"]).argmin()
        np.testing.assert_allclose(np.atleast_3d(image.get_fdata()), scan.signal[..., echo], rtol=1e-5)
        # For a lone slice dcm2niix gives the distance to the next, not the thickness.
        axes = [0, 1, 2, 3] if scan.shape[2] > 1 else [0, 1, 3]
        np.testing.assert_allclose(image.affine[:, axes], scan.affine[:, axes], atol=1e-3)


@pytest.mark.parametrize("angles", [(0, 0, 0), (80, 5, -10), (90, 10, 85), (170, 20, 30)])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("write", "philips"), [(write_dicom, False), (write_dicom, True), (write_enhanced_dicom, True)]
)
def test_agrees_with_dcm2niix(tmp_path, signal, write, philips, angles, direction):
    affine = AFFINE.copy()
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ np.diag([-0.9, 1.25, 3 * direction])
    # One peak gives one Philips scale. Where that varies in a volume or an enhanced file, dcm2niix does not undo it.
    signal[0, 0] = signal.max(axis=(0, 1, 2) if write is write_dicom else None)
    write(tmp_path / "in" / "scan", signal, TIMES, affine, philips=philips)
    assert_matches_dcm2niix(read(tmp_path / "in"), convert(tmp_path / "in", tmp_path / "out"))


@pytest.mark.parametrize("vendor", ["siemens", "philips", "ge"])
def test_real_scans_agree_with_dcm2niix(tmp_path, data, vendor):
    scan = read(data / "nist" / vendor)
    assert_matches_dcm2niix(scan, convert(data / "nist" / vendor, tmp_path / "out"))
    assert (scan.acquisition.field_strength_t, scan.acquisition.dimensions) == (1.5, "2D")


@given(st.tuples(*[st.floats(-180, 180)] * 3), st.sampled_from([1, -1]), st.randoms(use_true_random=False))
def test_every_voxel_keeps_its_place(tmp_path_factory, angles, direction, random):
    affine = AFFINE.copy()
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ np.diag([0.625, 2, 3 * direction])
    signal = np.arange(36).reshape(3, 2, 2, 3)
    paths = write_dicom(tmp_path_factory.mktemp("scan"), signal, [30, 10, 20], affine)
    random.shuffle(paths)
    scan = load(paths)
    for voxel in np.ndindex(scan.shape):
        written = np.linalg.solve(affine, scan.affine @ [*voxel, 1])[:3]
        np.testing.assert_allclose(written, np.rint(written), atol=1e-4)
        np.testing.assert_array_equal(scan.signal[voxel], signal[*np.rint(written).astype(int), [1, 2, 0]])


def test_stray_files_and_copies_are_passed_over(tmp_path, signal):
    paths = write_dicom(tmp_path, signal, TIMES)
    (tmp_path / "VERSION").write_text("1")
    (tmp_path / "empty.dcm").touch()
    shutil.copy(paths[3], tmp_path / "copy.dcm")
    write_dicom(tmp_path, signal[:9, :9, :1, :1], TIMES, SOPClassUID=uid.SecondaryCaptureImageStorage)
    (rendering,) = write_dicom(tmp_path, signal[:9, :9, :1, :1], TIMES, ImageType=["DERIVED", "SECONDARY"])
    image = pydicom.dcmread(rendering)
    del image.ImagePositionPatient
    image.save_as(rendering)
    assert_is(read(tmp_path), signal)
    assert [is_dicom(path) for path in (paths[0], tmp_path / "VERSION", tmp_path)] == [True, False, False]


def test_no_image_at_all(tmp_path):
    write_dicom(tmp_path, np.ones((4, 4, 1, 1)), TIMES, SOPClassUID=uid.SecondaryCaptureImageStorage)
    assert "None of the 1 file" in refusal(tmp_path)


def test_the_one_spin_echo_series_of_an_exam_is_found(tmp_path, signal):
    write_dicom(tmp_path / "a", signal[..., :1], TIMES, series=1)
    write_dicom(tmp_path / "b", signal + 7, TIMES, series=2, ScanningSequence="GR")
    write_dicom(tmp_path / "c", signal, TIMES, series=3)
    write_dicom(tmp_path / "d", signal + 9, TIMES, series=4, ImageType=["ORIGINAL", "PRIMARY", "P", "ND"])
    scan = read(tmp_path)
    assert_is(scan, signal)
    assert "series 3" in scan.notes[0]
    assert read(tmp_path, "2").acquisition.gradient_echo
    assert "phase images" in refusal(tmp_path, "4")
    assert "1 echo" in refusal(tmp_path, "1")


def test_several_series_need_a_choice(tmp_path, signal):
    write_dicom(tmp_path, signal, TIMES, series=5)
    write_dicom(tmp_path, signal + 1, TIMES, series=12, SeriesDescription="T2 GRASE")
    assert all(words in refusal(tmp_path) for words in ("--series", "series 5:", "series 12:"))
    assert_is(read(tmp_path, "005"), signal)
    assert_is(read(tmp_path, "grase"), signal + 1)
    assert "series 12:" in refusal(tmp_path, "2")


@pytest.mark.parametrize(
    "difference",
    [
        {"SeriesInstanceUID": "1.9"},
        {"AcquisitionNumber": 2},
        {"TemporalPositionIdentifier": 2},
        {"ImageType": ["ORIGINAL", "PRIMARY", "M", "NORM"]},
    ],
    ids=lambda difference: next(iter(difference)),
)
def test_runs_that_share_a_number_are_kept_apart(tmp_path, signal, difference):
    write_dicom(tmp_path / "a", signal, TIMES)
    write_dicom(tmp_path / "b", signal + 1, TIMES, **difference)
    assert "series 5.2" in refusal(tmp_path)
    assert_is(read(tmp_path, "5.1"), signal)
    assert_is(read(tmp_path, "5.2"), signal + 1)


def test_runs_that_nothing_tells_apart_are_refused(tmp_path, signal):
    write_dicom(tmp_path, signal, TIMES)
    write_dicom(tmp_path, signal + 1, TIMES)
    assert "same slice and echo" in refusal(tmp_path)


def test_slices_acquired_in_two_passes_are_one_scan(tmp_path, signal):
    for path in write_dicom(tmp_path, signal, TIMES, AcquisitionNumber=1)[1::3]:
        edit(path, AcquisitionNumber=2)
    assert_is(read(tmp_path), signal)


def test_a_file_and_series_uid_for_each_echo(tmp_path, signal):
    for n in range(4):
        write_enhanced_dicom(tmp_path / str(n), signal[..., n : n + 1], TIMES[n:], SeriesInstanceUID=f"1.{n}")
    assert_is(read(tmp_path), signal)


@pytest.mark.parametrize(
    ("part", "attributes"),
    [
        ("phase", {"ImageType": ["ORIGINAL", "PRIMARY", "PHASE MAP", "P", "SE"]}),
        ("real", {"ImageType": ["ORIGINAL", "PRIMARY", "R_SE", "R", "SE"]}),
        ("map", {"ImageType": ["ORIGINAL", "PRIMARY", "T2 MAP", "T2", "UNSPECIFIED"]}),
        ("map", {"ImageType": ["DERIVED", "PRIMARY", "T2 MAP", "ND"]}),
        ("map", {"RescaleType": "milliseconds"}),
        ("map", {"EchoTime": 0}),
    ],
)
def test_other_images_of_the_series_are_no_echoes(tmp_path, signal, part, attributes):
    write_dicom(tmp_path, signal, TIMES)
    write_dicom(tmp_path, signal[..., :1] + 50, [32], **attributes)
    scan = read(tmp_path)
    assert_is(scan, signal)
    assert scan.notes == (f"Left out 3 {part} image(s) of series 5.",)


def test_phase_frames_of_an_enhanced_file(tmp_path, signal):
    write_enhanced_dicom(tmp_path / "scan", signal * np.exp(0.5j), TIMES)
    assert_is(read(tmp_path), signal)


def test_ge_marks_its_parts_privately(tmp_path, signal):
    for code, values in ((1, signal + 99), (2, 3 * signal), (3, 4 * signal)):
        ge = {"Manufacturer": "GE MEDICAL SYSTEMS", "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"]}
        for path in write_dicom(tmp_path / "in", values, TIMES, **ge):
            image = pydicom.dcmread(path)
            image.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", code)
            image.save_as(path)
    assert_is(read(tmp_path / "in"), 5 * signal)
    for image, _ in convert(tmp_path / "in", tmp_path / "out"):
        if image.get_filename().endswith("e1_real.nii"):
            return np.testing.assert_array_equal(image.get_fdata(), 3 * signal[..., 0])
    return pytest.fail("dcm2niix found no real image")


@pytest.mark.parametrize("attributes", [{}, {"EchoNumbers": 1}])
def test_echoes_with_one_time_keep_the_scanners_order(tmp_path, signal, attributes):
    write_dicom(tmp_path, signal, [8] * 4, **attributes)
    assert_is(read(tmp_path), signal, [8] * 4)


def test_echoes_without_times(tmp_path, signal):
    write_dicom(tmp_path, signal, TIMES, EchoTime=None)
    scan = read(tmp_path)
    assert scan.echo_times_ms is None
    np.testing.assert_array_equal(scan.signal, signal)


@pytest.mark.parametrize(
    ("write", "attributes", "gradient_echo"),
    [
        (write_dicom, {"ScanningSequence": "GR"}, True),
        (write_dicom, {"ScanningSequence": ["SE", "GR"]}, False),
        (write_enhanced_dicom, {"EchoPulseSequence": "GRADIENT"}, True),
        (write_enhanced_dicom, {"EchoPulseSequence": "BOTH"}, False),
    ],
)
def test_gradient_echo_is_told_from_grase(tmp_path, signal, write, attributes, gradient_echo):
    write(tmp_path / "scan", signal, TIMES, **attributes)
    assert read(tmp_path).acquisition.gradient_echo is gradient_echo


@pytest.mark.parametrize("slices", [1, 3])
@pytest.mark.parametrize("fault", ["shape", "across", "along", "turned", "spacing"])
def test_one_echo_off_the_grid_is_named(tmp_path, signal, fault, slices):
    odd = write_dicom(tmp_path, signal[:, :, :slices], TIMES)[slices]
    position = np.array(pydicom.dcmread(odd).ImagePositionPatient, float)
    moved = {axis: np.round(position + AFFINE[:3, axis] * [-1, -1, 1] / 2, 5).tolist() for axis in (0, 2)}
    faults = {
        "shape": {"Rows": 30},
        "across": {"ImagePositionPatient": moved[0]},
        "along": {"ImagePositionPatient": moved[2]},
        "turned": {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
        "spacing": {"PixelSpacing": [1.3, 0.9]},
    }
    edit(odd, **faults[fault])
    assert ending(odd) in refusal(tmp_path)


def test_a_missing_image_is_refused(tmp_path, signal):
    write_dicom(tmp_path, signal, TIMES)[4].unlink()
    assert "no image at 16 ms" in refusal(tmp_path)


def test_a_missing_slice_is_refused(tmp_path, signal):
    for path in write_dicom(tmp_path, np.tile(signal, (1, 1, 2, 1)), TIMES)[2::6]:
        path.unlink()
    assert "3 to 6 mm apart" in refusal(tmp_path)


def test_a_missing_echo_is_noted(tmp_path, signal):
    write_dicom(tmp_path, signal[:, :, :1], TIMES)[1].unlink()
    scan = read(tmp_path)
    np.testing.assert_array_equal(scan.echo_times_ms, TIMES[[0, 2, 3]])
    assert "1 of them" in scan.notes[0]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless], ids=["plain", "compressed"])
@pytest.mark.parametrize("kept", [140, 300, 700, -200])
def test_a_file_cut_short_is_named(tmp_path, signal, kept, syntax):
    cut = write_dicom(tmp_path, signal[:, :, :1], TIMES, syntax=syntax)[-1]
    cut.write_bytes(cut.read_bytes()[:kept])
    assert cut.name[-12:] in refusal(tmp_path)


@pytest.mark.parametrize(
    ("syntax", "side", "cause"),
    [(uid.RLELossless, 65535, "limit of"), (uid.ExplicitVRLittleEndian, 20000, "cut short")],
)
def test_an_absurd_size_takes_no_memory(tmp_path, signal, syntax, side, cause):
    for path in write_dicom(tmp_path, signal, TIMES, syntax=syntax):
        edit(path, Rows=side, Columns=side)
    tracemalloc.start()
    message = refusal(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cause in message
    assert peak < 2e7


def test_an_absurd_number_of_frames(tmp_path, signal):
    edit(write_enhanced_dicom(tmp_path / "scan", signal, TIMES), NumberOfFrames=2_000_000_000)
    assert "limit of" in refusal(tmp_path)


def test_a_scan_holds_no_patient_or_site_details(tmp_path, signal):
    write_dicom(tmp_path / "Zebedee", signal, TIMES)
    write_dicom(tmp_path / "Zebedee", signal[..., :1], TIMES, series=2)
    shown = repr(read(tmp_path)).lower()
    assert "series 5" in shown
    assert not [secret for secret in SECRETS if secret.lower() in shown]


def as_ge(path, run=None, name=None, **attributes):
    image = pydicom.dcmread(path)
    image.update({"Manufacturer": "GE MEDICAL SYSTEMS", **attributes})
    block = image.private_block(0x0019, "GEMS_ACQU_01", create=True)
    for element, kind, value in ((0xA2, "SL", run), (0x9C, "LO", name)):
        if value is not None:
            block.add_new(element, kind, value)
    image.save_as(path)


@pytest.mark.parametrize("syntax", SYNTAXES[:2], ids=lambda syntax: syntax.keyword)
def test_images_that_tie_are_ordered_by_ges_run_number_or_refused(tmp_path, signal, syntax):
    paths = write_dicom(tmp_path, signal, [8] * 4, syntax=syntax, EchoNumbers=1, InstanceNumber=1)
    assert "nothing gives their order" in refusal(tmp_path)
    for n, path in enumerate(paths):
        as_ge(path, run=250 + n)
    assert_is(read(tmp_path, echo_times_ms=TIMES), signal)


@pytest.mark.parametrize(
    ("name", "attributes", "gradient_echo"),
    [("efgre3d", {}, True), ("my_mwi", {}, True), ("FSE-T2", {}, False), ("FSE-T2", {"FlipAngle": 15}, True)],
)
def test_a_research_sequence_must_show_that_it_is_a_spin_echo(tmp_path, signal, name, attributes, gradient_echo):
    for path in write_dicom(tmp_path, signal[:, :, :1], TIMES, syntax=uid.ImplicitVRLittleEndian):
        as_ge(path, name=name, ScanningSequence="RM", **attributes)
    assert read(tmp_path).acquisition.gradient_echo is gradient_echo


@pytest.mark.parametrize("scrambled", [["StudyInstanceUID"], ["StudyInstanceUID", "SeriesInstanceUID"]])
def test_a_uid_for_each_file(tmp_path, signal, scrambled):
    for path in write_dicom(tmp_path, signal, TIMES):
        edit(path, **{name: uid.generate_uid() for name in scrambled})
    assert_is(read(tmp_path), signal)


@pytest.mark.parametrize("time", [8, 38])
def test_a_derived_mean_is_no_echo(tmp_path, signal, time):
    write_dicom(tmp_path, signal, TIMES)
    write_dicom(tmp_path, signal.mean(axis=-1, keepdims=True), [time], ImageType=["DERIVED", "PRIMARY", "M", "MEAN"])
    scan = read(tmp_path)
    assert_is(scan, signal)
    assert scan.notes == ("Left out 3 derived image(s) of series 5.",)


def test_a_series_for_each_echo_is_joined_if_nothing_else_differs(tmp_path, signal):
    for series, echo in enumerate([2, 0, 3, 1], 11):
        write_dicom(tmp_path, signal[..., [echo]], TIMES[[echo]], series=series)
    write_dicom(tmp_path, signal[..., :1], [12], series=3, RepetitionTime=500)
    write_dicom(tmp_path, signal[:, :, :2, :1], [50], series=4)
    for wanted in (None, "12", "11-14"):
        scan = read(tmp_path, wanted)
        assert_is(scan, signal)
        assert "Series 11-14" in scan.notes[0]
    write_dicom(tmp_path, 2 * signal, TIMES, series=5)
    assert_is(read(tmp_path), 2 * signal)
    assert_is(read(tmp_path, "12"), signal)


@pytest.mark.parametrize("attributes", [{}, {"EchoNumbers": 1}])
def test_one_time_acquired_twice(tmp_path, signal, attributes):
    write_dicom(tmp_path, signal, [8, 20, 20, 104], **attributes)
    scan = read(tmp_path)
    assert_is(scan, signal, [8, 20, 20, 104])
    assert "20 ms is stated more than once" in scan.notes[0]
