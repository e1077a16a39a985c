"""Print the tables of docs/accuracy.md: the default network and NNLS against a simulated truth."""

import argparse

import numpy as np

from t2spectra import fit
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import SliceProfile
from t2spectra.simulation.decays import Scanner, rician
from t2spectra.simulation.phantom import WHITE, anatomy, brain_phantom
from t2spectra.simulation.pools import T2_MS, Pools
from t2spectra.simulation.tissues import load_prior

METHODS = {"Network": {}, "Network, no neighbours": {"spatial": False}, "NNLS": {"method": "nnls"}}


def true_mwf(pools):
    return pools.distribution()[:, T2_MS <= 40].sum(1)


def rmse(errors):
    return f"{np.sqrt(np.nanmean(np.square(errors))):.3f}"


def interval(voxels, truth):
    low, high = voxels["mwf_low"], voxels["mwf_high"]
    return f"{np.mean((low - 0.001 <= truth) & (truth <= high + 0.001)):.0%}", f"{np.mean(high - low):.3f}"


def table(title, header, rows):
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def single_decays(rng):
    pools = load_prior("paper").draw(10_000, rng)
    truth = true_mwf(pools)
    cases = [(20, 12, snr, None) for snr in (10, 40, 400)] + [(20, 12, 100, SliceProfile())]
    cases += [(echoes, spacing, 100, None) for echoes, spacing in ((8, 10), (32, 10), (56, 7), (64, 25))]
    for echoes, spacing, snr, profile in cases:
        protocol = Protocol.regular(echoes, spacing)
        clean = Scanner(protocol).decays(pools, rng.uniform(90, 180, len(pools)), profile)
        signal = rician(clean, clean[:, :1] / snr, rng)
        ours, nnls = (fit(signal, protocol.echo_times_ms, method=method).voxels for method in ("network", "nnls"))
        name = f"{echoes} x {spacing} ms" + (", 2-D slice, not told" if profile else "")
        yield name, snr, rmse(ours["mwf"] - truth), rmse(nnls["mwf"] - truth), *interval(ours, truth)


def brain_slices(rng):
    protocol, labels = Protocol.regular(20, 12), [anatomy()[:, :, index] for index in (94, 100, 106, 112)]
    scanner, phantoms = Scanner(protocol), [brain_phantom(part, rng, lesions=20) for part in labels]
    truth = np.concatenate([true_mwf(phantom.pools) for phantom in phantoms])
    lesion = np.concatenate([phantom.lesion for phantom in phantoms])
    healthy = np.concatenate([part[part > 0] == WHITE for part in labels]) & ~lesion & (truth > 0.12)

    def contrast(mwf):
        return mwf[healthy].mean() - mwf[lesion].mean()

    for snr in (20, 40, 80, 200):
        images = [(phantom.image(scanner, snr, rng), protocol.echo_times_ms, phantom.mask) for phantom in phantoms]
        results = []
        for options in METHODS.values():
            fits = [fit(*image, **options).voxels for image in images]
            results.append({name: np.concatenate([voxels[name] for voxels in fits]) for name in fits[0]})
        kept = [f"{contrast(results[k]['mwf']) / contrast(truth):.0%}" for k in (0, -1)]
        yield snr, *(rmse(voxels["mwf"] - truth) for voxels in results), *kept, *interval(results[0], truth)


def sites(rng):
    for mwf, myelin_ms in ((0, 18), (0.08, 18), (0.16, 18), (0.16, 12), (0.16, 28)):
        pools = Pools(*(np.tile(row, (64 * 64, 1)) for row in ([mwf, 1.0 - mwf], [myelin_ms, 72.0], [2.0, 6.0])))
        means = []
        for echoes, spacing, angle in ((20, 12, 155), (32, 10, 170), (56, 7, 145)):
            protocol = Protocol.regular(echoes, spacing)
            clean = Scanner(protocol).decays(pools, angle).reshape(64, 64, echoes)
            for snr in (40, 300):
                image = rician(clean, clean[0, 0, 0] / snr, rng)
                means.append([fit(image, protocol.echo_times_ms, **options).mwf.mean() for options in METHODS.values()])
        spans = [f"{low:.3f} to {high:.3f}" for low, high in zip(np.min(means, 0), np.max(means, 0), strict=True)]
        yield mwf, f"{myelin_ms} ms" if mwf else "", *spans


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    held = ["Interval holds the truth", "Its mean width"]
    table("Single decays", ["Protocol", "SNR", "Network", "NNLS", *held], single_decays(rng))
    kept = ["Lesion contrast, network", "Lesion contrast, NNLS"]
    table("Images", ["SNR", *METHODS, *kept, *held], brain_slices(rng))
    table("Agreement between sites", ["True MWF", "Myelin T2", *METHODS], sites(rng))
