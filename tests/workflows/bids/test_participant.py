import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from bids_studies import AFFINE, SHAPE, read_map, read_table, validator_errors, write_image, write_json, write_scan

import t2spectra
from t2spectra.cli import main
from t2spectra.io.bids import derivatives

FIRST, SECOND, THIRD = "sub-01_ses-a_run-1", "sub-01_ses-a_run-2", "sub-02"
ONE = ("--participant_label", "02")
HALF = (np.arange(10) < 5)[:, None, None]


def fitted(run):
    status, scans, errors = run
    assert status == 0, errors
    return [name for name, outcome in scans.items() if outcome == "fitted"]


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def maps(tmp_path):
    root = tmp_path / "maps"
    write_image(root, "sub-02_desc-brain_mask", HALF)
    write_image(root, "sub-02_dseg", [3, 7])
    (root / "dseg.tsv").write_text("index\tname\n3\tLow\n7\tHigh\n")
    return root


def test_maps_are_those_of_fit_in_the_units_of_bids(bids, raw, out):
    assert fitted(bids()) == [FIRST, SECOND, THIRD]
    scan = t2spectra.load(raw / "sub-02/anat", echo_spacing_ms=12)
    result = t2spectra.fit(scan, slice_profile="hard", calibration=next(out.glob("group_calibrations/*")))
    np.testing.assert_allclose(read_map(out, "sub-02_MWFmap"), 100 * result.mwf, rtol=1e-5)
    np.testing.assert_allclose(read_map(out, "sub-02_T2map"), result.geometric_mean_t2_ms / 1000, rtol=1e-5)
    np.testing.assert_allclose(read_map(out, "sub-02_desc-distribution_t2spectra"), result.distribution)
    assert 8 < np.nanmean(read_map(out, f"{FIRST}_MWFmap")) < 22
    np.testing.assert_allclose(nib.load(out / "sub-02/anat/sub-02_MWFmap.nii.gz").affine, AFFINE, atol=1e-5)
    sidecar = json.loads((out / "sub-02/anat/sub-02_T2map.json").read_text())
    assert (sidecar["Units"], sidecar["SkullStripped"], len(sidecar["Sources"])) == ("s", False, 16)
    record = json.loads((out / "sub-02/anat/sub-02_fit.json").read_text())
    assert all((out / "sub-02/anat" / about["file"]).is_file() for about in record["outputs"].values())


def test_derivatives_pass_the_validator(bids, raw, maps):
    out = raw / "derivatives/t2spectra"
    write_scan(raw, "sub-03_acq-x_dir-AP", part="_part-mag")
    write_scan(raw, "sub-04")[3].write_bytes(b"")
    assert bids("--derivatives", maps, "--fitted-decays", output=out)[0] == 1
    assert bids(level="group", output=out)[0] == 0
    # One planted fault shows that the validator looks at these files, and it must be the only one.
    write_json(out / "sub-02/anat/sub-02_MWFmap.json", Units="%")
    assert validator_errors(out) == [("SIDECAR_KEY_REQUIRED", "/sub-02/anat/sub-02_MWFmap.nii.gz")]


def test_masks_labels_and_b1_maps_reach_their_scan(bids, out, maps):
    write_image(maps, "sub-02_acq-afi_TB1map", 90, Units="percent")
    status, _, errors = bids("--derivatives", maps)
    assert status == 0
    assert f"{FIRST}: No mask was found" in errors
    np.testing.assert_array_equal(np.isfinite(read_map(out, "sub-02_MWFmap")), np.broadcast_to(HALF, SHAPE))
    np.testing.assert_allclose(read_map(out, "sub-02_desc-flipangle_t2spectra")[:5], 162, atol=0.01)
    regions = read_table(out / "sub-02/anat/sub-02_regions.tsv")
    assert [(row["label"], row["name"], row["voxels"]) for row in regions] == [("3", "Low", "50"), ("7", "High", "50")]
    assert np.isfinite(read_map(out, f"{FIRST}_MWFmap")).all()


