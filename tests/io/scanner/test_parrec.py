import numpy as np
import pytest
from scanner_exports import SECRETS, convert, write_parrec

from t2spectra import load
from t2spectra.core.errors import InputError
from t2spectra.core.scan import Acquisition

TIMES = np.array([10.68, 21.36, 32.04, 42.72])


@pytest.fixture
def signal(rng):
    return rng.uniform(1500, 3000, (12, 10, 5, 1)) * np.exp(-TIMES / 60)


@pytest.fixture
def par(tmp_path, signal):
    return write_parrec(tmp_path / "ZEBEDEE_quilla_5_1.PAR", signal, TIMES)


def refusal(path):
    with pytest.raises(InputError) as caught:
        load(path)
    assert not [secret for secret in SECRETS if secret.lower() in str(caught.value).lower()]
    return str(caught.value)


def test_scaling_that_differs_by_image(par, signal):
    scan = load(par)
    np.testing.assert_allclose(scan.signal, signal, rtol=1e-3)
    np.testing.assert_array_equal(scan.echo_times_ms, TIMES)
    assert scan.acquisition == Acquisition(None, "2D", 2000.0, "Philips")
    assert not [secret for secret in SECRETS if secret.lower() in repr(scan).lower()]


def test_either_file_in_any_case(par, signal):
    rec = par.with_suffix(".REC").rename(par.with_suffix(".rec"))
    for path in (par, rec):
        np.testing.assert_allclose(load(path).signal, signal, rtol=1e-3)


@pytest.mark.parametrize("orientation", [1, 2, 3])
@pytest.mark.parametrize("angles", [(0, 0, 0), (8, -15, 24)])
def test_agrees_with_dcm2niix(tmp_path, signal, orientation, angles):
    signal[0, 0] = signal.max()  # one scale for all images
    par = write_parrec(tmp_path / "in" / "scan", signal, TIMES, orientation=orientation, angles_deg=angles)
    scan, converted = load(par), convert(par, tmp_path / "out")
    assert len(converted) == scan.echoes
    for image, sidecar in converted:
        echo = np.abs(scan.echo_times_ms - 1000 * sidecar["EchoTime"]).argmin()
        np.testing.assert_allclose(image.affine, scan.affine, atol=0.02)
        np.testing.assert_allclose(image.get_fdata(), scan.signal[..., echo], rtol=1e-5)


def test_phase_and_maps_are_left_out(tmp_path, signal):
    scan = load(write_parrec(tmp_path / "scan", signal, TIMES, types=(3, 0, 7)))
    np.testing.assert_allclose(scan.signal, signal, rtol=1e-3)
    assert len(scan.notes) == 2


def test_dynamics_need_a_choice(tmp_path, signal):
    par = write_parrec(tmp_path / "scan", signal, TIMES, dynamics=2)
    assert "series 5.2" in refusal(par)
    np.testing.assert_allclose(load(par, series="5.2").signal, 2 * signal, rtol=1e-3)


def test_gradient_echo(tmp_path, signal):
    assert load(write_parrec(tmp_path / "scan", signal, TIMES, sequence=2)).acquisition.gradient_echo


def test_a_missing_rec(par):
    par.with_suffix(".REC").unlink()
    assert "no .REC file beside *_*_5_1.PAR" in refusal(par)


def test_a_rec_cut_short(par):
    rec = par.with_suffix(".REC")
    rec.write_bytes(rec.read_bytes()[:-240])
    assert "holds 19 images" in refusal(par)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "\n".join(text.splitlines()[:-5]), "lists 16"),
        (lambda text: text[:-90], "damaged"),
        (lambda text: text.replace(":   Zebedee", "Zebedee"), "damaged"),
        (lambda text: text.replace("V4.2", "V9"), "version"),
        (lambda text: text.replace(" 100 12 10 ", " 100 900000 900000 "), "limit of"),
    ],
)
def test_a_damaged_par(par, change, cause):
    par.write_text(change(par.read_text()))
    assert cause in refusal(par)
