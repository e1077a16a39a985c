"""What is asked of a scan's anatomy, and the files that come with it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from t2spectra.core.errors import InputError
from t2spectra.core.outputs import OUTPUTS
from t2spectra.core.tissue import Tissue
from t2spectra.io.files import check_file

MNI_MAPS = ("mwf", "ie_fraction", "free_water_fraction", "geometric_mean_t2_ms", "ie_t2_ms")
BRAIN, TISSUES, SHARES = "brain_mask.nii.gz", "tissues.nii.gz", "tissue_shares.nii.gz"
LESIONS, LESION_SHARE = "lesion_numbers.nii.gz", "lesion_share.nii.gz"
# Named, as in ANTs, for the way that they take images; points go the other way.
FROM_T1W, TO_MNI, FROM_MNI = "transforms/t1w_to_scan.txt", "transforms/scan_to_mni.h5", "transforms/mni_to_scan.h5"


def layer_file(source: str) -> str:
    return f"regions/{source}.nii.gz"


def mni_file(output: str, extension: str = ".nii.gz") -> str:
    return f"mni/{OUTPUTS[output].stem}{extension}"


@dataclass(frozen=True)
class AnatomyRequest:
    """The fields are the options of `t2spectra fit`."""

    brain: bool = False
    t1w: Path | None = None
    mask: Path | None = None
    labels: tuple[Path, ...] = ()
    label_names: tuple[Path | None, ...] = ()  # in the order of `labels`
    lesions: Path | None = None
    atlas: Path | None = None
    atlas_names: Path | None = None
    voxelwise: bool = False

    @property
    def paths(self) -> list[Path]:
        given = (self.t1w, self.mask, *self.labels, *self.label_names, self.lesions, self.atlas, self.atlas_names)
        return [path for path in given if path]

    @property
    def needs_brain(self) -> bool:
        return self.brain or bool(self.atlas)

    @property
    def needs_anatomy(self) -> bool:
        """Masks and labels alone need no registration."""
        return self.needs_brain or bool(self.t1w or self.lesions)

    @property
    def has_regions(self) -> bool:
        return self.needs_brain or bool(self.labels or self.lesions)

    def coming_files(self, name: Callable[[str], str]) -> list[str]:
        """Those that users' own files are likely to be called, so that a clash is refused before the work."""
        return [name(file) for file in [BRAIN, TISSUES] * self.needs_brain + [LESIONS] * bool(self.lesions)]

    def check_tissue(self, tissue: Tissue) -> None:
        if self.needs_brain and not tissue.is_brain:
            raise InputError(
                f"--brain and --atlas are for the brain, and the tissue is {tissue.name!r}. Leave one out."
            )

    def check(self) -> None:
        for path in self.paths:
            check_file(path)
        for path in filter(None, self.label_names[len(self.labels) :]):
            raise InputError(f"{path} names regions, but there is no label image for it. Add --labels FILE.")
        if self.voxelwise and not self.paths:
            raise InputError("--voxelwise would do nothing: it needs a mask, labels or lesions. Drop it.")
        if self.atlas_names and not self.atlas:
            raise InputError(f"{self.atlas_names} names regions, but there is no atlas. Add --atlas FILE.")
