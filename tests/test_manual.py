import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from t2spectra.cli import COMMANDS, main
from t2spectra.core.outputs import OUTPUTS, Flag

ROOT = Path(__file__).parent.parent


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S):
        if language == "sh":
            assert main(shlex.split(code)[1:]) == 0
        else:
            exec(code, {})
    plt.close("all")
    assert "mwf_mean" in (tmp_path / "out/regions.tsv").read_text()
    assert (tmp_path / "comparison.png").exists() and (tmp_path / "changes.png").exists()


def test_every_output_and_flag_is_explained():
    page = (ROOT / "docs/outputs.md").read_text()
    assert [output.stem for output in OUTPUTS.values() if f"`{output.stem}`" not in page] == []
    assert [flag for flag in Flag if f"| {flag.value} | `{flag.name}` |" not in page] == []


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"\n  t2spectra {command}" in capsys.readouterr().out
