"""The mean, scatter and count of a study's maps in MNI space."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from pathlib import Path

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.io.bids.derivatives import MNI, ScanFiles
from t2spectra.io.files import write_json
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.io.nifti.writer import write_image
from t2spectra.workflows.anatomy.request import MNI_MAPS
from t2spectra.workflows.bids.finished import Finished

FOLDER = "group_maps"


def write_mean_maps(scans: Sequence[Finished], folder: Path) -> None:
    """Each participant counts once, by the mean of their scans; those graded poor are left out."""
    found: dict[str, list[tuple[str, Path]]] = {}
    for scan in scans:
        for name in MNI_MAPS if scan.row["verdict"] != "poor" else ():
            if path := scan.path(f"mni/{OUTPUTS[name].stem}.nii.gz"):
                found.setdefault(name, []).append((scan.identity["participant_id"], path))
    for name, paths in found.items():
        (folder / FOLDER).mkdir(exist_ok=True)
        people = ([path for _, path in own] for _, own in groupby(paths, lambda pair: pair[0]))
        count, total, squares = reduce(np.add, (_moments(_mean(own)) for own in people))
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = total / count
            sd = np.where(count > 1, np.sqrt((squares - total * mean).clip(0) / (count - 1)), np.nan)
        about, unit = OUTPUTS[name], ScanFiles(scan="").unit(name)
        for statistic, image, meaning, own_unit in (
            ("mean", mean, "the mean of the participants", unit),
            ("sd", sd, "the standard deviation between participants", unit),
            ("count", count, "the number of participants that cover the voxel", "n/a"),
        ):
            stem = folder / FOLDER / f"space-{MNI}_stat-{statistic}_{about.stem}"
            write_image(Path(f"{stem}.nii.gz"), image.astype(np.float32), VolumeFile(paths[0][1]).geometry)
            write_json(Path(f"{stem}.json"), {"Description": f"{about.title}: {meaning}", "Units": own_unit})


def _moments(image: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(image).astype(float)
    return np.array([np.isfinite(image), values, values**2])


def _mean(paths: list[Path]) -> np.ndarray:
    count, total, _ = np.sum([_moments(VolumeFile(path).read(0)) for path in paths], 0)
    return np.asarray(np.where(count > 0, total / count.clip(1), np.nan))