def test_a_b1_map_that_states_no_unit_is_in_percent_or_refused(bids, raw, out, maps):
    write_image(maps, "sub-02_TB1map", 90)
    status, _, errors = bids(*ONE, "--derivatives", maps)
    assert status == 0 and "taken as percent" in errors
    np.testing.assert_allclose(read_map(out, "sub-02_desc-flipangle_t2spectra")[:5], 162, atol=0.01)
    for value, sidecar in ((0.9, {}), (90, {"Units": "uT"})):
        write_image(maps, "sub-02_TB1map", value, **sidecar)
        status, _, errors = bids(*ONE, "--derivatives", maps)
        assert status == 1 and "--b1-unit" in errors
    assert fitted(bids(*ONE, "--derivatives", maps, "--b1-filter", "None")) == [THIRD]
    assert "no *_TB1map" in bids(*ONE, "--b1-unit", "percent")[2]
    write_image(raw, "sub-02_TB1map", 80)
    assert fitted(bids(*ONE, "--b1-unit", "percent")) == [THIRD]
    np.testing.assert_allclose(read_map(out, "sub-02_desc-flipangle_t2spectra"), 144, atol=0.01)


@pytest.mark.parametrize("damage", ["empty", "cut", "link", "sidecar", "gradient echo"])
def test_a_damaged_scan_fails_alone(bids, raw, out, damage):
    image = raw / f"sub-01/ses-a/anat/{FIRST}_echo-5_MESE.nii.gz"
    sidecar, content = image.with_name(f"{FIRST}_MESE.json"), image.read_bytes()
    {
        "empty": lambda: image.write_bytes(b""),
        "cut": lambda: image.write_bytes(content[:-100]),
        "link": lambda: (image.unlink(), image.symlink_to("not-fetched")),
        "sidecar": lambda: sidecar.write_text("{"),
        "gradient echo": lambda: write_json(sidecar, ScanningSequence="GR"),
    }[damage]()
    status, scans, errors = bids("--no-report")
    assert (status, scans) == (1, {FIRST: "failed", SECOND: "fitted", THIRD: "fitted"})
    assert errors.splitlines()[-1].strip().startswith(FIRST)
    assert [path.name for path in out.rglob(f"{FIRST}*")] == [f"{FIRST}_error.txt"]
    assert not any(b"Mirkwood" in content for _, content in contents(out).values())

    image.unlink()
    image.write_bytes(content)
    sidecar.unlink(missing_ok=True)
    assert fitted(bids("--no-report")) == [FIRST]
    assert not list(out.rglob("*_error.txt"))


def test_a_rerun_does_only_what_is_missing_or_changed(bids, raw, out, maps):
    fitted(bids())
    before = contents(out)
    for path in raw.rglob("*.*"):
        os.utime(path, (1, 1))
    assert fitted(bids()) == fitted(bids("--n_cpus", 1, "--no-report")) == []
    assert contents(out) == before

    write_scan(raw, SECOND, mwf=0.3)
    assert fitted(bids()) == [SECOND]
    write_json(raw / "sub-02/sub-02_MESE.json", RepetitionTime=2)
    assert fitted(bids()) == [THIRD]
    (out / f"sub-01/ses-a/anat/{FIRST}_T2map.nii.gz").unlink()
    assert fitted(bids()) == [FIRST]
    assert fitted(bids("--derivatives", maps)) == [THIRD]
    (maps / "dseg.tsv").write_text("index\tname\n3\tLOW\n7\tHigh\n")
    assert fitted(bids("--derivatives", maps)) == [THIRD]
    assert fitted(bids(*ONE, "--myelin-cutoff", 25, "--no-distribution")) == [THIRD]
    assert not [*out.rglob("sub-02_regions*"), *out.rglob("sub-02_desc-distribution*")]
    assert fitted(bids(*ONE, "--myelin-cutoff", 25)) == [THIRD]
    assert fitted(bids(*ONE, "--myelin-cutoff", 25, "--overwrite")) == [THIRD]


def test_another_tissue_has_its_own_names(bids, out, maps):
    assert fitted(bids(*ONE, "--tissue", "any", "--derivatives", maps)) == [THIRD]
    assert fitted(bids(*ONE, "--tissue", "any", "--derivatives", maps)) == []
    names = {path.name.removeprefix("sub-02_") for path in (out / "sub-02/anat").iterdir()}
    assert {"T2map.nii.gz", "desc-mainpeak_T2map.json", "peaks.tsv"} <= names and "MWFmap.nii.gz" not in names
    assert bids(*ONE, level="group")[0] == 0
    assert 50 < float(read_table(out / "group.tsv")[0]["median_geometric_mean_t2_ms"]) < 80


