import csv
import json

import nibabel as nib
import numpy as np
import pytest
from scan_files import OBLIQUE, TIMES_MS, echoes, write_nifti

import t2spectra
from t2spectra.cli import main
from t2spectra.workflows import fit_files

SIGNAL = echoes()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_nifti(tmp_path / "scan.nii.gz", SIGNAL)
    return lambda words: main(["fit", *words.split()])


def test_the_command_gives_what_python_gives_with_regions_and_a_summary(run, tmp_path, capsys):
    mask = SIGNAL[..., 0] > 1500
    write_nifti(tmp_path / "mask.nii", mask[::-1], OBLIQUE @ nib.affines.from_matvec(np.diag([-1, 1, 1]), [5, 0, 0]))
    write_nifti(tmp_path / "labels.nii", 7 * mask.astype("i2"))
    (tmp_path / "names.tsv").write_text("index\tname\n7\tgenu\n")
    assert run("scan.nii.gz --echo-spacing 10 --mask mask.nii --labels labels.nii --label-names names.tsv -o out") == 0

    expected = t2spectra.fit(t2spectra.load("scan.nii.gz"), TIMES_MS, mask)
    np.testing.assert_allclose(nib.load("out/mwf.nii.gz").get_fdata(), expected.mwf, atol=1e-5)
    assert "genu" in (tmp_path / "out/regions.tsv").read_text()
    assert "resampled" in json.loads((tmp_path / "out/fit.json").read_text())["warnings"][0]
    said = capsys.readouterr()
    assert "resampled" in said.err
    assert "report.html" in said.out.splitlines()[-1]


def test_a_table_gives_a_table_back(run, tmp_path):
    rows = (f"{name}," + ",".join(map(str, 900 * np.exp(-TIMES_MS / t2))) for name, t2 in (("a", 60), ("b", 110)))
    (tmp_path / "decays.csv").write_text("\n".join(rows))
    (tmp_path / "times.txt").write_text("\n".join(map(str, TIMES_MS)))
    assert run("decays.csv --echo-times times.txt --method nnls -o out") == 0
    table = csv.DictReader((tmp_path / "out/maps.csv").read_text().splitlines())
    assert {row["decay"]: float(row["geometric_mean_t2_ms"]) for row in table} == pytest.approx(
        {"a": 60, "b": 110}, 0.03
    )


def test_a_subset_of_echoes_and_a_variable(run, tmp_path):
    np.savez("two.npz", before=SIGNAL, after=SIGNAL[:3])
    assert run("two.npz --variable after --echo-spacing 10 --echoes 1-8 --method nnls --no-report -o out") == 0
    result = t2spectra.open_result("out")
    assert (result.mask.shape, result.protocol.echoes) == ((3, 5, 4), 8)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o taken", "flags.nii.gz"),
        ("-o taken --overwrite --mask taken/flags.nii.gz", "is an input"),
        ("-o scan.nii.gz", "not a folder"),
        ("-o out --mask absent.nii", "absent.nii does not exist"),
        ("-o out --labels scan.nii.gz", "12 volumes"),
        ("-o out --label-names scan.nii.gz", "--labels"),
        ("-o out --variable img", "--variable"),
    ],
)
def test_refusals_come_before_the_fit_and_leave_nothing(run, tmp_path, monkeypatch, capsys, words, cause):
    write_nifti(tmp_path / "taken/flags.nii.gz", SIGNAL[..., 0])
    monkeypatch.setattr(fit_files, "fit", lambda *_, **__: pytest.fail("the fit started"))
    before = set(tmp_path.rglob("*"))
    assert run(f"scan.nii.gz --echo-spacing 10 {words}") == 1
    assert cause in capsys.readouterr().err
    assert set(tmp_path.rglob("*")) == before


def test_running_out_of_memory_shows_no_traceback(run, monkeypatch, capsys):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(fit_files, "fit", exhausted)
    assert run("scan.nii.gz --echo-spacing 10 -o out") == 1
    assert "out of memory" in capsys.readouterr().err
