"""Finds the files of one scan among the NIfTI files of a folder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.io.files import extension, stem
from t2spectra.io.limits import FEWEST_ECHOES
from t2spectra.io.nifti.series import ECHO_IN_NAME, NUMBER_IN_NAME, read_series
from t2spectra.io.nifti.sidecar import Sidecar, acquisition, image_part, read_sidecar
from t2spectra.io.nifti.volumes import EXTENSIONS, volume_count
from t2spectra.io.privacy import without_details
from t2spectra.io.request import Request
from t2spectra.io.scanner.frames import group_by

_ECHO_WITH_LETTER = re.compile(ECHO_IN_NAME.pattern + r"(?:[a-z](?![a-z]))?", re.IGNORECASE)
_LAST_NUMBER = re.compile(rf"[-_. ]?(?:{NUMBER_IN_NAME.pattern})(?=\D*$)", re.IGNORECASE)
_PART_IN_NAME = re.compile("real|imag(inary)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _Image:
    path: Path
    sidecar: Sidecar
    name: str  # the file's, without its echo number

    @property
    def number(self) -> str:
        return str(self.sidecar.get("SeriesNumber", ""))


def holds_scan(paths: Sequence[Path]) -> bool:
    """Whether these are more than loose images, such as the masks beside a DICOM export."""
    images = _images(paths)
    return bool(_scans(images)) or any("EchoTime" in image.sidecar for image in images)


def nifti_files(files: list[Path]) -> list[Path]:
    """Of a .hdr and .img pair, one stands for both. An .img with no .hdr may be DICOM."""
    listed = set(files)

    def stands(file: Path) -> bool:
        header = file.with_suffix(".HDR" if file.suffix.isupper() else ".hdr")
        return extension(file) != ".img" or (header not in listed and header.exists())

    return [file for file in files if extension(file) in EXTENSIONS and stands(file)]


def read_nifti(paths: Sequence[Path], request: Request) -> Scan:
    """One scan among these files: its magnitude images, or else its real and imaginary ones."""
    series, listed = request.series, request.listed
    images = _images(paths)
    parts = _by_part(images)
    magnitudes, reals, imaginaries = (parts.get(part, []) for part in ("magnitude", "real", "imaginary"))
    if reals and imaginaries and (not magnitudes or (_scans(reals) and not _scans(magnitudes))):
        chosen = _one_scan(reals, series, listed)
        names = {_PART_IN_NAME.sub("", image.path.name) for image in chosen}
        chosen += [image for image in imaginaries if _PART_IN_NAME.sub("", image.path.name) in names] or imaginaries
    elif not magnitudes and images[0].sidecar:
        raise InputError(
            f"{images[0].path} is a {next(iter(parts))} image, by its sidecar. Give the magnitude images of the echoes."
        )
    else:
        chosen = _one_scan(magnitudes or images, series, listed)  # names alone do not rule out all that the user gave
    others = len(paths) - len(chosen)
    note = f"{others} other image(s) were left out, as they are not magnitude echoes of this scan."
    scan = read_series([one.path for one in chosen], [one.sidecar for one in chosen], lazy=True, given=request.given)
    return replace(scan, notes=(note, *scan.notes)) if others else scan


def _by_part(images: list[_Image]) -> dict[str, list[_Image]]:
    """Beside a train of echoes, an image with no echo time or a derived one, such as their mean, is none of them."""
    parts = {image: image_part(image.sidecar, image.path) for image in images}
    for series in group_by(images, attrgetter("number", "path.parent")).values():
        derived = [image for image in series if "DERIVED" in str(image.sidecar.get("ImageType")).upper()]
        if len(derived) < FEWEST_ECHOES <= len(series) - len(derived):
            parts |= dict.fromkeys(derived, "derived")
    untimed = [image for image in images if image.sidecar.get("EchoTime") == 0]
    if any(image.sidecar.get("EchoTime") not in (None, 0, "n/a") for image in images):
        parts |= dict.fromkeys(untimed, "map")
    return group_by(images, parts.__getitem__)


def _one_scan(images: list[_Image], series: str | None, listed: bool) -> list[_Image]:
    scans = _scans(images) if len(images) > 1 else []
    grouped = {image for scan in scans for image in scan}
    loose = [image for image in images if image not in grouped]
    if not scans and not listed and len(loose) > 1:
        raise InputError(
            f"Neither names nor sidecars show which images in {images[0].path.parent} are the echoes. "
            "List their files, in order of echo time."
        )
    chosen = _choose(scans or [loose], series)
    if scans and loose and listed and len(chosen) > 1 and not chosen[0].sidecar:
        raise InputError(
            f"{loose[0].path} is not named like the other echoes. Rename it if it is one, or leave it out."
        )
    return chosen


def _images(paths: Sequence[Path]) -> list[_Image]:
    names = {ECHO_IN_NAME.sub("", stem(path)) for path in paths if ECHO_IN_NAME.search(stem(path))}
    return [_Image(path, read_sidecar(path), _series_name(path, names)) for path in paths]


def _series_name(path: Path, known: set[str]) -> str:
    name = ECHO_IN_NAME.sub("", stem(path))
    # Older dcm2niix numbers every echo but the first.
    return name if name in known else _LAST_NUMBER.sub("", name)


def _scans(images: list[_Image]) -> list[list[_Image]]:
    """Each file with several volumes is a scan. The rest are grouped as finely as still leaves an echo train."""
    whole = {image.path for image in images if volume_count(image.path) >= FEWEST_ECHOES}
    scans = [[image] for image in images if image.path in whole]
    singles = [image for image in images if image.path not in whole]
    if _is_one_train_with_repeated_numbers(singles):
        return [*scans, singles]
    for key in (attrgetter("path.parent", "name", "number"), attrgetter("name")):
        if trains := [group for group in group_by(singles, key).values() if len(group) >= FEWEST_ECHOES]:
            return scans + [_with_unlabelled(train, singles) for train in trains]
    timed = [image for image in singles if "EchoTime" in image.sidecar]
    return scans or ([timed] if len(timed) >= FEWEST_ECHOES else [])


def _is_one_train_with_repeated_numbers(images: list[_Image]) -> bool:
    """Where a name is taken, dcm2niix adds a letter: for a second run, or if the scanner repeats echo numbers."""
    names = {(_ECHO_WITH_LETTER.sub("", stem(image.path)), image.number) for image in images}
    times = {str(image.sidecar["EchoTime"]) for image in images if "EchoTime" in image.sidecar}
    return len(names) == 1 and len(times) == len(images) >= FEWEST_ECHOES


def _with_unlabelled(train: list[_Image], images: list[_Image]) -> list[_Image]:
    """An echo that lost its sidecar still belongs to its scan, by its name."""
    place = train[0].path.parent, train[0].name
    lost = [image for image in images if not image.sidecar and (image.path.parent, image.name) == place]
    return list({image.path: image for image in train + lost}.values())


def _is_another_kind(scan: list[_Image]) -> bool:
    """Plainly a gradient-echo, diffusion or functional scan."""
    sidecar, path = scan[0].sidecar, scan[0].path
    echo_planar = "EP" in str(sidecar.get("ScanningSequence")) and isinstance(sidecar.get("EchoTime"), int | float)
    diffusion = path.with_name(stem(path) + ".bval").exists()
    return acquisition(sidecar, path).gradient_echo or (len(scan) == 1 and (echo_planar or diffusion))


def _choose(scans: list[list[_Image]], series: str | None) -> list[_Image]:
    def title(scan: list[_Image]) -> str:
        return scan[0].name if len(scan) > 1 else stem(scan[0].path)

    if series is None:
        matches = [scan for scan in scans if not _is_another_kind(scan)] or scans
    else:
        exact = [scan for scan in scans if series.lower() in (scan[0].number, title(scan).lower())]
        matches = exact or [scan for scan in scans if series.lower() in title(scan).lower()]
    if len(matches) == 1:
        return matches[0]
    listing = "; ".join(
        f"{without_details(title(scan), scan[0].sidecar)} "
        f"({f'number {scan[0].number}, ' if scan[0].number else ''}{len(scan)} file(s))"
        for scan in scans
    )
    problem = "There are several series" if series is None else f"{len(matches)} series match {series!r}"
    raise InputError(f"{problem} in {scans[0][0].path.parent}: {listing}. Choose one with --series NUMBER_OR_NAME.")
