"""Pages from their templates, with all text escaped."""

import math
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from markupsafe import Markup

_TEMPLATES = Path(__file__).parent / "templates"


def write_page(template: str | Path, path: str | PathLike[str], **content: Any) -> None:
    """`template` is the name of one in `templates`, or the path of one that lies elsewhere."""
    if isinstance(template, Path):
        form = _environment().from_string(template.read_text("utf-8"))
    else:
        form = _environment().get_template(template)
    page = form.render(content, version=version("t2spectra"))
    Path(path).write_text(page, encoding="utf-8", errors="replace")


def number(value: Any, digits: int = 3) -> str:
    """A figure for reading: a few significant digits, and a dash for what is missing."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    if isinstance(value, int) or abs(value) >= 10**digits - 0.5:
        return f"{value:,.0f}"
    return f"{value:.{digits}f}" if abs(value) < 1 else f"{value:#.{digits}g}".rstrip(".")


def setting_text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "not given", True: "on", False: "off"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def listed(values: np.ndarray) -> list[float | None]:
    """JSON has no NaN."""
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values]


def _link(path: str) -> str:
    """A relative path as an address that stays one, whatever the names in it."""
    return f"./{quote(path)}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # in their own order, not sorted
    environment.filters |= {"number": number, "link": _link}
    environment.globals["asset"] = lambda name: Markup((_TEMPLATES / name).read_text("utf-8"))
    return environment
