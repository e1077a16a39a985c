"""One scan's files: its echoes, and the images that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.io import echo_times
from t2spectra.io.bids.companions import (
    DRAWN,
    NONE,
    SUFFIXES,
    T1W_SPACES,
    Companion,
    candidates,
    find_companion,
    find_t1ws,
    kind_of,
)
from t2spectra.io.bids.dataset import MeseScan, read_merged
from t2spectra.io.bids.spaces import choose_t1w
from t2spectra.io.nifti.series import echo_number, read_series
from t2spectra.workflows.anatomy.request import AnatomyRequest
from t2spectra.workflows.bids.request import Request


@dataclass(frozen=True)
class Inputs:
    scan: MeseScan
    request: Request
    companions: dict[str, Companion]  # by role: "mask", "labels", "labels2", ..., "lesions", "b1" and "t1w"

    @classmethod
    def find(cls, scan: MeseScan, request: Request, roles: Sequence[str] = (*DRAWN, "b1")) -> "Inputs":
        """Labels bring the further label images that filters ask for, and any role may bring the T1w."""
        wanted, datasets = request.filters.get("t1w"), [scan.dataset, *request.derivatives]
        t1ws = [] if wanted == NONE else find_t1ws(scan, datasets, wanted)
        if wanted not in (None, NONE) and not t1ws:
            raise _missing("t1w", wanted)
        further = [role for role in request.filters if role not in SUFFIXES and kind_of(role) in roles]
        found = {role: one for role in (*roles, *further) if (one := _companion(scan, request, role, t1ws))}
        drawn = [one for role, one in found.items() if kind_of(role) in DRAWN]
        if t1ws and (t1w := choose_t1w(scan, t1ws, drawn, request.anatomy.needs_brain)):
            found["t1w"] = t1w
        return cls(scan, request, found)

    @cached_property
    def files(self) -> dict[str, list[Path]]:
        """By role, with the sidecars that are read."""
        found = {"scan": scan_files(self.scan)}
        for role, one in self.companions.items():
            found[role] = [one.file.path]
            if kind_of(role) == "labels":
                found[role] += one.sidecars(".tsv")[-1:]
            elif role == "b1":
                found[role] += one.sidecars()
        return found

    @property
    def anatomy(self) -> AnatomyRequest:
        paths = {role: one.file.path for role, one in self.companions.items()}
        labels = [files for role, files in self.files.items() if kind_of(role) == "labels"]
        return replace(
            self.request.anatomy,
            t1w=paths.get("t1w"),
            mask=paths.get("mask"),
            lesions=paths.get("lesions"),
            labels=tuple(files[0] for files in labels),
            label_names=tuple(files[1] if files[1:] else None for files in labels),
        )

    @property
    def notes(self) -> list[str]:
        """On what a user might expect to be used, and is not."""
        scan, request, notes = self.scan, self.request, []
        unused = [kind for kind in (*DRAWN, "b1") if kind not in self.companions and _looks_for(kind, request)]
        if request.derivatives and "mask" in unused and not request.anatomy.needs_brain:
            notes.append("No mask was found for it: all but the background was fitted.")
        for kind in unused:
            for other in candidates(scan, request.derivatives, kind):
                name = other.file.path.name
                if kind == "b1":
                    notes.append(f"{name} was not used: its IntendedFor, run or space is not this scan's.")
                elif other.file.entities.get("space") in T1W_SPACES and not _may_have_t1w(scan, request):
                    notes.append(f"{name} was not used: the session has no T1w to register it by.")
        return list(dict.fromkeys(notes))

    def read(self) -> Scan:
        return read_scan(self.scan, self.request.echo_times_ms, self.request.echo_spacing_ms)


def scan_files(scan: MeseScan) -> list[Path]:
    return list(dict.fromkeys(path for image, sidecars in scan.echoes().items() for path in (image, *sidecars)))


def read_scan(scan: MeseScan, times_ms: list[float] | None, spacing_ms: float | None) -> Scan:
    echoes, given = scan.echoes(), echo_times.what_is_given(times_ms, spacing_ms)
    read = read_series(list(echoes), [read_merged(paths) for paths in echoes.values()], lazy=True, given=given)
    numbers = sorted(filter(None, map(echo_number, echoes)))
    if skips := [number for number, following in pairwise(numbers) if following > number + 1]:
        read = replace(read, notes=(*read.notes, f"The file names skip after echo-{skips[0]:g}: is an echo missing?"))
    return echo_times.with_times(read, times_ms, spacing_ms)


def _companion(scan: MeseScan, request: Request, role: str, t1ws: list[Companion]) -> Companion | None:
    """Lesions may lie in the raw dataset too; so may what a filter or a B1 unit asks for, which must be there."""
    if not _looks_for(role, request):
        return None
    kind, wanted = kind_of(role), request.filters.get(role)
    is_required = wanted or (kind == "b1" and request.settings.b1_unit)
    found = find_companion(scan, request.derivatives, kind, wanted, t1ws)
    if not found and (is_required or kind == "lesions"):
        found = find_companion(scan, [scan.dataset], kind, wanted, t1ws)
    if is_required and not found:
        raise _missing(kind, wanted)
    return found


def _looks_for(role: str, request: Request) -> bool:
    return request.filters.get(role) != NONE and (role != "b1" or request.settings.flip_angle_deg is None)


def _may_have_t1w(scan: MeseScan, request: Request) -> bool:
    return request.filters.get("t1w") == NONE or bool(find_t1ws(scan, [scan.dataset, *request.derivatives], None))


def _missing(kind: str, wanted: str | None) -> InputError:
    return InputError(
        f"Its session has no *_{SUFFIXES[kind][0]} image for it{f' with {wanted}' if wanted else ''}. Give the "
        f"dataset that holds one with --derivatives, or fit this participant with --{kind}-filter none."
    )
