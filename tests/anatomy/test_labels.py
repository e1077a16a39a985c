import numpy as np
import pytest
from heads import head
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy import ndimage

from t2spectra.anatomy.carry import carry_labels, carry_mean
from t2spectra.anatomy.label_fit import label_fit
from t2spectra.anatomy.layers import PURE, purest
from t2spectra.anatomy.volume import Volume, distance_mm


def test_labels_on_their_anatomy_are_confirmed():
    fit = label_fit(head().contrasts, head().truth.tissues)
    assert (fit.confirmed, fit.off_mm, fit.in_air) == (True, None, 0)


def test_labels_from_before_the_head_moved_are_found_to_be_off():
    fit = label_fit(head().contrasts, head().t1w_tissues.on(head().contrasts.early))
    assert fit.off_mm == pytest.approx(6, abs=2)


def test_regions_inside_even_tissue_are_not_blamed():
    inner = ndimage.binary_erosion(head().truth.tissues == 3)
    assert label_fit(head().contrasts, inner.astype(int)).off_mm is None


@given(st.integers(0, 1000), st.integers(1, 4))
def test_carrying_onto_whole_blocks_is_their_mean_and_their_mode(seed, size):
    fine = np.random.default_rng(seed).integers(0, 3, (2 * size,) * 3)
    grid = Volume(np.ones((2, 2, 2), bool), from_matvec(size * np.eye(3), [(size - 1) / 2] * 3))
    blocks = fine.reshape(2, size, 2, size, 2, size).transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, 2, -1)
    labels, share = carry_labels(Volume(fine, np.eye(4)), grid)
    np.testing.assert_allclose(carry_mean(Volume(fine, np.eye(4)), grid), blocks.mean(-1), atol=1e-5)
    np.testing.assert_allclose(share, np.max([(blocks == k).mean(-1) for k in range(3)], 0), atol=1e-6)
    np.testing.assert_allclose(share, (blocks == labels[..., None]).mean(-1), atol=1e-6)


@given(st.integers(0, 1000))
def test_distances_are_scipys(seed):
    rng = np.random.default_rng(seed)
    target, voxel_mm = rng.random((5, 6, 4)) < 0.2, rng.uniform(0.5, 5, 3)
    target = np.pad(target, rng.integers(0, 4, (3, 2)), constant_values=True)
    np.testing.assert_allclose(distance_mm(target, voxel_mm), ndimage.distance_transform_edt(~target, voxel_mm), 1e-5)


@given(st.integers(0, 1000), st.floats(0.3, 1))
def test_every_region_keeps_its_purest_voxels(seed, highest):
    rng = np.random.default_rng(seed)
    labels, share = rng.integers(-1, 6, 40), rng.uniform(0, highest, 40)
    kept = purest(labels, share)
    np.testing.assert_array_equal(kept[share >= PURE], labels[share >= PURE])
    for label in set(labels) - {0}:
        assert np.sum(kept == label) >= np.sum(labels == label) / 3
        assert share[kept == label].min() >= share[(labels == label) & (kept == 0)].max(initial=0)
