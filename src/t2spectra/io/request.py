"""What the user says of how to read a scan."""

from dataclasses import dataclass
from typing import Literal

Given = Literal["times", "spacing"] | None  # what the user states, so that headers need not


@dataclass(frozen=True)
class Request:
    lazy: bool = False
    given: Given = None
    listed: bool = True  # the user named each file, and no folder

    # Options that only some formats have; `load.READERS` says which.
    series: str | None = None
    variable: str | None = None
    sheet: str | None = None
    columns: str | None = None
    imaginary_columns: str | None = None
    time_column: str | None = None
    time_unit: str | None = None
