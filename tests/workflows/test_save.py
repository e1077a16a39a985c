from pathlib import Path

import numpy as np
import pytest
from scan_files import TIMES_MS, echoes, made_up_result

from t2spectra import InputError, fit, open_result, save
from t2spectra.workflows.fit_files import fit_files

RESULT = made_up_result(np.ones((3, 3, 2), bool))
OTHER = made_up_result(np.ones((4, 3, 2), bool))


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_earlier_fit_stays_unless_it_is_overwritten(tmp_path):
    save(RESULT, tmp_path / "a" / "b", report=False)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        save(OTHER, tmp_path / "a" / "b", report=False)
    assert contents(tmp_path) == before


def test_overwriting_leaves_no_stale_output_and_keeps_the_users_files(tmp_path):
    result = fit(echoes(), TIMES_MS, np.ones((6, 5, 4)), method="nnls")
    save(result, tmp_path / "out", labels=np.ones((6, 5, 4), int))
    own = {"notes.txt", "maps.csv", "mwf_low.nii.gz", "regions.tsv"}  # NNLS wrote no interval; the last was ours
    for name in own:
        (tmp_path / "out" / name).write_text("mine")
    for folder in ("out", "fresh"):
        save(result, tmp_path / folder, overwrite=True, report=False, distribution=False)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh") | {Path(name): b"mine" for name in own}


@pytest.mark.parametrize("record", [None, "{", '{"format_version": 1, "files": ["mwf.nii.gz", "snr.nii.gz"]}'])
def test_without_our_record_nothing_is_replaced(tmp_path, record):
    save(RESULT, tmp_path, report=False)
    (tmp_path / "fit.json").write_text(record) if record else (tmp_path / "fit.json").unlink()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="no record of writing"):
        save(OTHER, tmp_path, overwrite=True, report=False)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["report.html", "noise.nii.gz"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_users_file_in_the_way_is_refused_before_the_fit(tmp_path, monkeypatch, name, earlier):
    np.save(tmp_path / "scan.npy", echoes())
    save(RESULT, tmp_path, report=False) if earlier else None
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    monkeypatch.setattr("t2spectra.workflows.fit_files.fit", None)
    with pytest.raises(InputError, match=f"since: {name}. Move"):
        fit_files([tmp_path / "scan.npy"], tmp_path, reading={"echo_times_ms": TIMES_MS}, overwrite=True)
    assert contents(tmp_path) == before


def test_an_earlier_output_that_is_now_an_input_stays(tmp_path):
    save(fit(echoes(), TIMES_MS, method="nnls", fitted_decays=True), tmp_path, report=False)
    scan = tmp_path / "fitted_decays.nii.gz"
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is an input"):
        fit_files([scan], tmp_path, reading={"echo_times_ms": TIMES_MS}, overwrite=True, fitted_decays=True)
    assert contents(tmp_path) == before


def test_a_home_folder_may_be_written_as_a_tilde(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    save(RESULT, "~/out", report=False)
    assert (tmp_path / "out/fit.json").exists() and open_result("~/out").mask.shape == (3, 3, 2)


@pytest.mark.parametrize("earlier", [False, True])
def test_an_interruption_while_writing_changes_nothing(tmp_path, earlier):
    if earlier:
        save(RESULT, tmp_path / "out", report=False)
    before = contents(tmp_path)

    def interrupt(stage, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save(OTHER, tmp_path / "out", overwrite=True, report=False, progress=interrupt)
    assert contents(tmp_path) == before


def test_a_folder_in_the_way_is_not_deleted(tmp_path):
    (tmp_path / "snr.nii.gz").mkdir()
    with pytest.raises(InputError, match=r"snr\.nii\.gz"):
        save(RESULT, tmp_path, overwrite=True, report=False)
    assert [path.name for path in tmp_path.iterdir()] == ["snr.nii.gz"]


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="not a folder"):
        save(RESULT, tmp_path / "out" / "deeper")


@pytest.mark.parametrize("shape", [(), (3,), (6, 5, 4)])
def test_a_reopened_fit_can_be_saved_again_with_its_report(tmp_path, shape):
    save(fit(echoes(shape), TIMES_MS, method="nnls", fitted_decays=True), tmp_path / "first", report=False)
    save(open_result(tmp_path / "first"), tmp_path / "second")
    assert set(contents(tmp_path / "second")) == {*contents(tmp_path / "first"), Path("report.html")}
