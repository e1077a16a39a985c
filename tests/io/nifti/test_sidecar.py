from pathlib import Path

import pytest

from t2spectra.core.scan import Acquisition
from t2spectra.io.nifti.sidecar import acquisition, image_part


def test_the_acquisition_is_read_in_our_units():
    sidecar = {"MagneticFieldStrength": "3", "MRAcquisitionType": "3d", "RepetitionTime": 1.2, "Manufacturer": "GE"}
    assert acquisition(sidecar, Path("scan.nii")) == Acquisition(3.0, "3D", 1200.0, "GE")
    assert acquisition({"MagneticFieldStrength": 15000}, Path("scan.nii")).field_strength_t == 1.5
    assert acquisition(dict.fromkeys(sidecar, ["n/a"]), Path("scan.nii")) == Acquisition()  # noqa: RUF024


@pytest.mark.parametrize(
    ("sequence", "gradient"),
    [
        ("GR", True),
        ("GR_IR", True),
        (["GR"], True),
        ("SE", False),
        ("SE\\GR", False),
        (["GR", "SE"], False),
        (["RM", "SE"], False),
    ],
)
def test_gradient_echo_means_gr_without_se(sequence, gradient):
    assert acquisition({"ScanningSequence": sequence}, Path("scan.nii")).gradient_echo is gradient


def test_the_bids_suffix_speaks_where_the_sidecar_is_silent():
    assert acquisition({}, Path("sub-1_echo-1_MEGRE.nii.gz")).gradient_echo


@pytest.mark.parametrize(
    ("name", "image_type", "part"),
    [
        ("scan_e1", ["ORIGINAL", "PRIMARY", "M", "SE", "M", "SE"], "magnitude"),
        ("scan_e1", ["ORIGINAL", "PRIMARY", "T2", "NONE"], "magnitude"),
        ("scan_e1", ["ORIGINAL", "PRIMARY", "T2 MAP", "T2", "UNSPECIFIED"], "map"),
        ("scan_e1", ["DERIVED", "PRIMARY", "T2"], "map"),
        ("scan_e1", ["ORIGINAL", "PRIMARY", "P", "ND"], "phase"),
        ("scan_e1_ph", None, "phase"),
        ("sub-1_echo-1_part-phase_MESE", None, "phase"),
        ("sub-1_echo-1_part-imag_MESE", None, "imaginary"),
        ("scan_e1_real", None, "real"),
        ("phantom_image_e1", None, "magnitude"),
    ],
)
def test_what_an_image_holds(name, image_type, part):
    assert image_part({"ImageType": image_type}, Path(f"{name}.nii.gz")) == part


@pytest.mark.parametrize(
    ("sidecar", "gradient"),
    [
        ({"ScanningSequence": "RM", "RepetitionTime": 2, "FlipAngle": 90}, True),
        ({"ScanningSequence": "RM", "InternalPulseSequenceName": "FSE"}, False),
        ({"ScanningSequence": "RM", "PulseSequenceName": "3dsense_mwi"}, True),
        ({"SequenceName": "*fl3d8"}, True),
        ({"FlipAngle": 20}, True),
        ({"RepetitionTime": 0.05}, True),
        ({"RepetitionTime": 1.2, "FlipAngle": 90}, False),
    ],
)
def test_other_fields_speak_where_the_sequence_is_neither_se_nor_gr(sidecar, gradient):
    assert acquisition(sidecar, Path("scan.nii")).gradient_echo is gradient
