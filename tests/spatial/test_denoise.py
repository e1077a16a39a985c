import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from truths import clean_image, rmse

from t2spectra.core.protocol import Protocol
from t2spectra.simulation.decays import rician
from t2spectra.spatial.denoise import denoise

PROTOCOL = Protocol.regular(40, 10)
HALVES = clean_image(np.repeat([0.05, 0.25], 32)[:, None] * np.ones(56), PROTOCOL)


def run(image, mask=None, size=(1, 1, 1), protocol=PROTOCOL, **options):
    mask = np.ones(image.shape[:-1], bool) if mask is None else mask
    return denoise(np.float32(image[mask]), mask, np.array(size, float), protocol, **options)


@pytest.mark.parametrize("blur", [0, 0.6])
@pytest.mark.parametrize("coils", [1, 8])
def test_the_noise_map_follows_uneven_correlated_noise_without_background(blur, coils, rng):
    noise = ndimage.gaussian_filter(rng.standard_normal((2 * coils, *HALVES.shape)), blur, axes=(1, 2), mode="wrap")
    level = np.linspace(0.012, 0.022, 56) * np.ones((64, 1))
    channels = noise / noise.std() * level[..., None]
    channels[0] += HALVES
    denoised = run(np.linalg.norm(channels, axis=0))
    assert denoised.coils == coils
    assert np.percentile(np.abs(denoised.noise / level.ravel() - 1), 90) < 0.1
    assert abs((denoised.signal(slice(None)) - HALVES.reshape(-1, 40))[:, 15:25].mean()) < 0.003


@pytest.mark.parametrize("echoes", [6, 8, 16])
def test_a_short_train_still_shows_its_noise(echoes, rng):
    denoised = run(rician(HALVES[..., :echoes], 0.01, rng), protocol=Protocol.regular(echoes, 10))
    assert np.median(denoised.noise) == pytest.approx(0.01, rel=0.08)


def test_a_small_mask_does_not_hide_its_noise(rng):
    levels = [np.median(run(rician(HALVES[:8, :8], 0.01, rng)).noise) for _ in range(10)]
    assert np.mean(levels) == pytest.approx(0.01, rel=0.08)


def test_noise_that_resembles_decays_counts(rng):
    ghosts = ndimage.gaussian_filter1d(rng.standard_normal(HALVES.shape), 1.0) * 0.02
    assert run(rician(HALVES, 0.003, rng)).thermal_share == 1
    assert run(rician(HALVES + ghosts, 0.003, rng)).thermal_share < 0.8


def test_edges_of_tissue_mask_and_image_are_as_clean_as_the_middle(rng):
    mask = np.hypot(*(np.indices((64, 56)) - 24)) < 30
    error = np.zeros_like(HALVES)
    error[mask] = run(rician(HALVES, 0.01, rng), mask).signal(slice(None)) - HALVES[mask]
    rim = mask & ~ndimage.binary_erosion(mask)
    for part in (error[mask], error[rim], error[31:33][mask[31:33]]):
        assert rmse(part[:, :20], 0) < 0.003


def test_slices_are_neighbours_only_if_they_are_close(rng):
    clean = np.broadcast_to(HALVES[0, 0], (14, 14, 10, 40))
    noisy = rician(clean, 0.01, rng)
    thin, thick = (rmse(run(noisy, size=(1, 1, z)).signal(slice(None)), clean[0, 0, 0]) for z in (1, 20))
    assert thin < 0.9 * thick


def test_threads_do_not_change_the_result_and_bands_leave_no_seam(rng):
    noisy = rician(np.broadcast_to(HALVES[0, 0], (100, 90, 40)), 0.01, rng)
    one, three = run(noisy, threads=1), run(noisy, threads=3)
    np.testing.assert_allclose(one.signal(slice(None)), three.signal(slice(None)), atol=1e-6)
    by_row = np.square(one.signal(slice(None)) - HALVES[0, 0]).reshape(100, -1).mean(1) ** 0.5
    assert by_row.max() < 0.0025


@given(st.tuples(*[st.integers(1, 14)] * 3), st.floats(0.1, 1), st.integers(0, 99))
def test_any_mask_gives_finite_decays_no_worse_than_the_measured_ones(shape, filled, seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(shape) < filled
    denoised = run(rician(np.broadcast_to(HALVES[0, 0], (*shape, 40)), 0.01, rng), mask)
    if denoised is None:
        assert mask.sum() < 150
    else:
        assert rmse(denoised.signal(slice(None)), HALVES[0, 0]) < 0.01


SPOTS = {
    "fluid": lambda protocol, rng, count: 3 * clean_image(0, protocol, tissue_ms=1500.0),
    "fat": lambda protocol, rng, count: 30 * clean_image(0, protocol, tissue_ms=200.0),
    "flow": lambda protocol, rng, count: 3 * rng.random((count, protocol.echoes)),
}


@pytest.mark.parametrize("kind", SPOTS)
@pytest.mark.parametrize("echoes", [20, 48])
@pytest.mark.parametrize(("shape", "side"), [((48, 48, 1), 2), ((80, 80, 1), 20), ((24, 24, 8), 4)])
def test_a_bright_spot_stays_itself_and_leaves_its_neighbours_alone(kind, echoes, shape, side, rng):
    protocol, spot = Protocol.regular(echoes, 10), np.zeros(shape, bool)
    spot[tuple(slice(max(size - side, 0) // 2, (size + side + 1) // 2) for size in shape)] = True
    clean = clean_image(np.full(shape, 0.15), protocol)
    clean[spot] = SPOTS[kind](protocol, rng, spot.sum())
    denoised = run(rician(clean, 0.02, rng), protocol=protocol)
    error = denoised.signal(slice(None)).reshape(clean.shape) - clean
    around = ndimage.binary_dilation(spot, iterations=3) & ~spot
    assert denoised.noise[around.ravel()].mean() == pytest.approx(0.02, rel=0.1)
    assert rmse(error[around][:, :20], 0) < 0.004
    assert np.median(np.abs(error[spot])) < 0.03


def test_a_small_spot_of_ordinary_tissue_hands_no_noise_to_its_neighbours(rng):
    clean = np.tile(HALVES[0, 0, :10], (48, 48, 1))
    clean[23:25, 23:25] *= 3
    signals = [run(rician(clean, 0.02, rng), protocol=Protocol.regular(10, 10)).signal(slice(None)) for _ in range(5)]
    beside = (np.reshape(signals, (5, *clean.shape)) - clean)[:, [22, 25], 22:26]
    assert rmse(beside, 0) < 0.0022


def test_memory_grows_with_the_voxels_and_not_with_the_longest_axis(rng):
    def peak(shape):
        noisy = rician(np.broadcast_to(HALVES[0, 0], (*shape, 40)), 0.01, rng)
        tracemalloc.start()
        run(noisy, threads=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak((4000, 4)) < 2 * peak((160, 100))
