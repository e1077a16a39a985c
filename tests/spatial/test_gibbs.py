import numpy as np
import pytest
from dipy.denoise.gibbs import gibbs_removal
from hypothesis import given
from hypothesis import strategies as st
from truths import rmse

from t2spectra.spatial.gibbs import remove_ringing


def ringing_box(rows=64, columns=64):
    """A box of height 1, measured with a quarter of its frequencies along each axis."""
    box = np.zeros((4 * rows, 4 * columns))
    box[rows + 2 : 3 * rows - 2, columns + 2 : 3 * columns - 2] = 1
    measured = np.ix_(*(np.fft.fftfreq(size, 1 / size).round().astype(int) for size in (rows, columns)))
    return np.fft.ifft2(np.fft.fft2(box)[measured]).real.astype("f4") / 16


def everywhere(image):
    return remove_ringing(image, np.ones(image.shape, bool))


def test_ringing_is_removed_and_broken_and_empty_voxels_stay_alone():
    ringing = np.abs(ringing_box())
    ringing[2, 2], ringing[3, 9] = np.nan, 0
    cleaned = everywhere(ringing)
    assert cleaned[19:45, 19:45].std() < 0.4 * ringing[19:45, 19:45].std()
    assert np.isnan(cleaned).sum() == 1 and cleaned[3, 9] == 0
    assert np.nanmin(cleaned) >= 0


@pytest.mark.parametrize("shape", [(64, 48), (51, 70)])
def test_the_correction_is_dipys(shape, rng):
    image = ringing_box(*shape) + np.float32(rng.normal(1, 0.01, shape))
    expected = gibbs_removal(image, inplace=False)
    # DIPY's last filter is centred between two frequencies, which leaves a small difference.
    assert rmse(everywhere(image), expected) < 0.1 * rmse(image, expected)


@given(st.integers(0, 58), st.integers(0, 58))
def test_the_mask_saves_work_and_hardly_changes_the_correction_inside_it(row, column):
    image = np.dstack([ringing_box() + 1] * 2)
    mask = np.zeros(image.shape, bool)
    mask[row : row + 6, column : column + 6, 1] = True
    cleaned, whole = remove_ringing(image, mask), everywhere(image)
    np.testing.assert_array_equal(cleaned[..., 0], image[..., 0])
    np.testing.assert_allclose(cleaned[mask], whole[mask], atol=0.02 * np.abs(whole - image).max())


def test_real_valued_noise_gains_no_floor(rng):
    assert abs(everywhere(rng.standard_normal((48, 48), "f4")).mean()) < 0.05


@given(st.integers(0, 2**32), st.integers(1, 20), st.integers(1, 20))
def test_an_image_of_any_size_keeps_its_level(seed, rows, columns):
    image = np.random.default_rng(seed).uniform(100, 101, (rows, columns)).astype("f4")
    np.testing.assert_allclose(everywhere(image), 100.5, atol=1.5)
