import numpy as np
import pytest
from bids_studies import read_map, read_table, write_image, write_json, write_scan


def test_the_table_has_each_scans_protocol_and_quality(bids, raw, out):
    write_json(raw / "sub-02/sub-02_MESE.json", Manufacturer="=Siemens", MRAcquisitionType="2D", RepetitionTime=3)
    bids()
    status, _, errors = bids(level="group")
    assert status == 0 and "not all fitted alike, in: calibration, slice_profile" in errors
    first, _, last = read_table(out / "group.tsv")
    expected = {
        "participant_id": "sub-01",
        "session_id": "ses-a",
        "scan": "sub-01_ses-a_run-1",
        "status": "finished",
        "echoes": "16",
        "echo_spacing_ms": "12",
        "repetition_time_ms": "1200",
        "field_strength_t": "3",
        "vendor": "Philips",
        "dimensions": "3D",
        "slice_profile": "hard",
        "error": "n/a",
    }
    assert expected.items() <= first.items()
    differing = ("session_id", "vendor", "dimensions", "repetition_time_ms")
    assert [last[key] for key in differing] == ["n/a", "'=Siemens", "2D", "3000"]
    assert float(last["median_mwf"]) == pytest.approx(np.nanmedian(read_map(out, "sub-02_MWFmap")) / 100, rel=1e-4)
    assert 200 < float(first["median_snr"]) < 800
    assert (out / first["report"]).is_file()
    assert first["report"] in (out / "group_report.html").read_text()


def test_a_study_that_was_fitted_alike_gets_no_note(bids):
    bids("--no-report")
    assert bids(level="group") == (0, {}, "")


def test_unfinished_scans_have_no_figures(bids, raw, out):
    write_scan(raw, "sub-03")
    bids()
    bids("--participant_label", "03", "--echoes", "1-99")
    write_scan(raw, "sub-01_ses-a_run-1", mwf=0.3)
    write_scan(raw, "sub-04")
    status, _, errors = bids(level="group")
    rows = read_table(out / "group.tsv")
    assert [row["status"] for row in rows] == ["outdated", "finished", "finished", "failed", "missing"]
    assert [row["median_mwf"] == "n/a" for row in rows] == [True, False, False, True, True]
    assert status == 0 and all(name in errors for name in ("run-1", "sub-03", "sub-04"))


def test_regions_are_gathered_though_methods_differ(bids, out, tmp_path):
    for name in ("sub-01_ses-a_run-2", "sub-02"):
        write_image(tmp_path / "maps", f"{name}_dseg", [3, 7])
    bids("--derivatives", tmp_path / "maps", "--participant_label", "01")
    bids("--derivatives", tmp_path / "maps", "--participant_label", "02", "--method", "nnls")
    assert "not all fitted alike, in: method" in bids(level="group")[2]
    rows = read_table(out / "group_regions.tsv")
    assert [(row["participant_id"], row["label"]) for row in rows] == [(f"sub-0{n}", k) for n in "12" for k in "37"]
    for row in rows:
        mwf = read_map(out, f"{row['scan']}_MWFmap")[..., "37".index(row["label"])]
        assert float(row["mwf_mean"]) == pytest.approx(np.nanmean(mwf) / 100, rel=1e-4)
    assert "MWF in " in (out / "group_report.html").read_text()


@pytest.mark.parametrize("inside", [True, False])
def test_a_changed_mask_makes_its_scan_outdated(bids, raw, out, tmp_path, inside):
    masks = raw / "derivatives/masks" if inside else tmp_path / "masks"
    write_image(masks, "sub-02_desc-brain_mask")
    bids("--derivatives", masks, "--no-report")
    assert ("Give --derivatives" in bids(level="group")[2]) != inside
    write_image(masks, "sub-02_desc-brain_mask", [0, 1])
    assert "mask has changed" in bids(*([] if inside else ["--derivatives", masks]), level="group")[2]
    assert [row["status"] for row in read_table(out / "group.tsv")] == ["finished", "finished", "outdated"]


def test_the_participants_columns_are_joined(bids, raw, out, tmp_path):
    write_image(tmp_path / "maps", "sub-02_dseg", [3, 7])
    (raw / "participants.tsv").write_text(
        "participant_id\tz\tstatus\tname\tmwf_baseline\nsub-02\t-1.50\t=ill\tx\t1\nsub-07\t1\t\t\n"
    )
    bids("--derivatives", tmp_path / "maps", "--no-report")
    bids(level="group")
    rows, regions = read_table(out / "group.tsv"), read_table(out / "group_regions.tsv")
    own = {"z": "-1.50", "participant_status": "'=ill", "participant_name": "x", "participant_mwf_baseline": "1"}
    assert [own.items() <= row.items() for row in (*rows, *regions)] == [False, False, True, True, True]
    assert [(row["z"], row["status"]) for row in rows[:1]] == [("n/a", "finished")]


@pytest.mark.parametrize(("words", "cause"), [((), "could not be aligned"), (("--myelin-cutoff", 30), "cutoff")])
def test_visits_that_cannot_be_compared_are_named_and_get_no_figures(bids, raw, out, tmp_path, words, cause):
    write_scan(raw, "sub-01_ses-b", seed=7)
    for session in "ab":
        write_image(tmp_path / "maps", f"sub-01_ses-{session}_dseg", [3, 7])
        bids("--derivatives", tmp_path / "maps", "--no-report", "--session_label", session, *words * (session == "b"))
    status, _, errors = bids(level="group")
    assert status == 0 and "sub-01_ses-b: Against sub-01_ses-a_run-1" in errors and cause in errors
    assert not (out / "group_changes.tsv").exists()


def test_the_participant_level_comes_first(bids, out):
    status, _, errors = bids(level="group")
    assert status == 1 and "participant level first" in errors
    assert not out.exists()


def test_only_the_group_files_of_an_earlier_run_are_replaced(bids, out):
    bids("--participant_label", "02", "--no-report")
    (out / "group_regions.tsv").write_text("mine")
    assert [bids(level="group")[0] for _ in range(2)] == [0, 0]
    (out / "group.tsv").write_text("with my own column")
    status, _, errors = bids(level="group")
    assert status == 1 and "group.tsv" in errors
    assert [(out / name).read_text() for name in ("group_regions.tsv", "group.tsv")] == ["mine", "with my own column"]
