import numpy as np
import pytest
from scan_files import TIMES_MS, echoes, write_matlab_73
from scipy.io import savemat

from t2spectra import InputError, load
from t2spectra.io.maps import load_map

SIGNAL = echoes()
WRITERS = {
    "v5.mat": lambda path, **arrays: savemat(path, arrays),
    "v73.mat": write_matlab_73,
    "archive.npz": np.savez,
}


@pytest.fixture(params=WRITERS)
def write(request, tmp_path):
    def written(**arrays):
        WRITERS[request.param](tmp_path / request.param, **arrays)
        return tmp_path / request.param

    return written


def test_a_workspace_gives_its_scan_and_its_mask(write):
    mask = SIGNAL[..., 0] > 2000
    path = write(brain_mask=mask, b1=SIGNAL[..., 1], data=SIGNAL * np.complex64(1j), TR=np.float64(1000))
    scan = load(path)
    np.testing.assert_array_equal(scan.signal, SIGNAL * 1j)
    np.testing.assert_array_equal(load_map(path, scan, "mask")[0], mask)
    with pytest.raises(InputError, match="plainly the labels"):
        load_map(path, scan, "labels")


def test_two_scans_need_a_variable(write):
    path = write(before=SIGNAL, after=2 * SIGNAL)
    for variable in (None, "during"):
        with pytest.raises(InputError, match=r"before \(6, 5, 4, 12\).*--variable"):
            load(path, variable=variable)
    np.testing.assert_array_equal(load(path, variable="after").signal, 2 * SIGNAL)


def test_a_vector_is_one_decay(write):
    scan = load(write(y=SIGNAL[0, 0, 0][:, None], te=TIMES_MS))
    np.testing.assert_array_equal(scan.signal, SIGNAL[0, 0, 0])
    np.testing.assert_array_equal(scan.echo_times_ms, TIMES_MS)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(SIGNAL.reshape(-1, 12).T, "swapped"), (echoes((8, 8, 20))[..., 0], "single echo"), (np.eye(9), "like a mask")],
)
def test_what_holds_no_decays_along_its_last_axis_is_refused(write, array, cause):
    with pytest.raises(InputError, match=cause):
        load(write(array=array))


def test_fields_of_a_struct_are_found_in_either_matlab_format(tmp_path):
    mask, header = SIGNAL[..., 0] > 2000, {"TE": TIMES_MS, "TR": 1000.0, "site": "text", "empty": {}}
    savemat(tmp_path / "v5.mat", {"data": {"img": SIGNAL, "mask": mask, "header": header}})
    write_matlab_73(tmp_path / "v73.mat", **{"data/img": SIGNAL, "data/mask": mask, "data/header/TE": TIMES_MS})
    for path in tmp_path.iterdir():
        for scan in (load(path), load(path, variable="data.img")):
            np.testing.assert_array_equal(scan.signal, SIGNAL)
            np.testing.assert_array_equal(scan.echo_times_ms, TIMES_MS)
        np.testing.assert_array_equal(load_map(path, scan, "mask")[0], mask)


def test_objects_are_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{"a": 1}], object))
    savemat(tmp_path / "cell.mat", {"data": np.array([SIGNAL, "notes"], object)})
    for name in ("objects.npy", "cell.mat"):
        with pytest.raises(InputError, match="no plain numeric array"):
            load(tmp_path / name)


def test_an_absurd_size_is_refused_from_the_header(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (9000,) * 4})
    with pytest.raises(InputError, match="limit of 4,294,967,296"):
        load(tmp_path / "huge.npy")
