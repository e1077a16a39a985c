"""Brings a scan's mask, labels, lesions and atlas onto its grid, registered where they need it, and checked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from t2spectra.anatomy.carry import carry_labels, carry_mean
from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.volume import Volume
from t2spectra.core.checks import Check
from t2spectra.core.errors import InputError
from t2spectra.core.layer import Layer
from t2spectra.core.parallel import thread_count
from t2spectra.core.paths import expanded
from t2spectra.core.result import Result
from t2spectra.core.scan import Scan
from t2spectra.io.lookup import read_label_names
from t2spectra.io.maps import Kind, interpreted, on_scan
from t2spectra.io.nifti.geometry import Geometry, spatial_shape
from t2spectra.workflows.anatomy import verdict
from t2spectra.workflows.anatomy.images import Image, contrasts_of, has_size, looks_like_mni
from t2spectra.workflows.anatomy.placement import Placement
from t2spectra.workflows.anatomy.request import AnatomyRequest

if TYPE_CHECKING:
    from t2spectra.anatomy.find import Anatomy

File = str | PathLike[str]


def find_anatomy(
    scan: Scan,
    *,
    brain: bool = True,
    t1w: File | None = None,
    mask: File | None = None,
    labels: File | Sequence[File] = (),
    label_names: File | Sequence[File] = (),
    lesions: File | None = None,
    atlas: File | None = None,
    atlas_names: File | None = None,
    voxelwise: bool = False,
    threads: int | None = None,
) -> Placement:
    """The keywords are the options of `t2spectra fit`. Fit the result's `mask`, and give it to `save` as `anatomy`."""

    if not isinstance(scan, Scan):
        raise InputError("find_anatomy needs a Scan. Get one from `load`, or from Scan(signal, echo_times_ms, affine).")
    single = {"t1w": t1w, "mask": mask, "lesions": lesions, "atlas": atlas, "atlas_names": atlas_names}
    paths = {name: expanded(Path(file)) for name, file in single.items() if file is not None}
    for name, files in (("labels", labels), ("label_names", label_names)):
        paths[name] = tuple(expanded(Path(file)) for file in ([files] if isinstance(files, str | PathLike) else files))
    return place(scan, AnatomyRequest(brain, voxelwise=voxelwise, **paths), threads)


def place(
    scan: Scan,
    request: AnatomyRequest,
    threads: int | None = None,
    *,
    saved: Result | None = None,
    known: "Anatomy | None" = None,
) -> Placement:
    """The maps of a `saved` fit stand in for the scan's echoes, and `known` is the anatomy that it had."""
    request.check()
    return _Placing(scan, request, saved).run(known, threads)


