import pytest
from bids_studies import write_study

from t2spectra.cli import main


@pytest.fixture
def raw(tmp_path):
    return write_study(tmp_path / "Mirkwood", ["sub-01_ses-a_run-1", "sub-01_ses-a_run-2", "sub-02"])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def bids(raw, out, capsys):
    """Runs the command, and gives its exit status, each scan's status and the standard error."""

    def run(*words, level="participant", output=out):
        status = main(["bids", str(raw), str(output), level, *map(str, words)])
        printed = capsys.readouterr()
        lines = [line.split(" ", 1)[1].split(" (")[0] for line in printed.out.splitlines() if line.startswith("[")]
        return status, dict(line.split(": ") for line in lines), printed.err

    return run
