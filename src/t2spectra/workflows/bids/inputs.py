"""One scan's files: its echoes, and the images that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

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
    is_named_after,
    kind_of,
)
from t2spectra.io.bids.dataset import MeseScan, read_merged
from t2spectra.io.nifti.geometry import is_placeholder, same_place
from t2spectra.io.nifti.series import echo_number, read_series
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.workflows.anatomy.request import AnatomyRequest
from t2spectra.workflows.bids.request import Request

if TYPE_CHECKING:
    from t2spectra.anatomy.contrasts import Contrasts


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
        if t1ws and (t1w := _t1w(scan, t1ws, drawn, request.anatomy.needs_brain)):
            found["t1w"] = t1w
        return cls(scan, request, found)

    @property
    def files(self) -> dict[str, list[Path]]:
        """By role, with the sidecars that are read."""
        found = {"scan": scan_files(self.scan)}
        for role, one in self.companions.items():
            beside = one.sidecars(".tsv")[-1:] if kind_of(role) == "labels" else one.sidecars() if role == "b1" else []
            found[role] = [one.file.path, *beside]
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


def contrasts_of(signal: Scan) -> "Contrasts":
    from t2spectra.anatomy.contrasts import Contrasts
    from t2spectra.anatomy.mask import with_guessed_size
    from t2spectra.workflows.anatomy.images import has_size

    if signal.echo_times_ms is None:
        raise InputError("The echo times are unknown. Give --echo-spacing or --echo-times.")
    contrasts = Contrasts.of_echoes(signal.signal, signal.echo_times_ms, signal.affine)
    return contrasts if has_size(signal) else with_guessed_size(contrasts)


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


def _t1w(scan: MeseScan, t1ws: list[Companion], drawn: list[Companion], for_brain: bool) -> Companion | None:
    """The one that the others were drawn on or, if none was, any that can help to find the brain's tissues."""
    spaces = [(one, _space(one, scan, t1ws)) for one in drawn]
    on_t1w, near_scan = ([one for one, space in spaces if space == wanted] for wanted in ("t1w", "scan"))
    if on_t1w and near_scan:
        raise InputError(
            f"{near_scan[0].file.path.name} is in the scan's space but not on its grid, and would be moved along with "
            f"{on_t1w[0].file.path.name}. Resample it onto the scan's grid."
        )
    if not on_t1w:
        return t1ws[0] if for_brain and not near_scan else None

    def rank(t1w: Companion) -> tuple[int, ...]:
        beside = sum(one.dataset.root == t1w.dataset.root for one in on_t1w)
        named, alike = (sum(test(one, t1w) for one in on_t1w) for test in (is_named_after, _shares_grid))
        return named, alike, beside, t1w.dataset.root == scan.dataset.root

    ranks = [rank(t1w) for t1w in t1ws]
    best = [t1w for t1w, own in zip(t1ws, ranks, strict=True) if own == max(ranks)]
    if len({t1w.file.path for t1w in best}) > 1:
        raise InputError(
            f"{on_t1w[0].file.path.name} could have been drawn on any of "
            f"{', '.join(t1w.file.path.name for t1w in best)}. Choose by their entities with --t1w-filter."
        )
    return best[0]


def _space(one: Companion, scan: MeseScan, t1ws: list[Companion]) -> Literal["grid", "scan", "t1w"]:
    """Whether it is on the scan's grid, in its space all the same, or in that of a T1-weighted image."""
    named = one.file.entities.get("space")
    if named in T1W_SPACES:
        return "t1w"
    echo, own = VolumeFile(next(iter(scan.echoes()))), VolumeFile(one.file.path).geometry
    affines = echo.geometry.affine_mm, own.affine_mm
    if not own.is_stated or any(map(is_placeholder, affines)) or same_place(*affines, echo.shape):
        return "grid"
    is_cropped = np.allclose(affines[0][:3, :3], affines[1][:3, :3], atol=1e-3)
    return "scan" if named == "MESE" or (is_cropped and not any(_shares_grid(one, t1w) for t1w in t1ws)) else "t1w"


def _shares_grid(one: Companion, other: Companion) -> bool:
    first, second = VolumeFile(one.file.path), VolumeFile(other.file.path)
    return same_place(first.geometry.affine_mm, second.geometry.affine_mm, first.shape)
