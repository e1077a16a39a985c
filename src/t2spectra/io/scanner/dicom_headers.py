"""What one DICOM file says of its frames. Nothing about the patient or the site leaves this module."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.pixels import as_pixel_options, get_decoder

from t2spectra.core.errors import InputError
from t2spectra.core.parallel import warnings_ignored
from t2spectra.core.scan import Acquisition
from t2spectra.io.limits import check_size
from t2spectra.io.nifti.sidecar import acquisition, image_part
from t2spectra.io.privacy import reading_in_private, without_details
from t2spectra.io.scanner.frames import Frame

MR_IMAGES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)

PIXEL_DATA = 0x7FE00010
GE_ACQUISITION_CREATOR = 0x00190010
GE_SEQUENCE_NAMES = (0x0019109C, 0x0019109E)
GE_RAW_DATA_RUN = 0x001910A2
GE_CREATOR = 0x00430010
GE_PART = 0x0043102F
PHILIPS_CREATOR = 0x20050010
PHILIPS_SCALE_SLOPE = 0x2005100E
PHILIPS_FRAME = 0x2005140F  # the attributes of a classic file, for one frame of an enhanced one

# The functional groups of an enhanced file that hold what a classic file has at its top level.
FUNCTIONAL_GROUPS = (
    "MREchoSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "FrameContentSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "UnassignedSharedConvertedAttributesSequence",
    PHILIPS_FRAME,
)
GE_PARTS: dict[Any, str] = {1: "phase", 2: "real", 3: "imaginary"}
LPS_TO_RAS = (-1, -1, 1)

_EMPTY = (None, "", b"")


@cache
def _tag(name: str | int) -> int:
    return int(pydicom.tag.Tag(name))


@lru_cache(maxsize=4096)
def _decoded(element: RawDataElement) -> Any:
    """Decoding costs more than parsing, and most values are the same in every file."""
    return convert_raw_data_element(element).value


@dataclass(frozen=True, slots=True)
class DicomFile:
    """Where a file's pixels lie and how they are stored, so that its header is parsed only once."""

    path: Path
    syntax: uid.UID
    offset: int
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return _masked_name(self.path)

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with _reading(self.path), self.path.open("rb") as file:
            file.seek(self.offset)
            pixels = pydicom.dcmread(self.path).PixelData if self.syntax.is_deflated else file
            decoded = get_decoder(self.syntax).iter_array(pixels, indices=indices, **self.options)
            return iter([frame for frame, _ in decoded])


class Attributes:
    """The attributes of one frame, each from the first of several data sets that has a value for it."""

    def __init__(self, datasets: Sequence[pydicom.Dataset], fallback: "Attributes | None" = None) -> None:
        self.elements: dict[int, Any] = dict(fallback.elements) if fallback else {}
        for dataset in reversed(datasets):
            self.elements |= {int(tag): element for tag, element in dataset.items() if element.value not in _EMPTY}

    def get(self, *names: str | int, default: Any = None) -> Any:
        for name in names:
            if (element := self.elements.get(_tag(name))) is not None:
                value = _decoded(element._replace(value_tell=0)) if element.is_raw else element.value
                if value not in _EMPTY:
                    return value
        return default

    def text(self, *names: str | int) -> str:
        value = self.get(*names, default="")
        return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip().upper()

    def number(self, *names: str | int, stored_as: str = "<f4") -> float | None:
        """A private attribute whose type was lost on the way comes as bytes, of type `stored_as`."""
        value = self.get(*names)
        if isinstance(value, bytes):
            value = np.frombuffer(value, stored_as)
        if value is None:
            return None
        return float(value if isinstance(value, int | float | str) else value[0])


def read_frames(path: Path) -> list[tuple[str, Frame]]:
    """Each frame of an MR image, with the UID that copies of the file share; none for any other DICOM object."""
    with _reading(path):
        header = pydicom.dcmread(path, defer_size=1024, force=True)
        top = Attributes([header])
        if (top.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")) not in (*MR_IMAGES, None):
            return []
        placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
        if top.get("SamplesPerPixel", default=1) != 1 or (not placed and "DERIVED" in top.text("ImageType")):
            return []  # a screenshot or a rendering
        source = _locate_pixels(path, header)
        shared = Attributes(_groups(header.get("SharedFunctionalGroupsSequence") or []), top)
        per_frame = header.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]
        if len(per_frame) != source.options["number_of_frames"]:
            raise ValueError("frames without a description")
        identity = top.text("SOPInstanceUID")
        return [(identity, _frame(source, n, Attributes(_groups([own]), shared))) for n, own in enumerate(per_frame)]


def _reading(path: Path) -> AbstractContextManager[None]:
    return reading_in_private(
        lambda: (
            f"The DICOM file {_masked_name(path)} is cut short or damaged, or lacks the position of its image. "
            "Export it again, or remove it if it is no part of the scan."
        )
    )


def _masked_name(path: Path) -> str:
    with suppress(Exception), warnings_ignored:
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        if "SeriesInstanceUID" in header:  # which follows all the details
            return without_details(path.name, header)
    return re.sub(r"[^\W\d_]{3,}", "*", path.stem) + path.suffix


def _groups(items: Sequence[pydicom.Dataset]) -> list[pydicom.Dataset]:
    groups = (item[tag] for item in items if len(item) for tag in map(_tag, FUNCTIONAL_GROUPS) if tag in item)
    return [group.value[0] for group in groups if group.VR == "SQ" and group.value]


