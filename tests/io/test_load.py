"""The contract that every reader passes, and how `load` picks among them."""

import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import nibabel as nib
import numpy as np
import pytest
from scan_files import TIMES_MS, echoes, write_echo_files, write_matlab_73, write_nifti, write_workbook
from scanner_exports import AFFINE, DETAILS, SECRETS, write_bruker, write_dicom, write_enhanced_dicom, write_parrec
from scipy.io import savemat

import t2spectra
from t2spectra import InputError, load
from t2spectra.cli import main
from t2spectra.io.load import READERS
from t2spectra.io.lookup import read_label_names

SIGNAL = np.rint(echoes((6, 6, 4)))
DECAYS = SIGNAL.reshape(-1, len(TIMES_MS))
OF_TABLES = ("columns", "imaginary_columns", "time_column", "time_unit")


@dataclass
class Format:
    name: str
    write: Callable  # given the path; for a folder, returns its files
    placed: bool = False
    timed: bool = True
    table: bool = False
    options: tuple = ("series",)


def write_table(path, delimiter):
    np.savetxt(
        path, DECAYS, delimiter=delimiter, header=delimiter.join(f"TE{time:g}" for time in TIMES_MS), comments=""
    )


def write_4d(path):
    write_nifti(path, SIGNAL, AFFINE, EchoTime=list(TIMES_MS / 1000), **DETAILS)


FORMATS = [
    Format("Zebedee_Quilla.nii", write_4d, placed=True),
    Format("scan.nii.gz", write_4d, placed=True),
    Format("SCAN.NII.GZ", lambda path: write_nifti(path, SIGNAL, AFFINE), placed=True, timed=False),
    Format("pair.img", lambda path: nib.save(nib.Nifti1Pair(SIGNAL, AFFINE), path), placed=True, timed=False),
    Format("two.nii", lambda path: nib.save(nib.Nifti2Image(SIGNAL, AFFINE), path), placed=True, timed=False),
    Format(
        "per_echo", lambda path: write_echo_files(path, SIGNAL, name="X9917731_e{}", affine=AFFINE, **DETAILS), True
    ),
    Format("dicom", lambda path: write_dicom(path, SIGNAL, TIMES_MS), placed=True),
    Format("enhanced.dcm", lambda path: write_enhanced_dicom(path, SIGNAL, TIMES_MS), placed=True),
    Format("scan.PAR", lambda path: write_parrec(path, SIGNAL, TIMES_MS)),
    Format(
        "v5.mat",
        lambda path: savemat(path, {"img": SIGNAL, "TE": TIMES_MS}, do_compression=True),
        options=("variable",),
    ),
    Format("v73.mat", lambda path: write_matlab_73(path, img=SIGNAL, TE=TIMES_MS), options=("variable",)),
    Format("scan.npy", lambda path: np.save(path, SIGNAL), timed=False, options=()),
    Format(
        "scan.npz", lambda path: np.savez_compressed(path, signal=SIGNAL, echo_times_ms=TIMES_MS), options=("variable",)
    ),
    Format("decays.csv", lambda path: write_table(path, ","), table=True, options=OF_TABLES),
    Format("decays.tsv", lambda path: write_table(path, "\t"), table=True, options=OF_TABLES),
    Format(
        "decays.xlsx",
        lambda path: write_workbook(path, Zebedee=[TIMES_MS, *DECAYS]),
        table=True,
        options=(*OF_TABLES, "sheet"),
    ),
    Format("bruker", lambda path: write_bruker(path / "7", SIGNAL, TIMES_MS), placed=True),
]


@pytest.fixture(params=FORMATS, ids=lambda form: form.name)
def written(request, tmp_path):
    path = tmp_path / "Quilla Zebedee" / f"X9917731_{request.param.name}"
    path.parent.mkdir()
    request.param.write(path)
    return request.param, path


def test_the_signal_times_and_position_come_back(written):
    form, path = written
    scan = load(str(path))
    assert isinstance(scan.signal, np.ndarray)
    np.testing.assert_allclose(scan.signal, DECAYS if form.table else SIGNAL, rtol=1e-3)
    assert scan.echo_times_ms == pytest.approx(TIMES_MS) if form.timed else scan.echo_times_ms is None
    if form.placed:
        np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-3)


def test_a_lazy_signal_gives_the_same_echoes_in_any_order(written):
    whole, lazy = load(written[1]).signal, load(written[1], lazy=True).signal
    assert (lazy.shape, lazy.dtype) == (whole.shape, whole.dtype)
    for echo in (3, 11, 0, -2, 3):
        np.testing.assert_array_equal(lazy[..., echo], whole[..., echo])


def test_a_lazy_scan_can_be_pickled_and_read_elsewhere(written, monkeypatch):
    path = written[1]
    monkeypatch.chdir(path.parent)
    scan = load(path.name, lazy=True)
    first = scan.signal[..., 0]  # which leaves a stream open
    pickled = pickle.dumps(scan)
    monkeypatch.chdir(path.parent.parent)
    np.testing.assert_array_equal(pickle.loads(pickled).signal[..., 0], first)


def test_the_home_folder_is_expanded(written, monkeypatch):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(written[1].parent))
    assert load(f"~/{written[1].name}").echoes == len(TIMES_MS)


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("~$scan.npy", SIGNAL)
    np.save("~$mask.npy", SIGNAL[..., 0])
    np.savetxt("~$times.txt", TIMES_MS)
    (tmp_path / "~$names.txt").write_text("1 genu")
    scan = load("~$scan.npy", echo_times_ms="~$times.txt")
    np.testing.assert_array_equal(scan.echo_times_ms, TIMES_MS)
    assert t2spectra.load_map("~$mask.npy", scan, "mask")[0].all()
    assert read_label_names("~$names.txt") == {1: "genu"}


