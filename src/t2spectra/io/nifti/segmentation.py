"""A user's segmentation, as the three tissues of the brain phantom."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from t2spectra.core.errors import InputError
from t2spectra.core.scan import Scan
from t2spectra.io.maps import load_map
from t2spectra.io.nifti.geometry import Geometry
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.simulation.phantom import CSF, GREY, WHITE

TISSUES = {"csf": CSF, "grey": GREY, "white": WHITE}


def read_segmentation(path: Path, numbers: Mapping[str, Sequence[range]]) -> tuple[np.ndarray, Geometry]:
    """`numbers` are the labels of each of `TISSUES`. With none, the file must hold just 1, 2 and 3, as FAST writes."""
    file = VolumeFile(path)
    own_grid = Scan(np.broadcast_to(0, (*file.shape, 1)), affine=file.geometry.affine_mm, layout=file.geometry)
    labels, _ = load_map(path, own_grid, "labels")
    if not numbers:
        if other := set(np.unique(labels).tolist()) - {0, *TISSUES.values()}:
            raise InputError(
                f"{path} holds labels such as {max(other)}, besides 1 (CSF), 2 (grey) and 3 (white matter). "
                "Say which labels are which with --csf, --grey and --white."
            )
        return labels.astype(np.uint8), file.geometry
    tissues = np.zeros(labels.shape, np.uint8)
    for name, spans in numbers.items():
        own = np.any([(labels >= span.start) & (labels < span.stop) for span in spans], axis=0)
        if not own.any():
            raise InputError(f"{path} holds none of the labels given for --{name}. Check them.")
        if tissues[own].any():
            raise InputError(f"Label {labels[own & (tissues > 0)][0]} is given for two tissues. Keep it in one.")
        tissues[own] = TISSUES[name]
    return tissues, file.geometry