def _locate_pixels(path: Path, header: pydicom.FileDataset) -> DicomFile:
    pixels: Any = header.get_item(PIXEL_DATA, keep_deferred=True)
    syntax = header.file_meta.get("TransferSyntaxUID") or (
        uid.ImplicitVRLittleEndian if header.original_encoding[0] else uid.ExplicitVRLittleEndian
    )
    options = as_pixel_options(header, pixel_keyword="PixelData", pixel_vr=pixels.VR)
    shape = (options["columns"], options["rows"], options["number_of_frames"])
    try:
        check_size(shape, "")
    except InputError:  # masking the name takes another reading of the file
        check_size(shape, _masked_name(path))
    if not syntax.is_transfer_syntax or not _can_decode(syntax):
        raise InputError(
            f"{_masked_name(path)} is compressed in a way that cannot be decoded here. Export the series uncompressed, "
            "or as lossless JPEG, JPEG-LS, JPEG 2000 or RLE."
        )
    if not (syntax.is_compressed or syntax.is_deflated):
        held = min(pixels.length, path.stat().st_size - pixels.value_tell)
        if held < shape[0] * shape[1] * shape[2] * options["bits_allocated"] // 8:
            raise EOFError
    elif syntax.is_compressed and shape[2] > 1:
        options |= _frame_offsets(path, pixels.value_tell, shape[2])
    return DicomFile(path, syntax, pixels.value_tell, options)


def _frame_offsets(path: Path, start: int, frames: int) -> dict[str, Any]:
    """Without a table of offsets, pydicom would walk through the whole file to find each compressed frame."""
    with path.open("rb") as file:
        file.seek(start)
        if encaps.parse_basic_offsets(file):
            return {}
        count, offsets = encaps.parse_fragments(file)
        if count != frames:
            return {}
        lengths = []
        for offset in offsets:
            file.seek(offset + 4)
            lengths.append(int.from_bytes(file.read(4), "little"))
    return {"extended_offsets": ([offset - offsets[0] for offset in offsets], lengths)}


@cache
def _can_decode(syntax: uid.UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def _frame(source: DicomFile, index: int, frame: Attributes) -> Frame:
    image_type = frame.text("FrameType") + frame.text("ImageType")
    row_spacing, column_spacing = map(float, frame.get("PixelSpacing"))
    directions = np.array(frame.get("ImageOrientationPatient"), float).reshape(2, 3) * LPS_TO_RAS
    steps = directions * [[column_spacing], [row_spacing]]
    origin = np.array(frame.get("ImagePositionPatient"), float) * LPS_TO_RAS
    if not np.isfinite([*steps, origin]).all():
        raise ValueError("no position")
    slope, intercept = frame.number("RescaleSlope") or 1.0, frame.number("RescaleIntercept") or 0.0
    # Philips's displayed values cannot be compared between images; its floating-point ones can.
    if "PHILIPS" in frame.text(PHILIPS_CREATOR, "Manufacturer") and (scale_slope := frame.number(PHILIPS_SCALE_SLOPE)):
        slope, intercept = 1 / scale_slope, intercept / (slope * scale_slope)
    return Frame(
        source,
        index,
        order=int(frame.number("InstanceNumber") or 0) + index,
        study=frame.text("StudyInstanceUID"),
        series=frame.text("SeriesInstanceUID"),
        series_number=int(frame.number("SeriesNumber") or 0),
        description=str(frame.get("SeriesDescription", "ProtocolName", default="")),
        acquisition=_acquisition(frame),
        part=_part(frame, image_type),
        repeat=(
            frame.number("TemporalPositionIndex", "TemporalPositionIdentifier"),
            image_type,
            frame.number("AcquisitionNumber"),
            frame.number("NominalCardiacTriggerDelayTime", "TriggerTime"),
        ),
        echo_time_ms=frame.number("EffectiveEchoTime", "EchoTime"),
        echo_number=int(frame.number("EchoNumbers") or 0),
        shape=(source.options["columns"], source.options["rows"]),
        origin=tuple(origin.tolist()),
        steps=tuple(steps.ravel().tolist()),
        thickness_mm=abs(frame.number("SliceThickness", "SpacingBetweenSlices") or 1.0),
        slope=slope,
        intercept=intercept,
        run=int(frame.number(GE_RAW_DATA_RUN, stored_as="<i4") or 0) if _is_ge(frame) else 0,
        derived="DERIVED" in (frame.text("FrameType") or image_type),
    )


def _is_ge(frame: Attributes) -> bool:
    """Other vendors keep other things in the same private elements."""
    return frame.text(GE_ACQUISITION_CREATOR, "Manufacturer").startswith("GE")


def _part(frame: Attributes, image_type: str) -> str:
    if "MOSAIC" in image_type:
        return "mosaic"
    if frame.text("RescaleType") in ("MS", "MILLISECONDS"):
        return "map"
    if frame.text(GE_CREATOR).startswith("GEMS") and (code := frame.number(GE_PART, stored_as="<i2")) in GE_PARTS:
        return GE_PARTS[code]
    return image_part({"ImageType": image_type, "ComplexImageComponent": frame.text("ComplexImageComponent")}, Path())


def _acquisition(frame: Attributes) -> Acquisition:
    """Read as the sidecar that a converter would write. An enhanced file calls GRASE's echoes "BOTH"."""
    names = ("SequenceName", "PulseSequenceName", *(GE_SEQUENCE_NAMES if _is_ge(frame) else ()))
    sidecar = {
        "SequenceName": " ".join(map(frame.text, names)),
        "FlipAngle": frame.number("FlipAngle"),
        "MagneticFieldStrength": frame.number("MagneticFieldStrength"),
        "MRAcquisitionType": frame.text("MRAcquisitionType"),
        "RepetitionTime": (frame.number("RepetitionTime") or 0) / 1000,
        "Manufacturer": frame.get("Manufacturer"),
        "ScanningSequence": frame.text("EchoPulseSequence", "ScanningSequence"),
    }
    return acquisition(sidecar, Path())
