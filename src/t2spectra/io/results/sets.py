"""Simulated sets with their truth, and the folder that holds one."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.spectrum import bins_up_to
from t2spectra.core.versions import stored_version
from t2spectra.io.destination import Destination
from t2spectra.io.files import read_json, reading, write_json
from t2spectra.io.limits import check_size
from t2spectra.io.nifti.geometry import Geometry
from t2spectra.io.nifti.volumes import EchoStack, VolumeFile
from t2spectra.io.nifti.writer import write_image
from t2spectra.simulation.pools import Pools
from t2spectra.simulation.protocols import ProtocolRange
from t2spectra.simulation.schema import Count, Positive, Range, Table, checked
from t2spectra.simulation.tissues import Prior

RECORD, TRUTH, DECAYS, ECHOES, SIDECAR = "set.json", "truth.npz", "decays.npz", "echoes.nii.gz", "echoes.json"
MASK, LABELS, TRUE_MWF = "mask.nii.gz", "labels.nii.gz", "true_mwf.nii.gz"
_FILES = {False: (TRUTH, DECAYS), True: (TRUTH, ECHOES, SIDECAR, MASK, LABELS, TRUE_MWF)}  # by "image"
_STORED_AS_IS = ("flip_angle_deg", "snr", "echo_times_ms", "protocol_of")  # fields of a set, in its truth


class Design(Table, frozen=True, kw_only=True):
    """What a set is drawn from, and how it is scored."""

    tissue: Prior
    protocol: ProtocolRange
    t2_ms: Range
    bins: Count
    myelin_cutoff_ms: Positive
    snr_levels: list[Positive]  # each decay is there at every one; with none, its SNR is uniform in `protocol.snr`
    seed: Annotated[int, msgspec.Meta(ge=0)]

    @property
    def grid_ms(self) -> np.ndarray:
        return np.geomspace(*self.t2_ms, self.bins)

    def mwf(self, distribution: np.ndarray, t2_ms: np.ndarray) -> np.ndarray:
        """The paper's equation 12."""
        return np.asarray(distribution[:, : bins_up_to(t2_ms, self.myelin_cutoff_ms)].sum(1))


@dataclass(frozen=True, eq=False)
class SimulatedSet:
    """Independent decays, or a 4-D image. The truth has a row for each decay, or each voxel of `signal[mask]`."""

    design: Design
    signal: np.ndarray
    echo_times_ms: np.ndarray  # a row for each protocol
    protocol_of: np.ndarray
    pools: Pools
    flip_angle_deg: np.ndarray
    snr: np.ndarray
    labels: np.ndarray | None = None  # of an image: its tissues, and 0 outside the mask
    geometry: Geometry = field(default_factory=lambda: Geometry.of_affine(np.eye(4)))


@contextmanager
def set_folder(folder: Path, overwrite: bool, image: bool, inputs: Sequence[Any] = ()) -> Iterator[Destination]:
    """Hold a folder for a set of this kind, or refuse it."""
    destination = Destination(folder, RECORD, "set", overwrite=overwrite, inputs=inputs)
    destination = replace(destination, unlisted=_FILES.get(destination.last_record().get("image", ""), ()))
    with destination.held(_FILES[image]):
        yield destination


def write_set(simulated: SimulatedSet, destination: Destination) -> Path:
    """Write the folder whole or not at all. Gives the file of echoes, which `fit` reads."""
    design, pools, labels, times = simulated.design, simulated.pools, simulated.labels, simulated.echo_times_ms
    distribution = pools.distribution(design.grid_ms)
    mwf = design.mwf(distribution, design.grid_ms)
    truth: dict[str, Any] = {"distribution": distribution, "t2_ms": design.grid_ms, "mwf": mwf}
    truth |= {f"pool_{name}": values for name, values in vars(pools).items()}
    truth |= {name: getattr(simulated, name) for name in _STORED_AS_IS}
    with destination.writing({"image": labels is not None, "design": msgspec.to_builtins(design)}) as staging:
        np.savez(staging / TRUTH, **truth)
        if labels is None:
            own_times = times[0] if len(times) == 1 else times[simulated.protocol_of]
            np.savez(staging / DECAYS, signal=simulated.signal, echo_times_ms=own_times)
        else:
            true_mwf = np.full(labels.shape, np.nan, np.float32)
            true_mwf[labels > 0] = mwf
            images = {ECHOES: simulated.signal, MASK: (labels > 0).astype(np.uint8), LABELS: labels, TRUE_MWF: true_mwf}
            for name, image in images.items():
                write_image(staging / name, image, simulated.geometry)
            write_json(staging / SIDECAR, {"EchoTime": (times[0] / 1000).tolist(), "MRAcquisitionType": "3D"})
    return destination.folder / (DECAYS if labels is None else ECHOES)


def read_set(folder: Path) -> SimulatedSet:
    design, is_image = _read_record(folder)

    def truth(name: str) -> np.ndarray:
        return _read_array(folder / TRUTH, name)

    fields: dict[str, Any] = {name: truth(name) for name in _STORED_AS_IS}
    if is_image:
        file = VolumeFile(folder / ECHOES)
        signal = np.asarray(EchoStack([(file, echo) for echo in range(file.count)]))
        fields |= {"labels": VolumeFile(folder / LABELS).read(0).astype(np.uint8), "geometry": file.geometry}
    else:
        signal = _read_array(folder / DECAYS, "signal")
    pools = Pools(truth("pool_fraction"), truth("pool_t2_ms"), truth("pool_width_ms"))
    rows = np.count_nonzero(fields["labels"]) if is_image else len(signal)
    if rows != len(pools):
        raise InputError(f"{folder} holds {rows:,} decays, and the truth of {len(pools):,}. Simulate it again.")
    return SimulatedSet(design, signal, pools=pools, **fields)


def _read_record(folder: Path) -> tuple[Design, bool]:
    """The design, and whether the set is an image."""
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} holds no {RECORD}. Give a folder that `t2spectra simulate` wrote.")
    with reading(folder / RECORD, "the record of a simulated set"):
        record = read_json(folder / RECORD)
        stored_version(record, "set", folder / RECORD)
        return checked(record["design"], Design, folder / RECORD), bool(record["image"])


def _read_array(path: Path, name: str) -> np.ndarray:
    with reading(path, "a simulated set's arrays"), zipfile.ZipFile(path) as archive:
        check_size((archive.getinfo(f"{name}.npy").file_size // 4,), path)
        with archive.open(f"{name}.npy") as stream:
            return np.asarray(np.lib.format.read_array(stream, allow_pickle=False))
