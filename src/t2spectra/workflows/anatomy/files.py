"""The files that a fit's anatomy is saved as, and the way back from them."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from t2spectra.anatomy import itk
from t2spectra.anatomy.find import Anatomy
from t2spectra.anatomy.layers import Lesions, without_surface
from t2spectra.anatomy.linear import Alignment
from t2spectra.anatomy.mni import Warp
from t2spectra.anatomy.volume import Volume
from t2spectra.core.layer import Layer
from t2spectra.core.result import Result
from t2spectra.io.bids.derivatives import MNI
from t2spectra.io.files import read_json, reading
from t2spectra.io.nifti.geometry import Geometry, spatial_shape
from t2spectra.io.nifti.volumes import VolumeFile
from t2spectra.io.nifti.writer import geometry_of, write_image
from t2spectra.io.results.folder import FitFiles, find_record, unit_scale
from t2spectra.workflows.anatomy.images import MNI_CODE
from t2spectra.workflows.anatomy.placement import Placement
from t2spectra.workflows.anatomy.request import (
    BRAIN,
    FROM_MNI,
    FROM_T1W,
    LESION_SHARE,
    LESIONS,
    MNI_MAPS,
    SHARES,
    TISSUES,
    TO_MNI,
    layer_file,
    mni_file,
)

Writers = dict[str, Callable[[Path], object]]


def anatomy_files(placement: Placement, result: Result, files: FitFiles) -> tuple[Writers, dict[str, Any]]:
    """What writes each file, by its name in a fit's own folder; and what the fit's record says of them."""
    anatomy = placement.anatomy
    assert anatomy is not None
    images = placement.region_images()
    if anatomy.shares is not None:
        shares = np.moveaxis(anatomy.shares, 0, -1)
        images |= {BRAIN: anatomy.grid.data.astype(np.uint8), TISSUES: anatomy.tissues, SHARES: shares}
    if anatomy.lesions is not None:
        images |= {LESIONS: anatomy.lesions.numbers, LESION_SHARE: anatomy.lesions.share}
    geometry = geometry_of(result)
    writers: Writers = {name: partial(write_image, image=image, geometry=geometry) for name, image in images.items()}
    if anatomy.t1w is not None:
        writers[FROM_T1W] = partial(itk.write_transform, steps=[anatomy.t1w.matrix])
    if (warp := anatomy.warp) is not None:
        writers[TO_MNI] = partial(itk.write_transform, steps=[warp.matrix, warp.shifts])
        writers[FROM_MNI] = partial(itk.write_transform, steps=[warp.shifts_back, np.linalg.inv(warp.matrix)])
        writers |= _mni_maps(warp, without_surface(anatomy.grid), result, files)
    return writers, {
        "files": {name: files.name(name) for name in writers},
        "voxel_size_mm": anatomy.grid.voxel_mm.tolist(),
        "t1w": anatomy.t1w and asdict(anatomy.t1w) | {"matrix": anatomy.t1w.matrix.tolist()},
        "space": MNI if warp else None,
        "mni_agreement": anatomy.mni_agreement,
        "regions": {layer.source: _names_in_use(layer) for layer in placement.layers},
    }


def _names_in_use(layer: Layer) -> dict[str, str]:
    return {str(label): layer.names[label] for label in np.unique(layer.labels).tolist() if label in layer.names}


def _mni_maps(warp: Warp, inner: np.ndarray, result: Result, files: FitFiles) -> Writers:
    maps = {
        name: np.where(inner, getattr(result, name).reshape(inner.shape), np.nan)
        for name in MNI_MAPS
        if name in result.voxels
    }
    writers: Writers = {}
    for name, moved in warp.in_mni(maps, result.affine).items():
        geometry = Geometry.of_affine(moved.affine)
        geometry.fields.update(qform_code=MNI_CODE, sform_code=MNI_CODE)
        scale = np.float32(unit_scale(name, files.unit(name)))
        writers[mni_file(name)] = partial(write_image, image=scale * moved.data, geometry=geometry)
    return writers


def open_anatomy(fit: Path) -> Placement | None:
    """The anatomy and the regions' voxels that were saved with a fit, if any. `fit` is as for `open_result`."""
    path = find_record(fit)
    record = read_json(path)
    if not (about := record.get("anatomy")):
        return None
    with reading(path, "the record of a fit"):
        paths = {name: path.parent / file for name, file in about["files"].items()}
        shape, affine = tuple(record["shape"]), np.array(record["affine"])
        affine[:3, :3] *= about["voxel_size_mm"] / np.linalg.norm(affine[:3, :3], axis=0)  # guessed, if it had none

        def image(name: str, volume: int = 0) -> np.ndarray:
            return VolumeFile(paths[name]).read(volume).reshape(spatial_shape(shape))

        brain = image(BRAIN) > 0 if BRAIN in paths else None
        anatomy = Anatomy(
            Volume(np.ones(spatial_shape(shape), bool) if brain is None else brain, affine),
            shares=np.stack([image(SHARES, volume) for volume in range(3)]) if SHARES in paths else None,
            lesions=Lesions(image(LESION_SHARE), image(LESIONS).astype(np.int32)) if LESIONS in paths else None,
            t1w=about["t1w"] and Alignment(**about["t1w"] | {"matrix": np.array(about["t1w"]["matrix"])}),
            mni_agreement=about["mni_agreement"],
        )
        if TO_MNI in paths:
            matrix, shifts = itk.read_transform(paths[TO_MNI])
            anatomy = replace(anatomy, warp=Warp(matrix, shifts, itk.read_transform(paths[FROM_MNI])[0]))
        layers = [
            Layer(source, image(layer_file(source)).astype(int).reshape(shape), {int(k): v for k, v in names.items()})
            for source, names in about["regions"].items()
        ]
    return Placement(None if brain is None else brain.reshape(shape), tuple(layers), anatomy=anatomy)
