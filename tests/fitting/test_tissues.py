from dataclasses import replace

import numpy as np
import pytest

import t2spectra
from t2spectra import InputError
from t2spectra.core.checks import Grade
from t2spectra.core.protocol import Protocol
from t2spectra.core.pulses import Physics, Pulses, SincPulses, SliceProfile
from t2spectra.core.spectrum import peaks
from t2spectra.fitting.quality import predicted_decays
from t2spectra.physics.dictionary import dictionary
from t2spectra.simulation.decays import rician

CARTILAGE = """
leads = ["bound_fraction"]
method = "nnls"
windows = [{ name = "bound", up_to_ms = 35 }, { name = "bulk" }]
"""


def mixture(times_ms, t2_ms, share, rng, noise=0.002):
    """`share` of the second T2, with signed noise."""
    first, second = (np.exp(-times_ms / t2) for t2 in t2_ms)
    signal = first + np.asarray(share)[..., None] * (second - first)
    return signal + rng.normal(0, noise, signal.shape)


@pytest.fixture(scope="module")
def limb():
    """2-D slices of muscle, with a T2 of 30 ms and a short apparent T1, under a fat of two lobes."""
    protocol, pulses, fat = (
        Protocol.regular(17, 10),
        Pulses(SliceProfile(1.4, 4, 4)),
        np.repeat([0, 0.1, 0.3, 0.6, 1], 4),
    )
    angles = np.linspace(130, 175, 16)
    water = dictionary(protocol, [30], angles, Physics(pulses, 200))[:, 0]
    lipid = dictionary(protocol, [50, 200], angles, Physics(pulses, 340)).mean(1)
    signal = water + fat[:, None, None] * (lipid - water)
    signal = np.abs(signal + np.random.default_rng(0).normal(0, 0.002, signal.shape))
    return fat, t2spectra.fit(signal, protocol.echo_times_ms, np.ones((20, 16)), tissue="muscle", slice_profile="2d")


def test_water_t2_does_not_rise_with_fat(limb):
    fat, result = limb
    assert result.mwf is None
    assert result.fat_fraction.mean(1) == pytest.approx(fat, abs=0.03)
    assert result.water_t2_ms[fat < 1].mean(1) == pytest.approx(30, abs=1.5)
    assert result.plan.pools[1].t2_ms == pytest.approx(100, rel=0.1)


def test_muscle_is_saved_and_reopened_in_its_own_words(limb, tmp_path):
    fat, result = limb
    t2spectra.save(result, tmp_path, labels=np.repeat(1 + (fat[:, None] == 1), 16, 1))
    again = t2spectra.open_result(tmp_path)
    assert (again.plan.measured, again.tissue, again.checks) == (result.plan.measured, result.tissue, result.checks)
    assert predicted_decays(again, slice(None)) == pytest.approx(result.decays, abs=0.02)
    assert (tmp_path / "water_t2_low.nii.gz").exists()
    assert "water_t2_ms_region_low" in (tmp_path / "regions.tsv").read_text()
    assert not any("myelin" in (tmp_path / name).read_text("utf-8").lower() for name in ("report.html", "regions.tsv"))


def test_fatty_muscle_is_not_taken_for_pure_fat(rng):
    times_ms, fat = 10.0 * np.arange(1, 18), np.linspace(0, 0.7, 400).reshape(20, 20)
    signal = np.abs(mixture(times_ms, (32, 140), fat, rng))
    result = t2spectra.fit(signal, times_ms, np.ones(fat.shape), tissue="muscle", slice_profile="hard")
    assert result.plan.measured.pure_voxels == 0
    assert result.fat_fraction == pytest.approx(fat, abs=0.05)


def test_muscle_without_fat_to_calibrate_on_is_doubtful(rng):
    times_ms = 10.0 * np.arange(1, 18)
    result = t2spectra.fit(mixture(times_ms, (30, 120), [0.1, 0.2], rng), times_ms, tissue="muscle")
    assert {check.key: check.grade for check in result.checks}["pure"] == Grade.DOUBTFUL