def test_a_labs_own_tissue_counts_by_its_content_and_its_folder_stays_out(bids, out, tmp_path):
    (path := tmp_path / "Lorien/wood.toml").parent.mkdir()
    text = 'method = "nnls"\nleads = ["sap_fraction"]\nwindows = [{name = "bound", up_to_ms = 40}, {name = "sap"}]'
    for cutoff, expected in (("40", [THIRD]), ("40", []), ("35", [THIRD])):
        path.write_text(text.replace("40", cutoff))
        assert fitted(bids(*ONE, "--tissue", path, "--no-report")) == expected
    assert 75 < np.median(read_map(out, "sub-02_desc-sapfraction_t2spectra")) < 95
    assert bids(*ONE, level="group")[0] == 0 and "Sap fraction" in (out / "group_report.html").read_text()
    assert not any(b"Lorien" in content for _, content in contents(out).values())
    assert "for the brain" in bids(*ONE, "--tissue", path, "--brain")[2]


def test_muscle_has_water_and_fat_maps(bids, out):
    fitted(bids(*ONE, "--tissue", "muscle", "--no-report"))
    assert 0.02 < np.nanmedian(read_map(out, "sub-02_desc-water_T2map")) < 0.1
    assert json.loads((out / "sub-02/anat/sub-02_desc-fatfraction_t2spectra.json").read_text())["Tissue"] == "muscle"
    assert not (out / "group_calibrations").exists()


def test_several_label_images(bids, out, maps):
    write_image(maps, "sub-02_desc-halves_dseg", HALF + 1)
    write_image(maps, "sub-02_desc-slices_dseg", [3, 7])
    filters = "--labels-filter", "desc-halves", "--labels-filter", "desc-slices", "--mask-filter", "none"
    fitted(bids(*ONE, "--derivatives", maps, "--no-report", *filters))
    rows = [(row["source"], row["label"]) for row in read_table(out / "sub-02/anat/sub-02_regions.tsv")]
    assert rows == [("labels", "1"), ("labels", "2"), ("labels2", "3"), ("labels2", "7")]


def test_a_missing_echo_is_noted(bids, raw):
    (raw / "sub-02/anat/sub-02_echo-9_MESE.nii.gz").unlink()
    assert "skip after echo-8" in bids(*ONE, "--method", "nnls")[2]


def test_one_file_with_all_echoes(bids, raw, out):
    fitted(bids(*ONE))
    expected = read_map(out, "sub-02_MWFmap")
    signal = t2spectra.load(raw / "sub-02/anat", echo_spacing_ms=12).signal
    shutil.rmtree(raw / "sub-02/anat")
    write_json(raw / "sub-02/anat/sub-02_MESE.json", EchoTime=[0.012 * n for n in range(1, 17)])
    nib.save(nib.Nifti1Image(signal, AFFINE), raw / "sub-02/anat/sub-02_MESE.nii.gz")
    assert fitted(bids(*ONE)) == [THIRD]
    np.testing.assert_allclose(read_map(out, "sub-02_MWFmap"), expected, rtol=1e-4)


def test_real_and_imaginary_parts_stand_in_for_the_magnitude(bids, raw, out):
    fitted(bids(*ONE))
    expected = read_map(out, "sub-02_MWFmap")
    for path in list((raw / "sub-02/anat").iterdir()):
        for part, share in (("real", 0.6), ("imag", -0.8)):
            name = path.name.replace("_MESE.nii.gz", f"_part-{part}_MESE")
            write_image(raw, name, share * nib.load(path).get_fdata())
        path.unlink()
    assert fitted(bids(*ONE)) == [THIRD]
    np.testing.assert_allclose(read_map(out, "sub-02_MWFmap"), expected, atol=0.1)


def test_a_failed_refit_loses_nothing(bids, out):
    fitted(bids(*ONE))
    before = contents(out)
    assert bids(*ONE, "--echoes", "1-99")[0] == 1
    assert before.items() < contents(out).items()
    assert fitted(bids(*ONE)) == []
    assert contents(out) == before


