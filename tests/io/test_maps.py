import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_files import OBLIQUE, echoes, write_nifti

from t2spectra import InputError, Scan, load
from t2spectra.io.maps import load_map

SHAPE = (8, 6, 4)
SCAN = Scan(echoes(SHAPE), affine=OBLIQUE)
LABELS = np.random.default_rng(0).integers(0, 2000, SHAPE).astype(np.int16)


def regridded(scale, origin):
    """The affine whose voxels are `scale` times the scan's, and whose first lies at the scan's index `origin`."""
    return OBLIQUE @ nib.affines.from_matvec(
        np.diag(np.broadcast_to(scale, 3)).astype(float), np.broadcast_to(origin, 3)
    )


def test_the_same_grid_needs_no_note(tmp_path):
    labels, notes = load_map(write_nifti(tmp_path / "labels.nii", LABELS), SCAN, "labels")
    np.testing.assert_array_equal(labels, LABELS)
    assert notes == ()


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_any_order_and_direction_of_the_axes_gives_the_same_labels(tmp_path_factory, axes, signs):
    path = tmp_path_factory.mktemp("labels") / "labels.nii"
    nib.save(nib.Nifti1Image(LABELS, OBLIQUE).as_reoriented(np.column_stack([axes, signs])), path)
    np.testing.assert_array_equal(load_map(path, SCAN, "labels")[0], LABELS)


def test_a_finer_freesurfer_image_is_resampled_with_a_note(tmp_path):
    fine = np.kron(LABELS, np.ones((3, 3, 3), np.int16))
    nib.save(nib.MGHImage(fine, regridded(1 / 3, -1 / 3)), tmp_path / "aseg.mgz")
    labels, notes = load_map(tmp_path / "aseg.mgz", SCAN, "labels")
    np.testing.assert_array_equal(labels, LABELS)
    assert "resampled" in notes[0]


def test_a_cropped_mask_is_put_in_its_place(tmp_path):
    path = write_nifti(tmp_path / "mask.nii", np.ones((2, 2, 9), bool), regridded(1, (3, 1, -2)))
    expected = np.zeros(SHAPE, bool)
    expected[3:5, 1:3] = True
    np.testing.assert_array_equal(load_map(path, SCAN, "mask")[0], expected)


def test_a_coarse_b1_map_is_interpolated_and_its_holes_stay_holes(tmp_path):
    coarse = np.broadcast_to(80 + 4.0 * np.arange(5)[:, None, None], (5, 4, 3)).copy()
    coarse[2, 1, 1] = 0
    b1, _ = load_map(write_nifti(tmp_path / "b1.nii", coarse, regridded(2, -0.2)), SCAN, "b1")
    np.testing.assert_allclose(b1[:, 5, 3], 80 + 2 * (np.arange(8) + 0.2), rtol=1e-5)
    assert np.isnan(b1[4, 2, 2])
    assert np.nanmin(b1) >= 80


@pytest.mark.parametrize(
    ("values", "affine", "kind", "cause"),
    [
        (LABELS, regridded(1, (6, 0, 0)), "mask", "overlap by only 25%"),
        (LABELS[:-1], OBLIQUE, "mask", r"scan's affine but has shape \(7, 6, 4\)"),
        (0 * LABELS, OBLIQUE, "mask", "empty"),
        (LABELS / 7, OBLIQUE, "labels", "whole numbers"),
        (echoes(SHAPE), OBLIQUE, "b1", "12 volumes"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, values, affine, kind, cause):
    with pytest.raises(InputError, match=f"wrong.nii.*{cause}"):
        load_map(write_nifti(tmp_path / "wrong.nii", values, affine), SCAN, kind)


@pytest.mark.parametrize("affine", [OBLIQUE, np.eye(4), None])
def test_a_2d_mask_serves_a_single_slice_with_or_without_a_position(tmp_path, affine):
    scan = load(write_nifti(tmp_path / "scan.nii", echoes((8, 6, 1))))
    values = np.where(LABELS[..., 0] > 900, 255.0, np.nan)
    mask, _ = load_map(write_nifti(tmp_path / "mask.nii", values, affine), scan, "mask")
    np.testing.assert_array_equal(mask, LABELS[..., :1] > 900)


def test_a_mask_stored_as_scaled_integers_keeps_its_zeros(tmp_path):
    path = write_nifti(tmp_path / "mask.nii", (LABELS > 900) * 0.7, dtype="i2")
    np.testing.assert_array_equal(load_map(path, SCAN, "mask")[0], LABELS > 900)


def test_labels_may_be_bytes(tmp_path):
    scan = load(write_nifti(tmp_path / "scan.nii", echoes()))
    labels = np.arange(136, 256, dtype=np.uint8).reshape(scan.shape)
    np.testing.assert_array_equal(load_map(write_nifti(tmp_path / "labels.nii", labels), scan, "labels")[0], labels)


def test_an_analyze_mask_has_no_position_to_be_resampled_from(tmp_path):
    scan = load(write_nifti(tmp_path / "scan.nii", echoes(SHAPE), nib.affines.from_matvec(np.eye(3), [-3, -2, -1])))
    nib.save(nib.AnalyzeImage(LABELS, None), tmp_path / "labels.hdr")
    np.testing.assert_array_equal(load_map(tmp_path / "labels.hdr", scan, "labels")[0], LABELS)


def test_labels_placed_elsewhere_are_taken_voxel_for_voxel_on_request(tmp_path, monkeypatch):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path))
    write_nifti(tmp_path / "Zebedee.nii", LABELS, regridded(1, 100))
    with pytest.raises(InputError, match="overlap"):
        load_map("~/Zebedee.nii", SCAN, "labels")
    labels, (note,) = load_map("~/Zebedee.nii", SCAN, "labels", voxelwise=True)
    np.testing.assert_array_equal(labels, LABELS)
    assert "voxel for voxel" in note and "Zebedee" not in note
    with pytest.raises(InputError, match=r"voxel for voxel, but.*shape"):
        load_map(write_nifti(tmp_path / "cut.nii", LABELS[1:], regridded(1, 1)), SCAN, "labels", voxelwise=True)