@pytest.mark.parametrize("method", [None, "network"])
def test_the_luminal_water_fraction_lies_in_its_interval(method, rng):
    times_ms, lumen = 25.0 * np.arange(1, 65), rng.uniform(0.05, 0.5, 200)
    signal = np.abs(mixture(times_ms, (85, 500), lumen, rng, 0.005))
    result = t2spectra.fit(signal, times_ms, tissue="Prostate", method=method)
    assert result.mwf is None
    assert np.sqrt(np.mean((result.luminal_water_fraction - lumen) ** 2)) < 0.03
    assert np.mean((result.luminal_water_fraction_low < lumen) & (lumen < result.luminal_water_fraction_high)) > 0.75


def test_a_decay_of_two_pools_does_not_depend_on_the_others(rng):
    times_ms = 20.0 * np.arange(1, 33)
    signal = np.abs(mixture(times_ms, (85, 500), rng.uniform(0, 0.5, 30), rng))
    signal[1], signal[2, 5], signal[3] = 0, np.nan, 1
    whole, alone = (t2spectra.fit(rows, times_ms, tissue="prostate") for rows in (signal, signal[:1]))
    assert whole.luminal_water_fraction[0] == pytest.approx(alone.luminal_water_fraction[0], abs=1e-3)
    assert np.isnan(whole.luminal_water_fraction[1:3]).all()


def test_a_labs_own_file_names_the_outputs_and_is_not_needed_to_reopen(rng, tmp_path):
    times_ms, file = 5.0 * np.arange(1, 41), tmp_path / "cartilage.toml"
    file.write_text(CARTILAGE)
    t2spectra.save(t2spectra.fit(mixture(times_ms, (12, 90), [0.6, 0.8], rng), times_ms, tissue=file), tmp_path / "out")
    file.unlink()
    result = t2spectra.open_result(tmp_path / "out")
    assert result.bound_fraction == pytest.approx([0.4, 0.2], abs=0.04)
    assert result.bulk_t2_ms == pytest.approx(90, rel=0.1)
    assert "cartilage" not in (tmp_path / "out/fit.json").read_text() + (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"bound_fraction"', '"mwf"', "none of: bound_fraction"),
        (", up_to_ms = 35", "", "up_to_ms"),
        ('"bulk"', '"bound"', "names are their own"),
        ('"bulk"', '"../bulk"', "name"),
        ('"nnls"', '"pools"', "each with a `pool`"),
        ("leads", "[leads", "line"),
    ],
)
def test_a_mistake_in_a_tissues_file_is_named(old, new, cause, tmp_path):
    (tmp_path / "mine.toml").write_text(CARTILAGE.replace(old, new))
    with pytest.raises(InputError, match=f"mine.toml.*{cause}"):
        t2spectra.fit(np.ones(8), np.arange(1, 9) * 10, tissue=tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tissue": "liver"}, "any, brain, muscle, prostate"),
        ({"tissue": "muscle", "method": "nnls"}, "overlap"),
        ({"method": "pools"}, "no pools"),
        ({"calibration": "scan"}, "independent decays"),
        ({"tissue": "prostate", "myelin_cutoff_ms": 200}, "needs the tissue 'brain'"),
        ({"tissue": "any", "cutoff_ms": 50}, "no windows"),
    ],
)
def test_options_that_contradict_the_tissue_or_the_scan_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        t2spectra.fit(np.ones(8), np.arange(1, 9) * 10, **options)


def test_peaks_share_out_any_distribution(rng):
    t2_ms, spectra = np.geomspace(1, 1000, 40), rng.random((50, 40)) * (rng.random((50, 40)) < 0.4)
    shares, means, _ = peaks(spectra, t2_ms)
    assert shares.sum(1) == pytest.approx(spectra.sum(1))
    assert np.nansum(shares * np.log(means), 1) == pytest.approx(spectra @ np.log(t2_ms))
    padded = np.pad(spectra, ((0, 0), (1, 1)))
    assert ((shares > 0).sum(1) == ((spectra > padded[:, :-2]) & (spectra > padded[:, 2:])).sum(1)).all()


@pytest.mark.parametrize("rule", ["chi2", "gcv", "discrepancy"])
def test_a_long_signed_decay_from_time_zero_gives_its_peaks(rule, rng):
    times_ms = 0.2 * np.arange(20_000)
    result = t2spectra.fit(mixture(times_ms, (4, 300), 0.7, rng), times_ms, tissue="any", regularization=rule)
    found = np.array([(peak["t2_ms"], peak["fraction"]) for peak in result.peaks() if peak["fraction"] > 0.02])
    assert found == pytest.approx(np.array([(4, 0.3), (300, 0.7)]), rel=0.05)
    assert (result.noise, result.verdict) == (pytest.approx(0.002, rel=0.03), "good")


