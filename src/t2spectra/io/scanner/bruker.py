"""Bruker ParaVision: a study's numbered scans, each with its reconstructions in `pdata`. brukerapi decodes them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from brukerapi.dataset import LOAD_STAGES, Dataset

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Acquisition, Scan
from t2spectra.io.files import check_text_file
from t2spectra.io.limits import check_size
from t2spectra.io.privacy import reading_in_private
from t2spectra.io.request import Request
from t2spectra.io.scanner.find import HEADER, PIXELS
from t2spectra.io.scanner.frames import Frame
from t2spectra.io.scanner.stack import stack_frames

PARTS = {"MAGNITUDE_IMAGE": "magnitude", "REAL_IMAGE": "real", "IMAGINARY_IMAGE": "imaginary", "PHASE_IMAGE": "phase"}
PROTON_MHZ_PER_TESLA = 42.577
LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def read_bruker(folders: Sequence[Path], request: Request) -> Scan:
    images = [Reconstruction(folder.absolute()) for folder in folders]
    frames = [frame for image in images if image.has_echoes() for frame in image.frames()]
    if not frames:
        raise InputError(
            f"None of the {len(folders)} ParaVision reconstruction(s) has several echoes. "
            "Give the study or the folder of a multi-echo spin-echo scan, such as MSME."
        )
    return stack_frames(frames, request.series, "Bruker")


@dataclass(frozen=True)
class Reconstruction:
    """A `Source` of frames, which are counted by volume and then by slice."""

    folder: Path

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Reconstruction, (self.folder,)  # without the parsed header, which names the subject

    @property
    def path(self) -> Path:
        return self.folder / PIXELS

    @property
    def name(self) -> str:
        """Without the study's folder, which is named after the subject."""
        return "/".join(self.folder.parts[-3:]) if self.folder.parent.name == "pdata" else PIXELS

    def _refusal(self) -> str:
        return (
            f"In the ParaVision scan {self.name}, {PIXELS} or {HEADER} is missing, cut short or damaged. "
            "Copy the scan again or, if it is not the one to fit, give the folder of that one."
        )

    def has_echoes(self) -> bool:
        """A study's other scans need not be whole, nor even images, so they are not parsed."""
        if (self.folder / HEADER).stat().st_size:
            check_text_file(self.folder / HEADER)
        return b"<FG_ECHO>" in (self.folder / HEADER).read_bytes()

    @cached_property
    def _dataset(self) -> Any:
        dataset = Dataset(self.path, load=LOAD_STAGES["properties"], combine_complex=False)
        check_size(dataset.shape_final, self.name)
        if self.path.stat().st_size != math.prod(dataset.shape_final) * dataset.numpy_dtype.itemsize:
            raise EOFError
        # One value may stand for all frames, which brukerapi's random access does not foresee.
        dataset.slope, dataset.offset = (
            np.resize(own, dataset.shape_frames) for own in (dataset.slope, dataset.offset)
        )
        dataset.load_schema()
        return dataset

    def _values(self, name: str) -> list[Any]:
        return np.ravel(self._dataset[name].value).tolist() if name in self._dataset else []

    def _value(self, name: str, default: Any = None) -> Any:
        return next(iter(self._values(name)), default)

    @cached_property
    def _slice_axis(self) -> int:
        """To the axes of a lone slice, brukerapi adds a third."""
        kinds = self._dataset.dim_type
        return kinds.index("FG_SLICE") if self._dataset.encoded_dim == 2 and "FG_SLICE" in kinds else 2

    @cached_property
    def _volumes(self) -> list[tuple[int, ...]]:
        """Each volume's index along every axis; 0 along those of space."""
        shape = list(self._dataset.shape_final)
        shape[0] = shape[1] = shape[self._slice_axis] = 1
        return list(np.ndindex(*shape))

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with reading_in_private(self._refusal):
            places = [divmod(index, self._dataset.shape_final[self._slice_axis]) for index in indices]
            volumes = {number: self._volume(number) for number in dict(places)}
        return (volumes[number][..., z].T for number, z in places)

    def _volume(self, number: int) -> np.ndarray:
        key: list[int | slice] = list(self._volumes[number])
        key[0] = key[1] = key[self._slice_axis] = slice(None)
        return self._dataset.schema.ra(tuple(key))

    def frames(self) -> list[Frame]:
        with reading_in_private(self._refusal):
            return list(self._frames())

    def _frames(self) -> Iterator[Frame]:
        """brukerapi parses a parameter anew each time that it is asked for, so each is asked for once."""
        columns, rows = map(int, self._dataset.shape_final[:2])
        frame = partial(
            Frame,
            self,
            study="",
            series=str(self.folder),
            series_number=int(self._value("VisuExperimentNumber", 0)),
            description=str(self._value("VisuAcquisitionProtocol", "")),
            acquisition=self._acquisition(),
            shape=(columns, rows),
            thickness_mm=float(self._value("VisuCoreFrameThickness", 1.0)),
        )
        times, usual_part = self._values("VisuAcqEchoTime"), PARTS.get(self._value("VisuCoreFrameType"), "magnitude")
        slices, slice_affines = self._dataset.shape_final[self._slice_axis], cache(self._slice_affines)
        for number, place in enumerate(self._volumes):
            at = dict(zip(self._dataset.dim_type, place, strict=True))
            echo = at.pop("FG_ECHO")
            is_timed = len(times) > 1 and echo < len(times)
            part = ("real", "imaginary")[at.pop("FG_COMPLEX")] if "FG_COMPLEX" in at else usual_part
            slab = at.get("FG_SLICE", 0)
            for index, affine in enumerate(slice_affines(slab), number * slices):
                yield frame(
                    index,
                    order=index + 1,
                    part="map" if "FG_ISA" in at else part,
                    repeat=(tuple(at.values()),),
                    echo_time_ms=float(times[echo]) if is_timed else None,
                    echo_number=echo + 1,
                    origin=tuple(affine[:3, 3].tolist()),
                    steps=tuple(affine[:3, :2].T.ravel().tolist()),
                )

    def _slice_affines(self, slab: int) -> list[np.ndarray]:
        dataset = self._dataset
        packages = {slab: dataset.shape_final[2]}
        if dataset.encoded_dim == 2:
            packages = {number: count for number, (_, count) in enumerate(dataset.slice_packages_index())}
        affines = []
        for package, count in packages.items():
            first = LPS_TO_RAS @ dataset.affine_of_package(package)
            affines += [np.c_[first[:, :3], first @ [0, 0, z, 1]] for z in range(count)]
        return affines[: dataset.shape_final[self._slice_axis]]

    def _acquisition(self) -> Acquisition:
        from_frequency = self._value("VisuAcqImagingFrequency", 0) / PROTON_MHZ_PER_TESLA
        kind = self._value("VisuAcqEchoSequenceType") or self._value("VisuAcqSequenceName", "")
        return Acquisition(
            field_strength_t=round(self._value("VisuMagneticFieldStrength", from_frequency), 2) or None,
            dimensions="3D" if self._dataset.encoded_dim == 3 else "2D",
            repetition_time_ms=float(self._value("VisuAcqRepetitionTime", 0)) or None,
            vendor="Bruker",
            gradient_echo=any(word in kind for word in ("GradientEcho", "MGE", "FLASH")),
        )
