"""The folders that release 0.1.0 wrote still open whole."""

import os
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from bids_studies import read_table

from t2spectra import InputError, open_result, save
from t2spectra.cli import main
from t2spectra.io.results.sets import read_set

RELEASED = Path(__file__).with_name("0.1.0")


@pytest.fixture
def copy(tmp_path):
    """With the times that the release left, which git does not keep: all of one save."""
    for path in shutil.copytree(RELEASED, tmp_path / "copy").rglob("*"):
        os.utime(path, (1e9, 1e9))
    return tmp_path / "copy"


def test_a_result_opens_and_can_be_saved_again(tmp_path):
    result = open_result(RELEASED / "result")
    assert (result.mask.shape, result.mask.sum(), result.estimator["name"]) == ((4, 3, 2), 16, "tiny")
    assert len(result.voxels) == len(list(RELEASED.glob("result/*.nii.gz")))
    np.testing.assert_allclose(result.echo_times_ms, 14 * np.arange(1, 9))
    save(result, tmp_path)
    for path in RELEASED.glob("result/*.nii.gz"):
        stored, again = nib.load(path), nib.load(tmp_path / path.name)
        np.testing.assert_array_equal(again.get_fdata(), stored.get_fdata())
        np.testing.assert_array_equal(again.affine, stored.affine)


def test_the_result_of_a_table_opens_and_can_be_saved_again(tmp_path):
    result = open_result(RELEASED / "table")
    assert (result.layout.names, result.settings.method) == (("left", "right", "middle"), "nnls")
    save(result, tmp_path)
    for name in ("maps.csv", "distribution.csv"):
        assert (tmp_path / name).read_text() == (RELEASED / "table" / name).read_text()


def test_a_set_opens_with_its_truth():
    simulated = read_set(RELEASED / "set")
    assert (simulated.signal.shape, simulated.design.snr_levels) == ((12, 20), [50, 200])
    with np.load(RELEASED / "set/truth.npz") as truth:
        distribution = simulated.pools.distribution(simulated.design.grid_ms)
        np.testing.assert_allclose(distribution, truth["distribution"], atol=1e-6)


def test_a_bids_record_is_gathered_as_it_was(copy):
    assert main(["bids", str(copy / "study"), str(copy / "derivative"), "group"]) == 0
    for name in ("group.tsv", "group_regions.tsv"):
        for now, then in zip(*(read_table(root / "derivative" / name) for root in (copy, RELEASED)), strict=True):
            assert then.items() <= now.items()


def test_a_bids_scan_opens_in_the_units_of_a_fit():
    result, anat = open_result(RELEASED / "derivative"), RELEASED / "derivative/sub-01/anat"
    np.testing.assert_allclose(100 * result.mwf, nib.load(anat / "sub-01_MWFmap.nii.gz").get_fdata(), rtol=1e-6)
    assert 30 < np.nanmedian(result.geometric_mean_t2_ms) < 120


def test_the_files_of_the_release_are_overwritten_unless_they_changed(copy):
    result = open_result(copy / "result")
    for name in ("regions.tsv", "snr.nii.gz"):
        (copy / "result" / name).write_text("mine")
    with pytest.raises(InputError, match=r"since: snr\.nii\.gz\. Move"):
        save(result, copy / "result", overwrite=True, report=False)
    (copy / "result/snr.nii.gz").unlink()
    save(result, copy / "result", overwrite=True, report=False)
    assert [path.read_text() for path in copy.glob("result/regions*")] == ["mine"]
    assert main(["simulate", "decays", "--count", "3", "-o", str(copy / "set"), "--overwrite"]) == 0
    assert len(read_set(copy / "set").signal) == 3
    assert main(["bids", str(copy / "study"), str(copy / "derivative"), "participant", "--method", "nnls"]) == 0
    assert not list(copy.glob("derivative/sub-01/anat/*regions*"))