def test_an_option_of_another_format_is_refused(written):
    form, path = written
    for option in {option for reader in READERS for option in reader.options} - set(form.options):
        with pytest.raises(InputError, match=f"--{option.replace('_', '-')} would do nothing"):
            load(path, **{option: "1"})


def test_a_source_is_told_by_its_bytes_and_not_by_its_name(tmp_path):
    for name in ("Zebedee.nii", "sub-Zebedee_Quilla.nii", "sub-01_Quilla-Zebedee_MESE.nii"):
        path = write_nifti(tmp_path / name, SIGNAL)
        assert load(path).sources == (f"NIfTI (CRC-32 {zlib.crc32(path.read_bytes()):08x})",)


def test_the_users_times_win_and_a_conflict_is_noted(written):
    form, path = written
    scan = load(path, echo_spacing_ms=5, first_echo_ms=15)
    np.testing.assert_array_equal(scan.echo_times_ms, 15 + 5 * np.arange(12))
    assert any("instead of the header's" in note for note in scan.notes) == form.timed


def test_no_detail_of_the_patient_or_site_leaves_the_reader(written):
    scan = load(written[1])
    kept = repr((scan.sources, scan.notes, scan.acquisition, scan.layout))
    assert scan.sources
    assert not [secret for secret in SECRETS if secret.lower() in kept.lower()]


@pytest.mark.parametrize("share_kept", [0, 0.55])
def test_a_file_that_was_cut_short_is_refused(written, share_kept):
    form, path = written
    if path.suffix in (".csv", ".tsv") and share_kept:
        pytest.skip("text does not state its length")
    victim = min(file for file in [path, *path.rglob("*")] if file.is_file() and file.suffix != ".json")
    victim = sorted(path.iterdir())[5] if form.name == "dicom" else victim
    victim = victim.with_suffix(".REC") if victim.suffix == ".PAR" else victim
    victim.write_bytes(victim.read_bytes()[: int(share_kept * victim.stat().st_size)])
    with pytest.raises(InputError):
        load(path)


def test_missing_empty_and_unknown_inputs_get_their_own_refusals(tmp_path):
    (tmp_path / "empty.nii").touch()
    (tmp_path / "notes.docx").write_text("no scan")
    (tmp_path / "folder").mkdir()
    causes = {
        "absent.nii": "does not exist",
        "empty.nii": "is empty",
        "notes.docx": "known kind",
        "folder": "known kind",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            load(tmp_path / name)
    with pytest.raises(InputError, match="No input"):
        load([])


@pytest.mark.parametrize("write", [write_dicom, write_bruker])
def test_masks_beside_an_export_do_not_hide_it(tmp_path, write):
    write(tmp_path / "5", SIGNAL, TIMES_MS)
    for name in ("mask", "labels", "b1"):
        write_nifti(tmp_path / f"{name}.nii.gz", SIGNAL[..., 0])
    np.testing.assert_allclose(load(tmp_path).signal, SIGNAL, rtol=1e-3)


def test_a_folder_is_read_again_after_a_fit_was_saved_in_it(tmp_path):
    write_echo_files(tmp_path, SIGNAL)
    (tmp_path / "._scan_e1.nii.gz").write_bytes(b"\0\5\26\7")
    t2spectra.save(t2spectra.fit(load(tmp_path), method="nnls"), tmp_path, report=False)
    np.testing.assert_array_equal(load(tmp_path).signal, SIGNAL)


def test_no_file_name_reaches_what_the_command_saves(tmp_path):
    shifted = AFFINE + np.outer([0.2, 0, 0, 0], [0, 0, 0, 1])  # so that each map gets a note
    command = ["fit", write_nifti(tmp_path / "Zebedee.nii", SIGNAL, AFFINE), "--echo-spacing", 10, "--method", "nnls"]
    for kind in ("mask", "labels", "b1"):
        command += [f"--{kind}", write_nifti(tmp_path / f"Zebedee_{kind}.nii", np.ones(SIGNAL.shape[:3]), shifted)]
    assert main([*map(str, command), "--b1-unit", "ratio", "-o", str(tmp_path / "Zebedee")]) == 0
    saved = b"".join(file.read_bytes() for file in (tmp_path / "Zebedee").iterdir() if file.is_file())
    assert b"CRC-32" in saved and b"resampled" in saved and b"Zebedee" not in saved


def test_a_folder_of_other_files_points_to_one(tmp_path):
    np.save(tmp_path / "scan.npy", SIGNAL)
    with pytest.raises(InputError, match=r"such as .*scan\.npy"):
        load(tmp_path)


def test_several_par_files_need_a_choice(tmp_path):
    write_parrec(tmp_path / "Zebedee_4_1", SIGNAL, TIMES_MS)
    write_parrec(tmp_path / "Zebedee_7_1", SIGNAL[..., :8], TIMES_MS)
    with pytest.raises(InputError, match="2 series") as refusal:
        load(tmp_path)
    assert "Zebedee" not in str(refusal.value)
    assert load(tmp_path, series=7).echoes == 8


def test_real_converter_output_and_matlab_files(data):
    kidney = load(data / "kidney")
    assert kidney.signal.shape == (96, 96, 5, 10)
    np.testing.assert_allclose(kidney.echo_times_ms, 12.9 * np.arange(1, 11))
    assert (kidney.acquisition.field_strength_t, kidney.acquisition.dimensions) == (3, "2D")
    assert load(data / "cord/MET2data.mat").signal.shape == (64, 64, 1, 32)
