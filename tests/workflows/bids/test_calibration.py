import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
from bids_studies import TIMES_MS, read_map, read_table, write_image, write_json, write_scan, write_study

from t2spectra.cli import main
from t2spectra.workflows.bids.participant import fit_study
from t2spectra.workflows.bids.request import make_request
from t2spectra.workflows.bids.study import Study

QUICK = ("--no-report", "--no-distribution")
NAMES = ["sub-02", "sub-03", "sub-04"]


@pytest.fixture
def raw(tmp_path):
    return write_study(tmp_path / "Mirkwood", NAMES)


def stored(out):
    return {path.name: json.loads(path.read_text()) for path in out.glob("group_calibrations/*")}


def record(out, name):
    return json.loads((out / name / f"anat/{name}_fit.json").read_text())


def calibrations(out, names=NAMES):
    return [record(out, name)["bids"]["row"]["calibration"] for name in names]


def images(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*.nii.gz")}


def scale_first_echo(raw, name, gain):
    image = nib.load(raw / name / f"anat/{name}_echo-1_MESE.nii.gz")
    write_image(raw, f"{name}_echo-1_MESE", gain * image.get_fdata())


def test_jobs_in_any_order_or_side_by_side_give_the_same_numbers(bids, raw, out, tmp_path):
    bids(*QUICK)
    ((file, content),) = stored(out).items()
    assert calibrations(out) == [f"study {file[:8]}"] * 3
    assert (content["scans"], content["study"]["sources"]) == (3, NAMES)
    assert all(record(out, name)["calibration"]["echo_gains"] == content["echo_gains"] for name in NAMES)

    for name in NAMES[::-1]:
        bids(*QUICK, "--participant_label", name, output=tmp_path / "backward")
    request = make_request(tmp_path / "together", report=False, distribution=False)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: list(fit_study(Study(raw, [name]), request)), NAMES))
    for other in (tmp_path / "backward", tmp_path / "together"):
        assert (stored(other), images(other)) == (stored(out), images(out))


def test_participants_who_come_or_go_change_no_result(bids, raw, out):
    write_json(raw / "MESE.json", MRAcquisitionType="3D", StationName="Rivendell")
    bids(*QUICK)
    before, shared = images(out), stored(out)
    write_scan(raw, "sub-01", seed=9)
    assert list(bids(*QUICK)[1].values()) == ["fitted", *["up to date"] * 3]
    assert calibrations(out, ["sub-01"]) == calibrations(out, ["sub-02"])
    for name in NAMES:
        shutil.rmtree(raw / name)
    added = images(out)
    assert bids(*QUICK, "--overwrite")[1] == {"sub-01": "fitted"}
    assert before.items() < added.items() == images(out).items() and stored(out) == shared

    shutil.rmtree(out / "group_calibrations")
    assert bids(*QUICK)[1] == {"sub-01": "fitted"}
    assert [content["study"]["sources"] for content in stored(out).values()] == [["sub-01"]]


def test_scanners_are_told_apart_and_not_named(bids, raw, out):
    details = {"sub-02": ("Rivendell", "70613"), "sub-03": ("Rivendell", "45992"), "sub-04": ("RIVENDELL ", 70613)}
    for name, (site, serial) in details.items():
        write_json(raw / name / f"{name}_MESE.json", InstitutionName=site, DeviceSerialNumber=serial)
    bids("--no-distribution")
    bids(level="group")
    first, second, third = (row["calibration"] for row in read_table(out / "group.tsv"))
    assert first == third != second and len(stored(out)) == 2
    for path in (path for path in out.rglob("*") if path.suffix in (".json", ".tsv", ".html")):
        assert not any(text in path.read_text().lower() for text in ("rivendell", '"70613', '"45992', "mirkwood"))


def test_a_scan_that_contradicts_is_named_and_spoils_nothing(bids, raw, out):
    scale_first_echo(raw, "sub-02", 1.15)
    for level in ("participant", "participant", "group"):
        assert "fitted with their own: sub-02." in bids(*QUICK, level=level)[2]
    rows = read_table(out / "group.tsv")
    assert [(row["calibration"][:5], row["contradicts_calibration"]) for row in rows] == [
        ("scan", "yes"),
        *[("study", "no")] * 2,
    ]
    assert [content["study"]["sources"] for content in stored(out).values()] == [NAMES[1:]]


def test_a_file_counts_by_its_content_and_its_path_stays_out(bids, raw, out, tmp_path):
    bids(*QUICK)
    expected, file = read_map(out, "sub-02_MWFmap"), tmp_path / "Lorien.json"
    shutil.copy(next(out.glob("group_calibrations/*")), file)
    words = "--participant_label", "02", "--no-distribution", "--calibration"
    assert bids(*words, file)[1] == {"sub-02": "fitted"}
    np.testing.assert_array_equal(read_map(out, "sub-02_MWFmap"), expected)
    assert not any(b"Lorien" in path.read_bytes() for path in out.rglob("*") if path.is_file())
    moved = file.rename(tmp_path / "moved.json")
    assert bids(*words, moved)[1] == {"sub-02": "up to date"}
    write_json(moved, **json.loads(moved.read_text()) | {"t1_ms": 400.0})
    assert bids(*words, moved)[1] == {"sub-02": "fitted"}
    status, scans, errors = bids(*words, raw / "MESE.json")
    assert (status, scans) == (1, {}) and "no calibration" in errors


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--calibration none", "none"),
        ("--calibration Scan", "scan"),
        ("--method nnls", "none"),
        ("--method nnls --calibration study", "study"),
        ("--model p2t2-fc", "none"),
    ],
)
def test_the_calibration_is_shared_only_where_one_is_applied(bids, raw, out, words, expected):
    if "p2t2" in words:  # it takes 20 echoes
        for number in range(17, 21):
            write_image(raw, f"sub-02_echo-{number}_MESE", 850 * np.exp(-12 * number / 80), EchoTime=0.012 * number)
    status, _, errors = bids(*QUICK, "--participant_label", "02", *words.split())
    assert status == 0, errors
    assert calibrations(out, ["sub-02"])[0].split()[0] == expected


@pytest.mark.parametrize("method", ["network", "nnls"])
def test_a_protocol_has_one_cutoff(bids, raw, out, tmp_path, method):
    write_json(raw / "MESE.json", MRAcquisitionType="3D", MagneticFieldStrength=7)
    for seed, (name, t2_ms) in enumerate(zip(NAMES, (49, 50, 57), strict=True)):
        decay = 100 * np.exp(-TIMES_MS / 12) + 900 * np.exp(-TIMES_MS / t2_ms)
        for number, value in enumerate(decay, 1):
            noise = np.random.default_rng([seed, number]).normal(0, 2, (10, 10, 2))
            write_image(raw, f"{name}_echo-{number}_MESE", value + noise)
    bids(*QUICK, "--method", method)
    assert [record(out, name)["settings"]["myelin_cutoff_ms"] for name in NAMES] == [25] * 3
    alone = ["fit", str(raw / "sub-04/anat"), "--echo-spacing", "12", "--method", method, "-o", str(tmp_path / "alone")]
    assert main([*alone, *QUICK]) == 0
    assert json.loads((tmp_path / "alone/fit.json").read_text())["settings"]["myelin_cutoff_ms"] == 40
