from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from heads import PROTOCOL, apart_mm, dice, head
from nibabel.affines import apply_affine
from scipy import ndimage

from t2spectra import InputError
from t2spectra.anatomy import itk, mni
from t2spectra.anatomy.carry import carry_labels
from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.find import align_visits, find_anatomy
from t2spectra.anatomy.volume import Volume
from t2spectra.simulation.head import LESION, WHITE, View, random_pose, tract_atlas


@cache
def found():
    return find_anatomy(head().contrasts, t1w=head().t1w, lesions=head().t1w_lesions)


def white_points():
    return head().contrasts.early.points(head().truth.tissues == WHITE)


def test_lesions_drawn_on_a_t1w_land_on_the_echoes():
    assert apart_mm(found().t1w.matrix, head().motion, white_points()) < 0.6
    assert dice(found().tissues == LESION, head().truth.tissues == LESION) > 0.8


def test_a_t1w_whose_header_is_far_off_is_found_from_another_start(rng):
    error = random_pose(rng, 130, 90)
    alignment = find_anatomy(head().contrasts, brain=False, t1w=head().t1w.moved(error)).t1w
    assert apart_mm(alignment.matrix, error @ head().motion, white_points()) < 0.6


def test_a_t1w_with_the_outline_of_the_head_but_other_detail_is_refused(rng):
    other = (head().t1w.data > 100) * (1 + ndimage.gaussian_filter(rng.normal(0, 4, head().t1w.data.shape), 2))
    with pytest.raises(InputError, match="same person"):
        find_anatomy(head().contrasts, brain=False, t1w=head().t1w.holding(other))


def test_the_warp_is_nearer_the_truth_than_its_affine_part_and_can_be_undone():
    points, warp = white_points(), found().warp
    true = head().person.to_mni(apply_affine(np.linalg.inv(head().truth.view.pose), points))
    affine, warped = (
        np.linalg.norm(ours - true, axis=1).mean()
        for ours in (apply_affine(np.linalg.inv(warp.matrix), points), warp.to_mni(points))
    )
    assert warped < min(2.2, 0.8 * affine)
    assert np.linalg.norm(warp.to_scan(warp.to_mni(points)) - points, axis=1).mean() < 0.3


def test_itk_moves_points_as_we_do():
    warp, flip = found().warp, np.array([-1, -1, 1])
    points = white_points()[::200]
    transform = itk.exported(warp.shifts_back, np.linalg.inv(warp.matrix))
    theirs = np.array([transform.TransformPoint(point.tolist()) for point in points * flip]) * flip
    np.testing.assert_allclose(theirs, warp.to_mni(points), atol=1e-3)
    shifts, matrix = itk.imported(transform)
    np.testing.assert_allclose(matrix @ warp.matrix, np.eye(4), atol=1e-9)
    np.testing.assert_allclose(shifts.data, warp.shifts_back.data)


def test_maps_reach_mni_space_without_their_gaps_spreading():
    white = np.where(head().truth.brain, head().truth.shares[..., WHITE], np.nan)
    moved = found().warp.in_mni({"white": white}, head().affine)["white"].data
    brain = mni.template()["brain"].data > 0.99
    assert np.isfinite(moved[brain]).mean() > 0.98
    known = brain & np.isfinite(moved)
    assert np.corrcoef(moved[known], mni.template()["white"].data[known])[0, 1] > 0.85


def test_regions_keep_clear_of_partial_volumes():
    tissues, each, rims = found().layers()
    shares = head().truth.shares
    for label, least in ((2, 0.9), (3, 0.93), (4, 0.85)):
        assert shares[..., label][tissues.labels == label].mean() > least
    assert shares[..., LESION][(tissues.labels == WHITE) | (rims.labels > 0)].mean() < 0.01
    assert set(np.unique(each.labels)) == set(np.unique(rims.labels))
    assert np.bincount(each.labels.ravel())[1:].argmax() == 0


def test_an_atlas_lands_on_its_tracts():
    labels, affine, names = tract_atlas()
    layer = found().layer("atlas", *carry_labels(Volume(labels, affine), found().grid, found().warp.to_mni), names)
    inside = layer.labels > 0
    assert set(layer.labels[inside]) == set(names)
    assert np.mean(layer.labels[inside] == head().truth.tracts[inside]) > 0.85


def test_one_slice_is_not_placed_in_the_template():
    contrasts = head().contrasts
    assert find_anatomy(replace(contrasts, images=contrasts.images[..., 28:29])).warp is None


def test_two_visits_are_aligned(rng):
    motion = random_pose(rng, 9, 8)
    truth = head().person.truth(View.of_head((4, 4, 4), motion @ head().truth.view.pose))
    later = Contrasts.of_echoes(head().person.echoes(truth, PROTOCOL, rng), PROTOCOL.echo_times_ms, truth.view.affine)
    assert apart_mm(align_visits(head().contrasts, later).matrix, motion, white_points()) < 0.4


@pytest.mark.parametrize("size", [1, 0.8])
def test_a_real_t1w_with_its_scalp_is_placed_in_the_template(data, rng, size):
    image, pose = nib.load(data / "head/t1w.nii.gz"), random_pose(rng, 20, 40)  # it is in MNI space to begin with
    pose = pose @ np.diag([size, size, size, 1])
    t1w = Volume(image.get_fdata(dtype=np.float32), pose @ image.affine)
    warp, agreement = mni.register_to_mni(np.zeros((3, 1, 1, 1), np.float32), np.eye(4), t1w)
    assert agreement > mni.GOOD_AGREEMENT
    assert apart_mm(warp.matrix, pose, mni.template()["white"].points(mni.template()["white"].data > 0.9)) < 3


def test_a_small_brain_is_placed_in_the_template_by_its_tissues(rng):
    brain, grey, white = (mni.template()[name] for name in ("brain", "grey", "white"))
    shares = np.array([np.maximum(brain.data - grey.data - white.data, 0), grey.data, white.data]) * (brain.data > 0.5)
    pose = random_pose(rng, 10, 10) @ np.diag([0.7, 0.7, 0.7, 1])
    warp, agreement = mni.register_to_mni(shares, pose @ brain.affine, None)
    assert agreement > mni.GOOD_AGREEMENT and apart_mm(warp.matrix, pose, white.points(white.data > 0.9)) < 2
