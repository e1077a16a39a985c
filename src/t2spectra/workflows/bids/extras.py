"""The files that a scan's anatomy needs in BIDS, beyond those of a single fit."""

from functools import partial

from t2spectra.core.result import Result
from t2spectra.io.bids.derivatives import ScanFiles
from t2spectra.io.files import write_json
from t2spectra.io.nifti.writer import geometry_of, write_image
from t2spectra.io.tsv import write_table
from t2spectra.workflows.anatomy.placement import Placement
from t2spectra.workflows.anatomy.request import MNI_MAPS, mni_file
from t2spectra.workflows.save import Further

TISSUES = ("fluid", "grey matter", "white matter", "lesion")


def extra_files(result: Result, placement: Placement, files: ScanFiles) -> Further:
    """Sidecars and tables of names; and the regions' voxels, which the group level compares between visits."""
    anatomy = placement.anatomy
    if anatomy is None:
        write = partial(write_image, geometry=geometry_of(result))
        return {name: partial(write, image=image) for name, image in placement.region_images().items()}
    meanings: dict[str, dict[str, str]] = {}
    tables = {}
    if anatomy.shares is not None:
        meanings["brain_mask"] = {"Description": "The brain, found from the echoes", "Type": "Brain"}
        meanings["tissues"] = {"Description": "The tissue that fills most of each voxel"}
        rows = [{"index": index, "name": name} for index, name in enumerate(TISSUES, 1)]
        tables["tissues.tsv"] = partial(write_table, rows=rows)
    if anatomy.lesions is not None:
        meanings["lesion_numbers"] = {"Description": "The lesions, numbered from the largest"}
        meanings["lesion_share"] = {"Description": "The share of each voxel that lesions fill"}
    sidecars = {f"{stem}.json": files.fields | about for stem, about in meanings.items()}
    if anatomy.warp is not None:
        sidecars |= {mni_file(name, ".json"): files.sidecar(result, name) for name in MNI_MAPS if name in result.voxels}
    return {name: partial(write_json, content=sidecar) for name, sidecar in sidecars.items()} | tables
