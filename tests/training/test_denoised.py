"""Training imitates the spatial step; here the real one runs, on random shapes that training never saw."""

import numpy as np
from shapes import random_shapes, scanner_noise
from truths import rmse, true_mwf

from t2spectra import fit
from t2spectra.core.protocol import Protocol
from t2spectra.simulation.decays import Scanner
from t2spectra.simulation.tissues import load_prior
from t2spectra.spatial.denoise import denoise

PROTOCOL = Protocol.regular(24, 10)


def noisy_shapes(rng, count):
    scanner, prior = Scanner(PROTOCOL), load_prior("broad")
    for _ in range(count):
        phantom = random_shapes((36, 36, 1), prior, (90, 180), rng)
        clean = scanner.decays(phantom.pools, phantom.flip_angle_deg)
        real, imaginary = scanner_noise(phantom.mask, 24, rng) * np.median(clean[:, 0]) / rng.uniform(30, 200)
        yield phantom, clean, np.float32(np.hypot(clean + real, imaginary))


def test_the_spatial_step_knows_how_much_noise_it_left(rng):
    ratios = []
    for phantom, clean, noisy in noisy_shapes(rng, 25):
        denoised = denoise(noisy, phantom.mask, np.ones(3), PROTOCOL, coils=1)
        if denoised is None:  # an image of unrelated voxels
            continue
        weak = np.linalg.svd(clean, full_matrices=False)[2][4:8]
        error = (denoised.signal(slice(None)) - clean) @ weak.T / denoised.noise[:, None]
        ratios.append(np.mean(error**2) / denoised.noise_left.mean())
    assert 0.5 < np.median(ratios) < 2


def test_the_network_gains_from_it_and_its_intervals_hold(rng):
    rows = []
    for phantom, _, noisy in noisy_shapes(rng, 60):
        image = np.zeros((*phantom.mask.shape, 24), "f4")
        image[phantom.mask] = noisy
        options = {"calibration": "none", "slice_profile": "hard"}
        ours = fit(image, PROTOCOL.echo_times_ms, phantom.mask, **options).voxels
        alone = fit(noisy, PROTOCOL.echo_times_ms, **options)
        rows.append([true_mwf(phantom.pools), ours["mwf"], ours["mwf_low"], ours["mwf_high"], alone.mwf])
    truth, mwf, low, high, alone = np.concatenate(rows, axis=1)
    assert rmse(mwf, truth) < 0.85 * rmse(alone, truth)
    assert 0.83 < np.mean((low - 0.001 <= truth) & (truth <= high + 0.001)) < 0.97