class _Placing:
    def __init__(self, scan: Scan, request: AnatomyRequest, saved: Result | None) -> None:
        self.scan, self.request, self.saved = scan, request, saved
        self.notes: list[str] = []
        self.checks: list[Check] = []
        self.anatomy: Anatomy | None = None
        self.t1w = self._read(request.t1w, "T1-weighted image")

    def run(self, known: "Anatomy | None", threads: int | None) -> Placement:
        request = self.request
        # All files are read before the slow steps, so that a bad one is refused at once.
        atlas_names, *names = (
            read_label_names(path) if path else {} for path in (request.atlas_names, *request.label_names)
        )
        images = [Image.read(path, self.scan, "label image") for path in request.labels]
        lesions, atlas = self._read(request.lesions, "lesion mask"), self._read(request.atlas, "atlas")
        mask, in_atlas = self._read(request.mask, "mask", "mask"), atlas.volume(atlas.labels()) if atlas else None
        layers, outlines = [], {}
        if request.needs_anatomy or known:
            self.anatomy = self._find(known, lesions, threads)
            layers += self.anatomy.layers()
        if atlas and in_atlas:
            outlines["Atlas"], layer = self._atlas(atlas, in_atlas, atlas_names)
            layers.append(layer)
        for index, image in enumerate(images):
            suffix = f" {index + 1}" if index else ""
            outlines[f"Labels{suffix}"], layer = self._labels(image, names[index] if names[index:] else {}, suffix)
            layers.append(layer)
        shape = self.scan.shape
        return Placement(
            mask=self._mask(mask),
            layers=tuple(replace(layer, labels=layer.labels.reshape(shape)) for layer in layers),
            drawn={title: labels.reshape(shape) for title, labels in outlines.items()} if self.scan.is_image else {},
            checks=verdict.alignment(self.checks),
            notes=tuple(self.notes),
            anatomy=self.anatomy,
        )

    @cached_property
    def contrasts(self) -> Contrasts:
        if not self.scan.is_image:
            raise InputError("--brain, --t1w, --lesions and --atlas are for images, and this is a table of decays.")
        if self.saved is None:
            return contrasts_of(self.scan)
        contrasts = Contrasts.of_result(self.saved)
        return contrasts if has_size(self.scan) else contrasts.with_guessed_size()

    def _read(self, path: Path | None, what: str, kind: Kind = "labels") -> Image | None:
        return Image.read(path, self.scan, what, kind) if path else None

    def _on_scan(self, image: Image, values: np.ndarray, kind: Kind) -> np.ndarray:
        """By its header alone; 3-D."""
        values, notes = on_scan(values, image.geometry, self.scan, kind, image.title, self.request.voxelwise)
        self.notes += notes
        return values.reshape(spatial_shape(values.shape))

    def _find(self, known: "Anatomy | None", lesions: Image | None, threads: int | None) -> "Anatomy":
        from t2spectra.anatomy import find, itk

        request, t1w, sized = self.request, self.t1w, has_size(self.scan)
        if (t1w or request.atlas) and not sized:
            raise InputError(
                "The scan states no position, so its left cannot be told from its right, as --t1w and --atlas need. "
                "Give it as DICOM, or as NIfTI with its original header."
            )
        itk.set_threads(thread_count(threads))
        had_brain = known is not None and known.shares is not None
        on_t1w = bool(lesions and self._is_on_t1w(lesions, known))
        drawn = self._lesions(lesions, on_t1w) if lesions else None
        if known and not t1w and (had_brain or not request.needs_brain):
            found = known.with_lesions(drawn, on_t1w) if drawn else known
        else:
            found = find.find_anatomy(
                self.contrasts,
                brain=request.needs_brain or had_brain,
                t1w=t1w.volume(t1w.values) if t1w else None,
                lesions=drawn,
                lesions_on_t1w=on_t1w,
                to_mni=sized,
                known=known,
            )
        self.checks += verdict.of_registrations(found, bool(request.atlas))
        if found.shares is not None and found.warp is None:
            why = "the scan states no position" if not sized else "the template could not be aligned with the brain"
            if sized and found.mni_agreement is None:
                why = f"a slab under {find.THINNEST_SLAB_MM} mm cannot be placed in the template without --t1w"
            if request.atlas:
                raise InputError(f"The atlas {request.atlas} cannot be used: {why}. Give a whole head's --t1w.")
            self.notes.append(f"There are no maps in MNI space: {why}.")
        if found.lesions is not None:
            if (inside := found.lesions.share >= 0.5).any():
                self._check("The lesions", lesions, inside.astype(np.uint8), on_t1w if lesions else bool(found.t1w))
            else:
                self.notes.append("No lesion fills half of a voxel of the scan.")
        return found

    def _lesions(self, image: Image, on_t1w: bool) -> Volume:
        inside = image.values >= 0.5
        if not inside.any():  # a person may have none
            return Volume(np.zeros((1, 1, 1), bool), np.eye(4))
        if has_size(self.scan) and not self._is_voxelwise(image, on_t1w):
            return image.volume(inside)
        inside = on_scan(inside, image.geometry, self.scan, "mask", image.title, self.request.voxelwise)[0]
        return self.contrasts.early.holding(inside.reshape(spatial_shape(inside.shape)))

    def _atlas(self, image: Image, labels: Volume, names: dict[int, str]) -> tuple[np.ndarray, Layer]:
        from t2spectra.anatomy.mni import template

        anatomy = self.anatomy
        assert anatomy is not None and anatomy.warp is not None
        points = labels.points(labels.data != 0)
        inside = np.mean(template()["brain"].at(points) > 0.1) if len(points) else 0
        if inside < 0.8:
            raise InputError(
                f"{image.title} has {inside:.0%} of its regions inside the brain of MNI space, so it is not in that "
                "space. Give labels of this person with --labels."
            )
        carried, share = carry_labels(labels, anatomy.grid, anatomy.warp.to_mni)
        if not carried.any():
            raise InputError(f"{image.title} has no region in the part of the brain that was scanned. Choose another.")
        return carried, anatomy.layer("atlas", carried, share, names)

    def _labels(self, image: Image, names: dict[int, str], suffix: str) -> tuple[np.ndarray, Layer]:
        anatomy, source = self.anatomy, f"labels{suffix.strip()}"
        if on_t1w := self._is_on_t1w(image, anatomy):
            assert anatomy is not None
            labels, share = carry_labels(anatomy.beside_scan(image.volume(image.labels())), anatomy.grid)
            if not labels.any():
                raise InputError(f"{image.title} is empty on the scan's grid. Check that it was drawn on the T1w.")
        else:
            labels = self._on_scan(image, image.labels(), "labels")
            share = np.ones(labels.shape, np.float32)
        if self.scan.is_image:
            self._check(f"The labels of image{suffix}" if suffix else "The labels", image, labels, on_t1w)
        return labels, anatomy.layer(source, labels, share, names) if anatomy else Layer(source, labels, names)

    def _mask(self, image: Image | None) -> np.ndarray | None:
        anatomy, mask = self.anatomy, None
        if image and anatomy and self._is_on_t1w(image, anatomy):
            inside = image.volume(image.values >= 0.5 if image.is_probability else image.values > 0)
            mask = carry_mean(anatomy.beside_scan(inside), anatomy.grid) >= 0.5
        elif image:
            mask = self._on_scan(image, interpreted(image.values, "mask", image.title), "mask")
        if anatomy and anatomy.shares is not None:
            mask = anatomy.grid.data & (True if mask is None else mask)
        if mask is not None and not mask.any():
            raise InputError(f"The mask {self.request.mask} misses the brain or the scan. Check that it belongs to it.")
        return None if mask is None else mask.reshape(self.scan.shape)

    def _is_on_t1w(self, image: Image, anatomy: "Anatomy | None") -> bool:
        """With a T1w, all is taken to be drawn on it but what has the scan's own grid, and not the T1w's."""
        if self.t1w and image.shares_grid(self.t1w):
            return True
        return bool(self.t1w or (anatomy and anatomy.t1w)) and not self._is_voxelwise(image, False)

    def _is_voxelwise(self, image: Image, on_t1w: bool) -> bool:
        asked = self.request.voxelwise and image.values.size == np.prod(self.scan.shape)
        return not on_t1w and (asked or image.is_on(self.scan))

    def _check(self, subject: str, image: Image | None, labels: np.ndarray, on_t1w: bool) -> None:
        """There is no `image` for what a saved fit brought."""
        from t2spectra.anatomy.label_fit import label_fit

        fit = label_fit(self.contrasts, labels, self.saved.mask.reshape(labels.shape) if self.saved else None)
        resampled = image is not None and not self._is_voxelwise(image, on_t1w)
        layout = self.scan.layout
        own_space = isinstance(layout, Geometry) and looks_like_mni(layout, self.scan.shape)
        if image and resampled and image.in_mni and not (own_space or (self.t1w and self.t1w.in_mni) or fit.confirmed):
            raise InputError(
                f"{image.title} is in MNI space, and does not fit this head as it lies. Give it with --atlas, or give "
                "the image that it was drawn on with --t1w."
            )
        self.checks += verdict.of_labels(subject, fit, resampled=resampled, registered=on_t1w)
