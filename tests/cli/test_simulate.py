import json

import nibabel as nib
import numpy as np
import pytest

import t2spectra
from t2spectra.cli import main
from t2spectra.core.protocol import Protocol
from t2spectra.io.results.sets import read_set
from t2spectra.physics.dictionary import dictionary

OBLIQUE = np.array([[0, -2, 0.3, 40], [2, 0, 0, -31], [0, 0.2, 3, 7], [0, 0, 0, 1]])


def simulate(*words):
    return main(["simulate", *map(str, words)])


@pytest.fixture
def aseg(tmp_path):
    labels = np.zeros((24, 20, 3), np.int16)
    labels[2:22, 2:18], labels[6:18, 5:15], labels[11:13, 9:11], labels[0, 0] = 1007, 41, 4, 99
    nib.save(nib.Nifti1Image(labels, OBLIQUE), tmp_path / "aseg.nii.gz")
    return tmp_path / "aseg.nii.gz"


def test_decays_follow_from_their_stored_truth(tmp_path):
    (tmp_path / "one.toml").write_text(
        "pools.water = { t2_ms = [30, 300], width_ms = [0.01, 0.01] }\nmixes.pure = { pools = ['water'] }"
    )
    words = ["--tissue", tmp_path / "one.toml", "--echo-spacing", "5-15", "--snr", "1e6", "--count", 50]
    assert simulate("decays", *words, "-o", tmp_path / "set") == 0
    with np.load(tmp_path / "set/decays.npz") as decays, np.load(tmp_path / "set/truth.npz") as truth:
        assert np.ptp(decays["echo_times_ms"][:, 0]) > 9
        rows = (decays["signal"], decays["echo_times_ms"], truth["pool_t2_ms"], truth["flip_angle_deg"])
        for signal, times, t2_ms, angle in zip(*rows, strict=True):
            expected = dictionary(Protocol.from_echo_times(times), t2_ms, [angle]).ravel()
            np.testing.assert_allclose(signal, np.abs(expected), atol=2e-3)


def test_each_snr_level_holds_the_same_tissue_with_its_own_noise(tmp_path):
    assert simulate("decays", "--snr", "1e6, 40", "--count", 4000, "-o", tmp_path) == 0
    simulated = read_set(tmp_path)
    noisy, clean = simulated.signal[:, 0].reshape(2, -1)
    assert np.std(noisy / clean) == pytest.approx(1 / 40, rel=0.05)
    np.testing.assert_array_equal(*np.split(simulated.pools.t2_ms, 2))
    np.testing.assert_array_equal(t2spectra.load(tmp_path / "decays.npz").echo_times_ms, 12 * np.arange(1, 21))


def test_the_seed_decides_the_set(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate("decays", "--count", 20, "--seed", seed, "-o", tmp_path / name)
    a, b, c = (read_set(tmp_path / name).signal for name in "abc")
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_a_phantom_is_a_scan_that_fit_reads(tmp_path):
    assert simulate("brain", "--echoes", 32, "--echo-spacing", 10, "--lesions", 4, "-o", tmp_path) == 0
    result = t2spectra.fit(t2spectra.load(tmp_path / "echoes.nii.gz"))
    truth, labels = (nib.load(tmp_path / f"{name}.nii.gz").get_fdata() for name in ("true_mwf", "labels"))
    assert np.nanmean(np.abs(result.mwf - truth)) < 0.04
    assert truth[labels == 4].mean() < 0.5 * truth[labels == 3].mean()


def test_a_segmentation_gives_its_tissues_and_its_grid(aseg, tmp_path):
    words = ["--segmentation", aseg, "--csf", 4, "--grey", "3,1000-2035", "--white", "2, 41"]
    assert simulate("brain", *words, "-o", tmp_path / "all") == 0
    assert simulate("brain", *words, "--slices", 2, "-o", tmp_path / "top") == 0
    truth = nib.load(tmp_path / "all/true_mwf.nii.gz")
    np.testing.assert_allclose(truth.affine, OBLIQUE, atol=1e-5)
    mwf = truth.get_fdata()
    assert np.isnan(mwf[0, 0]).all() and mwf[2, 2].max() < 0.06 < mwf[8, 7].min()
    top = nib.load(tmp_path / "top/echoes.nii.gz")
    assert top.shape == (24, 20, 1, 20)
    np.testing.assert_allclose(top.affine[:, 3], OBLIQUE @ [0, 0, 2, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("brain --segmentation ASEG", "--csf, --grey and --white"),
        ("brain --segmentation ASEG --white 41 --grey 40-42", "Label 41 is given for two"),
        ("brain --segmentation ASEG --white 2", "none of the labels given for --white"),
        ("brain --white 2", "--segmentation"),
        ("brain --slices 999", "no slice 999"),
        ("brain --slices 0", "0 voxels"),
        ("brain --snr 10,20", "one SNR"),
        ("brain --count 5", "--count"),
        ("decays --echo-spacing 0.012", "seconds"),
        ("decays --echo-spacing 15-5", "spacing_ms"),
        ("decays --snr 0", "snr"),
        ("decays --seed -1", "seed"),
        ("decays --count 1000000000", "--count"),
        ("decays --recipe default", "--echoes"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(words, message, aseg, tmp_path, capsys):
    assert simulate(*(aseg if word == "ASEG" else word for word in words.split()), "-o", tmp_path / "set") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "set").exists()


def test_only_an_earlier_set_is_replaced_and_only_on_request(tmp_path):
    (tmp_path / "mask.nii.gz").write_text("mine")
    assert simulate("brain", "-o", tmp_path, "--overwrite") == 1
    assert (tmp_path / "mask.nii.gz").read_text() == "mine"
    folder = tmp_path / "set"
    assert simulate("decays", "--count", 5, "-o", folder) == 0
    assert simulate("decays", "--count", 7, "-o", folder) == 1
    (folder / "mask.nii.gz").write_text("mine")
    assert simulate("decays", "--count", 9, "-o", folder, "--overwrite") == 0
    assert len(read_set(folder).signal) == 9
    assert (folder / "mask.nii.gz").read_text() == "mine"


def test_newer_and_damaged_sets_are_refused(tmp_path):
    simulate("decays", "--count", 5, "-o", tmp_path)
    (tmp_path / "truth.npz").write_bytes((tmp_path / "truth.npz").read_bytes()[:200])
    with pytest.raises(t2spectra.InputError, match=r"truth\.npz is damaged"):
        read_set(tmp_path)
    (tmp_path / "set.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(t2spectra.InputError, match="Upgrade"):
        read_set(tmp_path)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("study --count 3", "`simulate decays` alone"),
        ("study --recipe prostate", "--recipe applies"),
        ("brain --voxel-size 3", "--voxel-size applies to `simulate study`"),
        ("study --snr 20,80", "one value for --snr"),
        ("study --myelin-loss 10", "0 to 1"),
        ("study --voxel-size 0.1", "1.5 to 5"),
    ],
)
def test_a_study_refuses_what_it_cannot_use(tmp_path, capsys, words, cause):
    assert main(["simulate", *words.split(), "-o", str(tmp_path / "out")]) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()
