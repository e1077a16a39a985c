import numpy as np
import pytest
from scipy import ndimage
from truths import clean_image

from t2spectra import load
from t2spectra.core.protocol import Protocol
from t2spectra.simulation.decays import rician
from t2spectra.spatial.foreground import foreground

DECAY = clean_image(0.05, Protocol.regular(40, 10))


def kept_of(image, late=6):
    return foreground(image[..., 0], np.moveaxis(image[..., -late:], -1, 0))


@pytest.mark.parametrize("signed", [False, True])
def test_air_is_dropped_but_not_dim_or_slow_tissue(signed, rng):
    image = np.zeros((60, 40, 40), "f4")
    image[5:15, 5:35], image[25:35, 5:35], image[45:55, 5:35] = DECAY, 0.06 * DECAY, 0.12
    kept = kept_of(rng.normal(image, 0.01) if signed else rician(image, 0.01, rng))
    assert kept[image[..., 0] > 0].mean() > (0.99 if signed else 0.9999)
    assert kept[~ndimage.binary_dilation(image[..., 0] > 0, iterations=2)].mean() < (0.1 if signed else 0.01)


def test_the_raised_floor_of_many_coils_is_dropped(rng):
    signal = np.zeros((40, 40, 8))
    signal[10:30, 10:30] = 400 * DECAY[:8]
    kept = kept_of(np.sqrt(rng.noncentral_chisquare(64, signal**2)), late=4)
    assert kept[10:30, 10:30].all() and kept.sum() < 25 * 25


@pytest.mark.parametrize("fill", [0, 1e-3, 1, -1])
def test_a_constant_background_is_dropped_but_not_a_saturated_voxel(fill, rng):
    image, tissue = np.full((30, 30, 40), fill, "f4"), np.zeros((30, 30), bool)
    tissue[10:20, 10:20] = True
    image[tissue] = rician(np.tile(1000 * DECAY, (100, 1)), 10, rng)
    image[10, 10] = 4095
    np.testing.assert_array_equal(kept_of(image), tissue)


def test_the_floor_of_many_coils_is_dropped_at_a_low_snr_too(rng):
    signal = np.zeros((40, 40, 20))
    signal[10:30, 10:30] = 50 * DECAY[:20]
    kept = kept_of(np.sqrt(rng.noncentral_chisquare(32, signal**2)))
    assert kept[10:30, 10:30].all() and kept.sum() < 25 * 25


def test_ghosts_are_dropped_but_not_tissue_that_a_surface_coil_leaves_as_faint(rng):
    shaded = np.zeros((90, 60))
    shaded[5:85, 5:25] = np.geomspace(1, 0.01, 80)[:, None]
    kept = kept_of(rician((shaded + 0.025 * np.roll(shaded, 25, 1))[..., None] * DECAY, 0.001, rng))
    assert kept[shaded > 0].all()
    assert kept[shaded == 0].mean() < 0.01


@pytest.mark.parametrize("axis", [0, 1])
def test_slices_may_lie_along_any_axis(axis, rng):
    image = np.zeros((30, 30, 3, 40))
    image[5:25, 5:25, 1] = DECAY
    image[10:20, 10:20] = 0
    image = rician(image, 0.01, rng)
    turned = np.moveaxis(image, 2, axis)
    kept = foreground(turned[..., 0], np.moveaxis(turned[..., -6:], -1, 0), plane=(1 - axis, 2))
    assert np.moveaxis(kept, axis, 2)[5:25, 5:25, 1].all()
    np.testing.assert_array_equal(np.moveaxis(kept, axis, 2), kept_of(image))


def test_the_ghosts_of_a_real_calf_are_dropped(data):
    image = np.float32(load(data / "calf/echoes.nii.gz").signal)
    kept, brightness = kept_of(image), image[..., 0] / np.percentile(image[..., 0], 99.5)
    assert kept[brightness > 0.05].all()
    assert np.mean(brightness[kept] < 0.05) < 0.06
