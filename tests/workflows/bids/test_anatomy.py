"""A simulated study of a control and a patient, fitted once."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from bids_studies import read_map, read_table, validator_errors, write_json

import t2spectra
from t2spectra.cli import main
from t2spectra.workflows.anatomy.files import open_anatomy

MNI = "space-MNI152NLin2009aSym"


def run(*words):
    assert main([*map(str, words)]) == 0


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    raw = tmp_path_factory.mktemp("Mirkwood") / "study"
    run("simulate", "study", "--participants", 2, "--myelin-loss", 0.2, "--seed", 3, "-o", raw)
    truth, out = raw / "derivatives/truth", raw / "derivatives/out"
    atlas = "--atlas", truth / "tracts.nii.gz", "--atlas-names", truth / "tracts.tsv"
    run("bids", raw, out, "participant", "--derivatives", raw / "derivatives/lesions", *atlas, "--no-report")
    run("bids", raw, out, "group")
    return raw, out


def test_changes_are_near_the_truth(study):
    raw, out = study
    rows = {(row["participant_id"], row["name"]): row for row in read_table(out / "group_changes.tsv")}
    truth = read_table(raw / "derivatives/truth/changes.tsv")
    errors = [float(rows[row["participant_id"], row["name"]]["mwf_change"]) - float(row["mwf_change"]) for row in truth]
    assert np.median(np.abs(errors)) < 0.005
    control, patient = (rows[who, "white matter"] for who in ("sub-01", "sub-02"))
    assert abs(float(control["mwf_change"])) < 0.003
    assert -0.035 < float(patient["mwf_change_low"]) < float(patient["mwf_change_high"]) < -0.01
    assert [patient[key] for key in ("group", "baseline_session_id", "session_id")] == ["patient", "ses-1", "ses-2"]
    assert ("sub-02", "lesions") in rows and ("sub-01", "lesions") not in rows
    page = (out / "group_report.html").read_text()
    assert "splenium" in page and "lesion 1" not in page


def test_the_outputs_are_valid_and_open_again(study):
    raw, out = study
    assert validator_errors(raw) == validator_errors(out) == []
    fit = out / f"sub-02/ses-1/anat/sub-02_ses-1_{MNI}_MWFmap.nii.gz"
    result, saved = t2spectra.open_result(fit), open_anatomy(fit)
    np.testing.assert_array_equal(saved.tissues, read_map(out, "sub-02_ses-1_desc-tissues_dseg"))
    np.testing.assert_array_equal(result.mask, read_map(out, "sub-02_ses-1_desc-brain_mask"))
    assert result.mwf[saved.tissues == 4].mean() < 0.08 < result.mwf[saved.tissues == 3].mean()
    assert not any(b"Mirkwood" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_mean_maps_count_each_participant_once(study):
    _, out = study
    people = [
        np.ma.masked_invalid([read_map(out, f"sub-0{n}_ses-{visit}_{MNI}_MWFmap") for visit in (1, 2)]).mean(0)
        for n in (1, 2)
    ]
    people = np.array([person.filled(np.nan) for person in people])
    mean, sd, count = (
        nib.load(out / f"group_maps/{MNI}_stat-{name}_mwf.nii.gz").get_fdata() for name in ("mean", "sd", "count")
    )
    np.testing.assert_array_equal(count, np.isfinite(people).sum(0))
    np.testing.assert_allclose(mean[count == 2], people[:, count == 2].mean(0), atol=1e-4)
    np.testing.assert_allclose(sd[count == 2], people[:, count == 2].std(0, ddof=1), atol=1e-3)
    assert 4 < np.nanmean(mean) < 12 and np.isnan(sd[count < 2]).all()


def test_lesions_are_registered_without_the_brain_and_another_scanner_widens_the_interval(study, tmp_path):
    raw, out = (
        shutil.copytree(study[0], tmp_path / "raw", ignore=shutil.ignore_patterns("out", "sub-01")),
        tmp_path / "o",
    )
    write_json(raw / "sub-02/ses-2/sub-02_ses-2_MESE.json", DeviceSerialNumber="2")
    quick = "--no-report", "--no-distribution"
    run("bids", raw, out, "participant", "--derivatives", raw / "derivatives/lesions", *quick)
    run("bids", raw, out, "group")
    assert json.loads((out / "sub-02/ses-1/anat/sub-02_ses-1_fit.json").read_text())["anatomy"]["t1w"]["moved_mm"] > 2
    apart, shared = (
        next(row for row in read_table(folder / "group_changes.tsv") if row["name"] == "lesions")
        for folder in (out, study[1])
    )
    assert float(apart["mwf_baseline"]) < 0.08
    widths = [float(row["mwf_change_high"]) - float(row["mwf_change_low"]) for row in (apart, shared)]
    assert widths[0] > 1.3 * widths[1]
