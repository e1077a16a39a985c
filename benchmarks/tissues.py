"""How near the prostate's and muscle's maps come to simulated truths, and how often their intervals hold them.

The simulation departs from the fit's model: its pulses are idealised slice profiles, and its pools are a few spikes.
"""

import time

import numpy as np

import t2spectra
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SliceProfile
from t2spectra.physics.dictionary import dictionary

SIDE = 36
RNG = np.random.default_rng(0)


def pool(protocol, pulses, t1_ms, t2_ms, spikes, angles_deg):
    """Decays for each voxel's T2 and each column's angle. `spikes` gives the share at each multiple of that T2."""
    values, which = np.unique(t2_ms, return_inverse=True)
    trains = sum(
        share * dictionary(protocol, values * factor, angles_deg, Physics(pulses, t1_ms))
        for factor, share in spikes.items()
    )
    return trains[np.arange(SIDE), which.reshape(t2_ms.shape)]


def patches(low, high):
    return np.kron(RNG.uniform(low, high, (SIDE // 4, SIDE // 4)), np.ones((4, 4)))


def noisy(signal, snr):
    noise = RNG.normal(0, np.median(signal[..., 0]) / snr, (2, *signal.shape))
    return np.hypot(signal + noise[0], noise[1])


def score(title, signal, protocol, truths, where, **options):
    for kind, given in (("image", signal), ("decays", signal.reshape(-1, protocol.echoes))):
        start = time.process_time()
        result = t2spectra.fit(given, protocol.echo_times_ms, np.ones(given.shape[:-1]), threads=1, **options)
        line = f"{title:44}{kind:7}{time.process_time() - start:4.1f} s"
        for name, truth in truths.items():
            value, low, high = (result.voxels[name + end][where.ravel()] for end in ("", "_low", "_high"))
            error, held = value - truth[where], (low <= truth[where]) & (truth[where] <= high)
            line += (
                f" | {name}: bias {error.mean():+.3f}, RMSE {np.sqrt(np.mean(error**2)):.3f}, held {held.mean():.0%}"
            )
        print(line, flush=True)


def prostate():
    for echoes, spacing, snr, pulses in ((64, 25, 100, Pulses()), (32, 20, 50, Pulses(SliceProfile(1.4)))):
        protocol, angles, lumen = Protocol.regular(echoes, spacing), np.linspace(140, 180, SIDE), patches(0, 0.7) ** 2
        cells = pool(protocol, pulses, 1200, patches(55, 120), {0.85: 0.5, 1 / 0.85: 0.5}, angles)
        fluid = pool(protocol, pulses, 2000, patches(350, 750), {0.9: 0.5, 1 / 0.9: 0.5}, angles)
        signal = noisy(cells + lumen[..., None] * (fluid - cells), snr)
        for method in ("pools", "network"):
            title = f"{echoes} x {spacing} ms, SNR {snr}, {'2-D' if pulses.profile else '3-D'}, {method}"
            truths = {"luminal_water_fraction": lumen}
            score(title, signal, protocol, truths, lumen >= 0, tissue="prostate", method=method)


def muscle():
    protocol, pulses = Protocol.regular(17, 10), Pulses(SliceProfile(1.3, 4, 4))
    fats = {"two lobes": {0.4: 0.4, 1.7: 0.6}, "one lobe": {0.9: 0.25, 1.25: 0.5, 1.7: 0.25}}
    cases = (
        ("two lobes", 150, 210, 1),
        ("one lobe", 1400, 175, 1),
        ("two lobes", 150, 175, 0.7),
        ("one lobe", 1400, 175, 0.7),
    )
    for shape, t1_ms, highest_deg, fattest in cases:
        angles, water_t2, fat = np.linspace(120, highest_deg, SIDE), patches(26, 45), patches(0, 0.8) ** 2
        fat[:4], spikes = fattest, fats[shape]
        water = pool(protocol, pulses, t1_ms, water_t2, {1: 1}, angles)
        lipid = pool(protocol, pulses, 340, np.full_like(fat, 120), spikes, angles)
        signal = noisy(water + fat[..., None] * (lipid - water), 150)
        title, truths = (
            f"T1 {t1_ms} ms, fat of {shape}, up to {fattest:.0%}",
            {"water_t2_ms": water_t2, "fat_fraction": fat},
        )
        score(title, signal, protocol, truths, fat < 1, tissue="muscle", slice_profile="2d")


def long_trains():
    for echoes in (1000, 10_000, 100_000):
        times_ms = np.arange(echoes) * 2000 / echoes
        signal = 0.3 * np.exp(-times_ms / 20) + 0.7 * np.exp(-times_ms / 200) + RNG.normal(0, 0.003, echoes)
        t2spectra.fit(signal, times_ms, tissue="any", threads=1)
        start = time.process_time()
        result = t2spectra.fit(signal, times_ms, tissue="any", threads=1)
        peaks = ", ".join(f"{peak['fraction']:.3f} at {peak['t2_ms']:.1f} ms" for peak in result.peaks())
        print(f"{echoes} echoes: {time.process_time() - start:.2f} s; {peaks}")


if __name__ == "__main__":
    prostate()
    muscle()
    long_trains()
