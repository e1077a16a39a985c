"""Paths as users type them."""

import os
from pathlib import Path
from typing import Any


def expanded(value: Any) -> Any:
    """A path, text or list of them with a leading `~` expanded, which not every shell does. Other values pass."""
    if isinstance(value, list):
        return [expanded(each) for each in value]
    # Unlike Path's method, this leaves a name such as ~$table.csv alone.
    return type(value)(os.path.expanduser(value)) if isinstance(value, str | Path) else value  # noqa: PTH111