def test_a_newer_record_is_left_alone(bids, out):
    fitted(bids(*ONE))
    record = write_json(out / "sub-02/anat/sub-02_fit.json", format_version=99)
    assert "Upgrade" in bids(*ONE)[2]
    assert json.loads(record.read_text()) == {"format_version": 99}


@pytest.mark.parametrize("words", [("--echo-spacing", 12), ("--echo-times", ",".join(map(str, range(12, 200, 12))))])
def test_given_times_replace_wrong_sidecars(bids, raw, out, words):
    fitted(bids(*ONE))
    right = read_map(out, "sub-02_MWFmap")
    write_json(raw / "sub-02/sub-02_MESE.json", EchoTime=0.012)
    assert "same echo time" in bids(*ONE)[2]
    assert fitted(bids(*ONE, *words)) == [THIRD]
    np.testing.assert_allclose(read_map(out, "sub-02_MWFmap"), right)


def test_every_step_of_a_refit_leaves_a_whole_set_or_no_mwf_map(bids, raw, out, tmp_path, monkeypatch):
    """A copy of the folder, taken between two steps, is what a kill at that moment would leave."""
    fitted(bids(*ONE, "--no-report"))
    names = sorted(path.name for path in (out / "sub-02/anat").iterdir())
    copies = []

    def copying(step):
        def first_copy(*arguments):
            copies.append(shutil.copytree(out, tmp_path / f"killed{len(copies)}"))
            return step(*arguments)

        return first_copy

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copying(Path.rename))
        patch.setattr(derivatives.ScanFiles, "write", copying(derivatives.ScanFiles.write))
        fitted(bids(*ONE, "--no-report", "--myelin-cutoff", 25))
    assert len(copies) > len(names)
    for copy in copies:
        visible = sorted(path.name for path in (copy / "sub-02/anat").glob("sub-*"))
        assert visible == names or "sub-02_MWFmap.nii.gz" not in visible
    for step in (0, 5, -5, -1):  # once the old files have left, the next run completes the swap
        copy = copies[step]
        assert fitted(bids(*ONE, "--no-report", "--myelin-cutoff", 25, output=copy)) == [THIRD] * (step >= 0)
        assert sorted(path.name for path in (copy / "sub-02/anat").iterdir()) == names
        np.testing.assert_array_equal(read_map(copy, "sub-02_MWFmap"), read_map(out, "sub-02_MWFmap"))


