"""The page that sets the paper's results beside ours."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from t2spectra.report.rendering import write_page

PAGE = "report.html"
_TEMPLATE = Path(__file__).with_name("page.html")


@dataclass(frozen=True)
class Claim:
    paper: str
    ours: str
    holds: bool


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Section:
    title: str
    method: str
    claims: Sequence[Claim]
    tables: Sequence[TextTable]
    figures: dict[str, Figure] = field(default_factory=dict)  # by the stem of their file
    scores: Sequence[dict[str, Any]] = ()


def write_paper_report(folder: Path, sections: Sequence[Section], facts: Sequence[str], warning: str | None) -> None:
    """The page, which holds its figures, and each figure as a file too."""
    pictures = {}
    for name, figure in (entry for section in sections for entry in section.figures.items()):
        figure.savefig(content := BytesIO(), format="png", dpi=110)
        (folder / f"{name}.png").write_bytes(content.getvalue())
        pictures[name] = base64.b64encode(content.getvalue()).decode()
    write_page(_TEMPLATE, folder / PAGE, sections=sections, pictures=pictures, facts=facts, warning=warning)
