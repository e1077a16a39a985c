"""Philips PAR/REC: a text header with a line for each image, and a file of their pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import parrec

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Acquisition, Scan
from t2spectra.io.limits import MAX_TEXT_BYTES, check_size
from t2spectra.io.privacy import mask_details, reading_in_private
from t2spectra.io.request import Request
from t2spectra.io.scanner.frames import Frame, group_by
from t2spectra.io.scanner.stack import stack_frames

PARTS = {0: "magnitude", 1: "real", 2: "imaginary", 3: "phase"}  # any other type is a map
FIELD_ECHO = 2
PLANE = ("image angulation", "slice orientation", "pixel spacing")


@dataclass(frozen=True)
class RecFile:
    path: Path
    name: str
    dtype: np.dtype
    shape: tuple[int, int]  # rows, columns

    @property
    def image_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with self.path.open("rb") as file:
            for index in indices:
                file.seek(index * self.image_bytes)
                yield np.frombuffer(file.read(self.image_bytes), self.dtype).reshape(self.shape)


def read_parrec(paths: Sequence[Path], request: Request) -> Scan:
    """Each path is either file of a pair. `series` chooses a pair by name, or among one's dynamics or stacks."""
    series = request.series
    if len(paths) > 1:
        named = [path for path in paths if series is not None and series.lower() in path.name.lower()]
        if len(named) != 1:
            raise InputError(f"There are {len(paths)} series, each with its PAR file. Give the file of one.")
        paths, series = named, None
    path = paths[0].absolute()
    par = _partner(path, ".par", f"the {path.suffix} file")
    general, images = _parse(par)
    details = [general.get("patient_name", ""), general.get("exam_name", "")]
    name = mask_details(par.stem, details)
    rec = _check_pixels(_partner(par, ".rec", name + par.suffix), name, images)
    frames = []
    for rows in group_by(images, lambda row: tuple(row[key].tobytes() for key in PLANE)).values():
        affine = _centred_affine(rows[0], name)
        frames += [_frame(rec, general, row, affine) for row in rows]
    return stack_frames(frames, series, "PAR/REC")


def _partner(path: Path, suffix: str, name: str) -> Path:
    if path.suffix.lower() == suffix and path.is_file():
        return path
    for other in path.parent.iterdir():
        if other.name.lower() == path.stem.lower() + suffix:
            return other
    raise InputError(f"There is no {suffix.upper()} file beside {name}. Keep both files of the pair, with one name.")


def _parse(path: Path) -> tuple[dict[str, Any], np.ndarray]:
    refusal = "The PAR file is cut short, damaged, or not of version 4, 4.1 or 4.2. Export it again, or export DICOM."
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(refusal)
    with path.open(encoding="latin-1") as file, reading_in_private(lambda: refusal):
        general, images = parrec.parse_PAR_header(file)
    if not len(images):
        raise InputError(refusal)
    return general, images


def _check_pixels(path: Path, name: str, images: np.ndarray) -> RecFile:
    name += path.suffix
    layouts = np.unique(np.column_stack([images["recon resolution"], images["image pixel size"]]), axis=0).tolist()
    columns, rows, bits = layouts[0]
    if len(layouts) > 1 or bits not in (8, 16):
        raise InputError(f"The images of {name} must all have one size, and 8 or 16 bits. Export DICOM instead.")
    check_size((columns, rows, len(images)), name)
    rec = RecFile(path, name, np.dtype(f"<u{bits // 8}"), (rows, columns))
    held, indices = path.stat().st_size / rec.image_bytes, images["index in REC file"]
    if held != len(images) or indices.min() < 0 or indices.max() >= held:
        raise InputError(
            f"{name} holds {held:g} images, and its PAR file lists {len(images)}. "
            "One of the two is cut short or from another scan; export them again."
        )
    return rec


def _centred_affine(row: Any, name: str) -> np.ndarray:
    """The affine of this one image, were its centre at the isocentre."""
    alone = np.array([row])
    alone["slice number"] = 1
    info = {"max_slices": 1, "angulation": row["image angulation"], "dyn_scan": 0}
    with reading_in_private(lambda: f"The PAR file of {name} has no valid orientation or voxel size. Export it again."):
        return parrec.PARRECHeader(info, alone).get_affine(origin="fov")


def _frame(rec: RecFile, general: dict[str, Any], row: Any, affine: np.ndarray) -> Frame:
    # Displayed values cannot be compared between images; these floating-point ones can.
    rescale_slope, scale_slope = float(row["rescale slope"]), float(row["scale slope"])
    slope = 1 / scale_slope if scale_slope else rescale_slope
    repetition_ms = general.get("repetition_time", ())
    return Frame(
        rec,
        int(row["index in REC file"]),
        order=int(row["index in REC file"]) + 1,
        study="",
        series="",
        series_number=general.get("acq_nr", 0),
        description=general.get("protocol_name", ""),
        acquisition=Acquisition(
            dimensions="3D" if general.get("scan_mode") == "3D" else "2D" if general.get("scan_mode") else None,
            repetition_time_ms=float(repetition_ms[0]) if len(repetition_ms) else None,
            vendor="Philips",
            gradient_echo=bool(row["scanning sequence"] == FIELD_ECHO) and "SE" not in general.get("tech", "").upper(),
        ),
        part=PARTS.get(int(row["image_type_mr"]), "map"),
        repeat=(int(row["dynamic scan number"]), int(row["cardiac phase number"]), int(row["scanning sequence"])),
        echo_time_ms=float(row["echo_time"]),
        echo_number=int(row["echo number"]),
        shape=rec.shape[::-1],
        origin=tuple((affine[:3, 3] + parrec.PSL_TO_RAS[:3, :3] @ row["image offcentre"]).tolist()),
        steps=tuple(affine[:3, :2].T.ravel().tolist()),
        thickness_mm=float(row["slice thickness"]),
        slope=slope,
        intercept=slope * float(row["rescale intercept"]) / (rescale_slope or 1.0),
    )
