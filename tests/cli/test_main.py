import io
import signal

import pytest

from t2spectra.cli import main

SIMULATE = ["simulate", "decays", "--count", "2", "-o"]


@pytest.mark.parametrize(
    "words",
    [
        "fit scan.nii -o out --mask a.nii --mask b.nii",
        "fit scan.nii -o out --method nnls --method network",
        "bids raw out participant --threads 1 --n_cpus 2",
        "demo -o a --output b",
    ],
)
def test_a_second_value_of_an_option_is_refused(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert "given twice" in capsys.readouterr().err


@pytest.mark.parametrize("words", [["--version"], ["bids", "--version"]])
def test_the_version_needs_no_other_argument(words, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(words)
    assert capsys.readouterr().out.startswith("t2spectra 0.")


def test_a_tilde_is_the_home_folder_in_every_argument(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "times.txt").write_text(" ".join(str(12 * echo) for echo in range(1, 21)))
    assert main([*SIMULATE, "~/set"]) == 0
    assert main(["fit", "~/set/decays.npz", "--echo-times=~/times.txt", "--output=~/out", "--no-report"]) == 0
    assert (tmp_path / "out/fit.json").exists()


def test_a_console_that_is_not_utf8_shows_what_it_can(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main([*SIMULATE, str(tmp_path / "é脳")]) == 0
    assert "é\\u8133" in console.buffer.getvalue().decode("cp1252")


def test_sigterm_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("numpy.savez", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        main([*SIMULATE, str(tmp_path / "new/set")])
    assert not list(tmp_path.iterdir()) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
