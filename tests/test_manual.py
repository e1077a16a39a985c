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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_every_picture_is_shown():
    linked = set()
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {name}#{anchor}"
            linked.add(target)
    assert set((ROOT / "docs/images").glob("*.png")) <= linked


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"\n  t2spectra {command}" in capsys.readouterr().out
