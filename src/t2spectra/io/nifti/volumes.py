"""The 3-D volumes of NIfTI files, read one at a time."""

import math
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import nibabel as nib
import numpy as np
from isal import igzip

from t2spectra.core.errors import InputError
from t2spectra.io.files import reading
from t2spectra.io.limits import check_size
from t2spectra.io.nifti.geometry import Geometry, spatial_shape

EXTENSIONS = (".nii", ".nii.gz", ".hdr", ".img")
_MOST_GZIP_EXPANDS = 1032
_MOST_KEPT_BYTES = 2**29  # a whole brain of 240 x 240 x 48 x 48, as float32


def volume_count(path: Path) -> int:
    """From the header alone, and also for images that could not be fitted."""
    with reading(path, "NIfTI"):
        image: Any = nib.load(path.absolute())
    return math.prod(map(int, image.shape[3:]))


class VolumeFile:
    """A file of `count` volumes. Reading them in order takes one pass through a compressed file.

    A read that skips ahead in one has to inflate what it skips, so that is kept until `verify`, as far as it fits.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._origin = path, path.absolute()
        with reading(path, "NIfTI"):
            image: Any = nib.load(path.absolute())
            self.geometry = Geometry.of_image(image)
        self._stored = image.dataobj
        self.data_path = Path(self._stored.file_like).absolute()
        self._compressed = self.data_path.suffix.lower() in (".gz", ".mgz")
        self._check()
        self.shape = spatial_shape(tuple(map(int, image.shape)))
        self.axes = len(image.shape)
        self.count = math.prod(map(int, image.shape[3:]))
        self.dtype = np.result_type(self._stored.dtype.newbyteorder("="), np.float32)
        self._stream: Any = None
        self._reached_end = False
        self._volume_bytes = math.prod(self.shape) * self._stored.dtype.itemsize
        self._next = 0  # the volume at which the stream stands
        self._kept = b""  # the file's last volumes
        self._lock = threading.Lock()
        self._open_streams = ExitStack()
        weakref.finalize(self, self._open_streams.close)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return VolumeFile, (self._origin,)  # opened anew: streams and locks cannot be pickled

    def _check(self) -> None:
        shape, dtype = self._stored.shape, self._stored.dtype
        check_size(shape, self.path)
        if not np.issubdtype(dtype, np.number):
            raise InputError(f"{self.path} holds colours, not intensities. Export the original images.")
        if sum(length > 1 for length in shape[3:]) > 1:
            raise InputError(
                f"{self.path} has shape {shape}, with several axes after the three of space. "
                "Save each run, coil or part as a file of its own, with the echoes on the fourth axis."
            )
        affine = self.geometry.affine
        if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :2]) < 2:
            raise InputError(f"{self.path} has an affine that places no image. Export it again, or repair its header.")
        room = self.data_path.stat().st_size * (_MOST_GZIP_EXPANDS if self._compressed else 1)
        if room < self._stored.offset + math.prod(map(int, shape)) * dtype.itemsize:
            raise InputError(f"{self.path} is cut short: too small for its shape, {shape}. Copy or export it again.")

    def read(self, index: int) -> np.ndarray:
        """One volume, as floating point and with the header's scaling."""
        return self.stored(index).astype(self.dtype, copy=False)

    def stored(self, index: int) -> np.ndarray:
        """The same values, but in the file's own type if it has no scaling."""
        stored = self._stored
        with self._lock:
            content = self._content(index)
        volume = np.frombuffer(content, stored.dtype).reshape(self.shape, order="F")
        if (stored.slope, stored.inter) != (1, 0):
            volume = volume.astype(self.dtype, copy=False) * float(stored.slope) + float(stored.inter)
        return volume

    def verify(self) -> None:
        """End a pass: read on to the checksum of a compressed file of which only the start was used."""
        with self._lock:
            self._kept = b""
            if self._compressed and self._stream is not None and not self._reached_end:
                self._read_run(self.count - 1, self.count)

    def _content(self, index: int) -> bytes:
        size = self._volume_bytes
        first_to_keep = max(self._next, self.count - _MOST_KEPT_BYTES // size)
        if self._compressed and not self._kept and index > first_to_keep:
            self._kept = self._read_run(first_to_keep, self.count)
        start = len(self._kept) - (self.count - index) * size
        return self._kept[start : start + size] if start >= 0 else self._read_run(index, index + 1)

    def _read_run(self, start: int, stop: int) -> bytes:
        size = self._volume_bytes
        with reading(self.path, "NIfTI"):
            if self._stream is None:
                opener: Any = igzip.open if self._compressed else open
                self._stream = self._open_streams.enter_context(opener(self.data_path, "rb"))
            self._stream.seek(self._stored.offset + start * size)
            content = self._stream.read((stop - start) * size)
            if len(content) < (stop - start) * size:
                raise EOFError(f"it ends before volume {stop} of {self.count} is whole")
            self._next = stop % self.count
            if stop == self.count:
                self._stream.read(2**20)  # gzip compares its checksum only on reaching the end
                self._open_streams.close()
                self._stream, self._reached_end = None, True
        return content


class Volumes(Protocol):
    """What an `EchoStack` reads from."""

    @property
    def path(self) -> object: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def read(self, index: int) -> np.ndarray: ...
    def verify(self) -> None: ...


class EchoStack:
    """The proxy signal of a `Scan`: each echo is a volume of some file, read when it is asked for."""

    def __init__(self, echoes: Sequence[tuple[Volumes, int]]) -> None:
        self._echoes = echoes
        self.shape = (*echoes[0][0].shape, len(echoes))
        self.dtype = np.result_type(*{file.dtype for file, _ in echoes})
        check_size(self.shape, echoes[0][0].path)

    def __getitem__(self, key: Any) -> np.ndarray:
        match key:
            case (first, int() | np.integer() as echo) if first is Ellipsis:
                file, index = self._echoes[int(echo)]
                return file.read(index)
        raise IndexError("A lazy signal gives one echo at a time, as signal[..., echo]; np.asarray(signal) reads all.")

    def stored(self, echo: int) -> np.ndarray:
        """`signal[..., echo]`, perhaps as integers."""
        file, index = self._echoes[echo]
        return file.stored(index) if isinstance(file, VolumeFile) else file.read(index)

    def verify(self) -> None:
        """Refuse damage that shows only at the end of a file, where the last echoes were not asked for."""
        for file, _ in self._echoes:
            file.verify()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        signal = np.empty(self.shape, dtype or self.dtype, order="F")
        for echo in sorted(range(self.shape[-1]), key=lambda echo: self._echoes[echo][1]):
            signal[..., echo] = self[..., echo]
        return signal


@dataclass(frozen=True, eq=False)
class _Magnitudes:
    path: object
    shape: tuple[int, ...]
    dtype: np.dtype
    parts: tuple[EchoStack, EchoStack]

    def read(self, index: int) -> np.ndarray:
        return np.hypot(self.parts[0][..., index], self.parts[1][..., index])

    def verify(self) -> None:
        for part in self.parts:
            part.verify()


def magnitude_of(real: EchoStack, imaginary: EchoStack, name: object) -> EchoStack:
    source = _Magnitudes(name, real.shape[:-1], real.dtype, (real, imaginary))
    return EchoStack([(source, echo) for echo in range(real.shape[-1])])