def test_a_long_decay_has_a_small_report_and_short_messages(rng, tmp_path):
    times_ms = 0.1 * np.arange(1, 20_001)
    signal = mixture(times_ms, (4, 300), 0.7, rng)
    t2spectra.save(t2spectra.fit(signal, times_ms, tissue="any"), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 150_000
    assert (tmp_path / "peaks.tsv").read_text().startswith("decay\tt2_ms\tfraction\twidth\n1\t")
    with pytest.raises(InputError, match=r"^.{,200}--tissue any.{,100}$"):
        t2spectra.fit(signal, times_ms)


@pytest.mark.parametrize("method", ["network", "nnls"])
@pytest.mark.parametrize("shape", [(100,), (12, 12)])
def test_an_echo_that_was_acquired_twice_changes_little(method, shape, rng):
    times_ms = 10.0 * np.r_[1, 1:33]
    signal = np.abs(mixture(times_ms, (15, 75), np.full(shape, 0.85), rng))
    twice, once = (t2spectra.fit(signal[..., k:], times_ms[k:], np.ones(shape), method=method) for k in (0, 1))
    assert twice.protocol.echo_numbers[:3] == (1, 1, 2)
    assert twice.mwf.mean() == pytest.approx(once.mwf.mean(), abs=0.015)


@pytest.mark.parametrize("folder", ["calf/echoes.nii.gz", "prostate/echoes.nii.gz"])
def test_a_real_body_says_which_tissue_to_give(folder, data):
    result = t2spectra.fit(t2spectra.load(data / folder))
    assert result.verdict == "poor"
    assert "--tissue muscle" in result.checks[0].text


def test_the_real_calf_is_even_and_its_fat_is_fat(data):
    scan = t2spectra.load(data / "calf/echoes.nii.gz")
    result = t2spectra.fit(replace(scan, signal=np.asarray(scan.signal)[:, :, 1:2]), tissue="muscle")
    water_t2 = np.where(result.fat_fraction < 0.2, result.water_t2_ms, np.nan)
    assert np.nanmedian(water_t2[:128]) == pytest.approx(np.nanmedian(water_t2[128:]), abs=1.2)
    assert np.median(result.fat_fraction[80:90, 32:35]) > 0.85


def test_without_pure_fat_water_t2_does_not_follow_the_fat(rng):
    protocol, pulses, fat = Protocol.regular(16, 10), Pulses(SincPulses(1.25, 3.5, 3)), np.linspace(0, 0.55, 36)
    water, fatty = (
        dictionary(protocol, t2_ms, np.linspace(145, 190, 36), Physics(pulses, t1_ms))[:, 0]
        for t2_ms, t1_ms in ((34, 1300), (160, 380))
    )
    image = rician(np.float32(water + fat[:, None, None] * (fatty - water)), 0.005, rng)
    result = t2spectra.fit(image, protocol.echo_times_ms, tissue="muscle", slice_profile="2d")
    assert result.water_t2_ms.reshape(4, -1).mean(1) == pytest.approx(34, abs=1.5) and result.verdict != "good"


def test_a_grid_that_is_given_at_the_defaults_is_kept(rng):
    times_ms = 5.0 * np.arange(1, 33)
    decays, grid = mixture(times_ms, (20, 80), [0.5], rng), {"t2_min_ms": 10, "t2_max_ms": 2000, "t2_bins": 60}
    assert t2spectra.fit(decays, times_ms, tissue="any").t2_ms[0] < 10
    np.testing.assert_allclose(t2spectra.fit(decays, times_ms, tissue="any", **grid).t2_ms, np.geomspace(10, 2000, 60))


def test_an_image_may_start_at_time_zero(rng):
    times_ms = 10.0 * np.arange(32)
    image = mixture(times_ms, (20, 80), np.ones((12, 12, 1)), rng)
    result = t2spectra.fit(image, times_ms, np.ones((12, 12, 1)), tissue="any")
    assert np.median(result.geometric_mean_t2_ms) == pytest.approx(80, rel=0.05)
