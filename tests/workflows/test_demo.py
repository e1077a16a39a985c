import pytest

from t2spectra import InputError, open_result, save
from t2spectra.workflows.demo import SCAN_FILES, run_demo


def test_the_scan_outlasts_another_fit_and_a_users_picture_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("t2spectra.workflows.demo.VENTRICLE_SLICE", 145)
    run_demo(tmp_path)
    save(open_result(tmp_path), tmp_path, overwrite=True, report=False)
    assert all((tmp_path / name).exists() for name in SCAN_FILES) and not (tmp_path / "demo.png").exists()
    for name in ("scan/mask.nii.gz", "demo.png"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match=name):
            run_demo(tmp_path, overwrite=True)
        assert (tmp_path / name).read_text() == "mine"
