"""The mean, scatter and count of a study's maps in MNI space."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.io.bids.derivatives import MNI, ScanFiles
from t2spectra.io.files import write_json
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.io.nifti.writer import write_image
from t2spectra.workflows.anatomy.request import MNI_MAPS, mni_file
from t2spectra.workflows.bids.finished import Finished

FOLDER = "group_maps"


def write_mean_maps(scans: Sequence[Finished], folder: Path) -> None:
    """Each participant counts once, by the mean of their scans; those graded poor are left out."""
    for name in MNI_MAPS:
        people: dict[str, list[Path]] = {}
        for scan in scans:
            if (path := scan.path(mni_file(name))) and scan.row["verdict"] != "poor":
                people.setdefault(scan.identity["participant_id"], []).append(path)
        if people:
            _write_statistics(name, list(people.values()), folder / FOLDER)


def _write_statistics(name: str, people: list[list[Path]], folder: Path) -> None:
    with np.errstate(invalid="ignore", divide="ignore"):
        count, total, squares = _sums(map(_mean, people))
        mean = total / count
        sd = np.where(count > 1, np.sqrt((squares - total * mean).clip(0) / (count - 1)), np.nan)
    about, unit, geometry = OUTPUTS[name], ScanFiles(scan="").unit(name), VolumeFile(people[0][0]).geometry
    folder.mkdir(exist_ok=True)
    for statistic, image, meaning, own_unit in (
        ("mean", mean, "the mean of the participants", unit),
        ("sd", sd, "the standard deviation between participants", unit),
        ("count", count, "the number of participants that cover the voxel", "n/a"),
    ):
        stem = f"space-{MNI}_stat-{statistic}_{about.stem}"
        write_image(folder / f"{stem}.nii.gz", image.astype(np.float32), geometry)
        write_json(folder / f"{stem}.json", {"Description": f"{about.title}: {meaning}", "Units": own_unit})


def _mean(paths: list[Path]) -> np.ndarray:
    count, total, _ = _sums(VolumeFile(path).read(0) for path in paths)
    return np.asarray(total / count)


def _sums(images: Iterable[np.ndarray]) -> list[Any]:
    """The count, sum and sum of squares of each voxel's finite values, with one image in memory at a time."""
    sums: list[Any] = [0, 0, 0]
    for image in images:
        known = np.isfinite(image)
        values = np.where(known, image, np.float64(0))
        sums = [sums[0] + known, sums[1] + values, sums[2] + values**2]
    return sums
