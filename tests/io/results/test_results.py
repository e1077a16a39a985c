import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scan_files import OBLIQUE, made_up_result

from t2spectra import InputError, Settings, open_result, save
from t2spectra.core.protocol import Protocol
from t2spectra.core.scan import Acquisition
from t2spectra.io.results.folder import describe
from t2spectra.io.results.tables import TableLayout


@pytest.mark.parametrize("shape", [(), (7,), (5, 4), (5, 4, 1), (5, 4, 3)])
def test_a_saved_result_opens_as_it_was(tmp_path, rng, shape):
    result = made_up_result(
        rng.random(shape) < 0.7,
        affine=OBLIQUE,
        acquisition=Acquisition(3.0, "2D"),
        settings=Settings(myelin_cutoff_ms=25),
        warnings=("Mind this.",),
    )
    result.voxels["mwf"][0], result.voxels["flags"][0] = np.nan, 1
    save(result, tmp_path / "out", report=False)
    opened = open_result(tmp_path / "out")
    np.testing.assert_array_equal(opened.mask, result.mask)
    for name, values in result.voxels.items():
        assert opened.voxels[name].dtype == values.dtype
        np.testing.assert_allclose(opened.voxels[name], values, rtol=1e-6)
    assert describe(opened) == describe(result)


def test_the_record_explains_each_file_and_names_no_folder(tmp_path):
    result = made_up_result(np.ones((2, 2, 2), bool), settings=Settings(model="/home/zebedee/own.onnx"))
    save(result, tmp_path, report=False)
    text = (tmp_path / "fit.json").read_text()
    record = json.loads(text)
    assert {about["file"] for about in record["outputs"].values()} == {path.name for path in tmp_path.glob("*.gz")}
    assert all(about["unit"] and about["meaning"] for about in record["outputs"].values())
    assert record["settings"]["model"] == "file"
    assert "zebedee" not in text


def test_the_record_says_when_no_phase_graph_was_used():
    irregular = Protocol.from_echo_times([10, 20, 35, 59, 130])
    assert describe(made_up_result(np.ones(2, bool)))["epg"] is True
    assert describe(made_up_result(np.ones(2, bool), protocol=irregular))["epg"] is False


def test_a_table_keeps_its_names_as_text(tmp_path):
    layout = TableLayout(".csv", ("=1+1", 'left, "deep"'))
    save(made_up_result(np.ones(2, bool), layout=layout), tmp_path, report=False)
    rows = list(csv.DictReader((tmp_path / "maps.csv").read_text().splitlines()))
    assert [row["decay"] for row in rows] == ["'=1+1", 'left, "deep"']
    assert open_result(tmp_path).layout.names == ("'=1+1", 'left, "deep"')


@given(st.lists(st.floats(width=32, allow_infinity=False) | st.just(np.nan), min_size=1))
def test_a_table_holds_any_value_to_seven_digits_and_whole_flags(tmp_path_factory, values):
    result, folder = made_up_result(np.ones(len(values), bool)), tmp_path_factory.mktemp("table")
    result.voxels["snr"][:] = values
    save(result, folder, report=False)
    rows = list(csv.DictReader((folder / "maps.tsv").read_text().splitlines(), delimiter="\t"))
    np.testing.assert_allclose([float(row["snr"]) for row in rows], values, rtol=5e-7)
    assert [int(row["flags"]) for row in rows] == result.voxels["flags"].tolist()


def test_unfinished_newer_and_damaged_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="no finished fit"):
        open_result(tmp_path)
    save(made_up_result(np.ones((2, 2, 2), bool)), tmp_path, report=False)
    (tmp_path / "snr.nii.gz").unlink()
    with pytest.raises(InputError, match=r"snr\.nii\.gz does not exist"):
        open_result(tmp_path)
    (tmp_path / "fit.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        open_result(tmp_path)
