"""What a study's tables say of its participants, and of the order of their sessions."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.io.files import read_text, reading
from t2spectra.io.tsv import as_text

_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_AT_FIRST = re.compile(r"ses-(pre.*|before.*|base.*|bl|screen.*|initial|test)", re.IGNORECASE)


class Participants:
    """The rows of `participants.tsv`. Where it has a `session_id`, a participant may have a row for each session."""

    def __init__(self, root: Path, taken: Iterable[str] = ()) -> None:
        """A column whose name is `taken` gets "participant_" before it."""
        path, taken = root / "participants.tsv", set(taken)
        self._rows: dict[tuple[str, str | None], dict[str, str | Decimal]] = {}
        for row in _rows(path, "participant_id"):
            key = _label(row.pop("participant_id"), "sub-") or "", _label(row.pop("session_id", ""), "ses-")
            own = {as_text("participant_" * (name in taken) + name): _cell(text) for name, text in row.items()}
            if key[0] and self._rows.setdefault(key, own) != own:
                raise InputError(f"{path} has rows for {key[0]} that differ. Keep one, or add a session_id column.")
        self.columns = list(next(iter(self._rows.values()), ()))

    def of(self, participant: str, session: str | None) -> dict[str, str | Decimal]:
        found = self._rows.get((participant, session)) or self._rows.get((participant, None))
        return found or dict.fromkeys(self.columns, "n/a")


def in_order(root: Path, participant: str, sessions: Iterable[str]) -> list[str]:
    """By `acq_time` in the participant's `sessions.tsv` if all have one. Else by name: pre before post, 2 before 10."""
    rows = _rows(root / participant / f"{participant}_sessions.tsv", "session_id")
    times = {_label(row["session_id"], "ses-"): _time(row.get("acq_time", "")) for row in rows}
    by_name = sorted(
        sessions, key=lambda name: (not _AT_FIRST.fullmatch(name), re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    )
    return sorted(by_name, key=lambda name: times[name] or datetime.min) if all(map(times.get, by_name)) else by_name


def _rows(path: Path, key: str) -> list[dict[str, str]]:
    """Those under the first line that has the column `key`. None if there is no file, or an empty one."""
    if not path.is_file() or not path.stat().st_size:
        return []
    with reading(path, "a table"):
        content = read_text(path)
        for separator in "\t,;":
            lines = csv.reader(io.StringIO(content), delimiter=separator)
            for cells in lines:
                header = [re.sub(r"(?i)^(participant|session)[ _]id$", _as_key, cell.strip()) for cell in cells]
                if key in header:
                    rows = ([cell.strip() for cell in cells] + [""] * len(header) for cells in lines)
                    return [{name: text for name, text in zip(header, row, strict=False) if name} for row in rows]
    raise InputError(f"{path} has no column {key}. Add it, with tabs between the columns.")


def _as_key(heading: re.Match[str]) -> str:
    return f"{heading[1].lower()}_id"


def _label(text: str, prefix: str) -> str | None:
    return None if text.lower() in ("", "n/a") else prefix + re.sub(f"(?i)^{prefix}", "", text)


def _cell(text: str) -> str | Decimal:
    """A signed number must not be guarded as a formula is."""
    return Decimal(text) if _NUMBER.fullmatch(text) else as_text(text) or "n/a"


def _time(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        return None
