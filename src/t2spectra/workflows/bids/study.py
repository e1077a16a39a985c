"""The scans of a study that the user chose."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.io.bids.dataset import Dataset, MeseScan


class Study:
    """Iterating lists one participant at a time, so that memory does not grow with the study."""

    def __init__(self, root: Path, participants: Sequence[str] = (), sessions: Sequence[str] = ()) -> None:
        self.dataset = Dataset(root)
        self._sessions = sessions
        self._counts = {
            participant: sum(1 for _ in self.dataset.scans(participant, sessions))
            for participant in self.dataset.participants(participants)
        }
        if not len(self):
            among = " among the participants and sessions chosen" if participants or sessions else ""
            raise InputError(
                f"{root} has no multi-echo spin-echo scan{among}. "
                "Its files must be named like sub-01/anat/sub-01_echo-1_MESE.nii.gz."
            )

    def __len__(self) -> int:
        return sum(self._counts.values())

    def __iter__(self) -> Iterator[MeseScan]:
        for participant in self._counts:
            yield from self.dataset.scans(participant, self._sessions)

    @property
    def without_scans(self) -> list[str]:
        return [participant for participant, count in self._counts.items() if not count]