def test_a_killed_run_keeps_its_finished_scans(bids, raw, out):
    command = [sys.executable, "-m", "t2spectra", "bids", raw, out, "participant"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first_line = process.stdout.readline()
        process.kill()
    assert f"{FIRST}: fitted" in first_line
    assert FIRST not in fitted(bids())
    assert len(list(out.glob("sub-*/**/anat/*_MWFmap.nii.gz"))) == 9


def test_what_would_fail_every_scan_is_refused_before_any_output(bids, raw, out, tmp_path):
    before = contents(raw)
    other = write_json(tmp_path / "other/dataset_description.json", GeneratedBy=[{"Name": "hMRI"}]).parent
    write_image(tmp_path / "bare", "sub-02_MWFmap")
    for words, output, cause in [
        ((), raw, "did not write"),
        ((), other, "did not write"),
        ((), tmp_path / "bare", "did not write"),
        (("--participant_label", "09"), out, "sub-09"),
        (("--session_label", "z"), out, "no multi-echo"),
        (("--derivatives", tmp_path / "absent"), out, "absent"),
        (("--mask-filter", "brain"), out, "desc-brain"),
        (("--model", "absent"), out, "absent"),
        (("--atlas", tmp_path / "absent.nii"), out, "absent"),
        (("--atlas-names", raw / "MESE.json"), out, "no atlas"),
        (("--echo-spacing", 0.012), out, "seconds"),
    ]:
        status, scans, errors = bids(*words, output=output)
        assert (status, scans) == (1, {}) and cause in errors
    assert not out.exists()
    assert contents(raw) == before


def test_a_b1_map_that_is_passed_over_is_named(bids, maps):
    write_image(maps, "sub-02_TB1map", 90, IntendedFor="bids::sub-02/anat/sub-02_T1map.nii.gz")
    assert "sub-02_TB1map.nii.gz was not used" in bids(*ONE, "--derivatives", maps, "--no-report")[2]


@pytest.mark.parametrize("name", ["T2map.nii.gz", "T2map.json", "report.html", "fit.json"])
@pytest.mark.parametrize("earlier", [False, True])
def test_another_file_with_the_name_of_an_output_fails_its_scan_before_the_fit(bids, out, monkeypatch, name, earlier):
    fitted(bids("--participant_label", "02" if earlier else "01", "--no-report"))
    theirs = write_json(out / f"sub-02/anat/sub-02_{name}", format_version=1, files={})
    before = contents(out)
    monkeypatch.setattr("t2spectra.workflows.bids.fit_scan.fit_scan", None)
    status, scans, errors = bids(*ONE, "--overwrite")
    assert (status, scans) == (1, {THIRD: "failed"}) and "no record of writing" in errors
    assert theirs.name in errors or (earlier and name == "fit.json")
    assert before.items() <= contents(out).items()


def test_the_users_notes_and_descriptions_stay(bids, out):
    fitted(bids(*ONE, "--no-report"))
    write_json(out / "dataset_description.json", GeneratedBy=[{"Name": "t2spectra"}], Authors=["Me"])
    theirs = [out / "README", out / "sub-02/anat/sub-02_error.txt"]
    for path in (*theirs, out / ".bidsignore"):
        path.write_text("mine")
    assert [bids(*ONE, "--echoes", "1-99")[0], bids(*ONE, "--no-report", "--overwrite")[0]] == [1, 0]
    assert [path.read_text() for path in theirs] == ["mine", "mine"]
    assert {"mine", "*_xfm.*"} <= set((out / ".bidsignore").read_text().split())
    assert "Me" in (out / "dataset_description.json").read_text()


def test_each_scan_is_printed_with_its_verdict_and_opens_again(raw, out, capsys):
    for status in ("fitted", "up to date"):
        assert main(["bids", str(raw), str(out), "participant", "--no-report", "--skip_bids_validator"]) == 0
        verdict = json.loads((out / "sub-02/anat/sub-02_fit.json").read_text())["bids"]["row"]["verdict"]
        assert f"sub-02: {status} (verdict {verdict})" in capsys.readouterr().out
    anat = out / "sub-01/ses-a/anat"
    for name, path in [
        (THIRD, out / "sub-02"),
        (FIRST, anat / f"{FIRST}_fit.json"),
        (SECOND, anat / f"{SECOND}_desc-low_MWFmap.nii.gz"),
    ]:
        result = t2spectra.open_result(path)
        np.testing.assert_allclose(100 * result.mwf, read_map(out, f"{name}_MWFmap"), rtol=1e-5)
        np.testing.assert_allclose(result.geometric_mean_t2_ms / 1000, read_map(out, f"{name}_T2map"), rtol=1e-5)
        np.testing.assert_allclose(result.distribution.sum(-1), 1, rtol=1e-4)
    with pytest.raises(t2spectra.InputError, match="3 scans"):
        t2spectra.open_result(out)


def test_a_t1w_that_cannot_be_aligned_names_the_filter(bids, raw, maps):
    write_image(raw, "sub-02_T1w")
    (maps / "sub-02/anat/sub-02_dseg.nii.gz").rename(maps / "sub-02/anat/sub-02_space-T1w_dseg.nii.gz")
    errors = bids(*ONE, "--derivatives", maps)[2]
    assert "be aligned" in errors and "--t1w-filter" in errors


def test_the_image_of_regions_has_the_geometry_of_the_maps(bids, raw, out, maps):
    for path in raw.glob("sub-02/anat/*.nii.gz"):
        image = nib.Nifti1Image(nib.load(path).get_fdata(), None)
        image.set_sform(AFFINE, "talairach")
        nib.save(image, path)
    fitted(bids(*ONE, "--derivatives", maps, "--no-report"))
    for name in ("MWFmap", "desc-labelsregions_t2spectra"):
        assert nib.load(out / f"sub-02/anat/sub-02_{name}.nii.gz").header["sform_code"] == 3
