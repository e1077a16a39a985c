"""The files that a scan's anatomy needs in BIDS, beyond those of a single fit."""

from functools import partial

import numpy as np

from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.result import Result
from t2spectra.io.bids.derivatives import ScanFiles
from t2spectra.io.files import write_json
from t2spectra.io.nifti.geometry import Geometry
from t2spectra.io.nifti.writer import write_image
from t2spectra.io.tsv import write_table
from t2spectra.workflows.anatomy.placement import Placement
from t2spectra.workflows.anatomy.request import MNI_MAPS, layer_file
from t2spectra.workflows.save import Further

TISSUES = ("fluid", "grey matter", "white matter", "lesion")


def extra_files(result: Result, placement: Placement, files: ScanFiles) -> Further:
    """Sidecars and tables of names; and the regions' voxels, which the group level compares between visits."""
    anatomy = placement.anatomy
    if anatomy is None:
        write = partial(write_image, geometry=Geometry.of_affine(result.affine))
        return {
            layer_file(layer.source): partial(write, image=np.atleast_3d(layer.labels).astype(np.int32))
            for layer in placement.layers
        }
    meanings, names = {}, {}
    if anatomy.shares is not None:
        meanings["brain_mask"] = {"Description": "The brain, found from the echoes", "Type": "Brain"}
        meanings["tissues"] = {"Description": "The tissue that fills most of each voxel"}
        names["tissues"] = list(TISSUES)
    if anatomy.lesions is not None:
        meanings["lesion_numbers"] = {"Description": "The lesions, numbered from the largest"}
        meanings["lesion_share"] = {"Description": "The share of each voxel that lesions fill"}
    sidecars = {stem: files.fields | about for stem, about in meanings.items()}
    if anatomy.warp is not None:
        sidecars |= {
            f"mni/{OUTPUTS[name].stem}": files.sidecar(result, name) for name in MNI_MAPS if name in result.voxels
        }
    return {f"{stem}.json": partial(write_json, content=sidecar) for stem, sidecar in sidecars.items()} | {
        f"{stem}.tsv": partial(write_table, rows=[{"index": index, "name": name} for index, name in enumerate(own, 1)])
        for stem, own in names.items()
    }
