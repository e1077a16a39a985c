"""Tells a scanner's export by its files, with none of the libraries that read it."""

from pathlib import Path

HEADER, PIXELS = "visu_pars", "2dseq"  # of a Bruker reconstruction


def is_dicom(path: Path) -> bool:
    """Whether a file starts as DICOM does, whatever its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    # Some archives store the bare data set, which opens with one of the first elements of group 0008.
    return start[128:] == b"DICM" or start[:4] in (b"\x08\x00\x00\x00", b"\x08\x00\x05\x00", b"\x08\x00\x08\x00")


def reconstructions(path: Path) -> list[Path]:
    """The folders of images in a study, a scan or its `pdata`; or the one that `path` is, or is a file of."""
    if path.name in (HEADER, PIXELS):
        path = path.parent
    if (path / HEADER).is_file() and (path / PIXELS).is_file():
        return [path]
    patterns = [f"*/{HEADER}"] if path.name == "pdata" else [f"pdata/*/{HEADER}", f"*/pdata/*/{HEADER}"]
    return sorted(header.parent for pattern in patterns for header in path.glob(pattern))
