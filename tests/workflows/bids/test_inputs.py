import nibabel as nib
import numpy as np
import pytest
from bids_studies import AFFINE, folder_of, write_study

from t2spectra.core.errors import InputError
from t2spectra.io.bids.dataset import Dataset
from t2spectra.workflows.bids.inputs import Inputs
from t2spectra.workflows.bids.request import make_request

GRIDS = {
    "scan": AFFINE,
    "cropped": AFFINE @ nib.affines.from_matvec(np.eye(3), [2, 1, 0]),
    "t1w": nib.affines.from_matvec(np.eye(3), [-80, -100, 0]),
    "other": nib.affines.from_matvec(np.eye(3), [-70, -100, 0]),
}


@pytest.fixture
def find(tmp_path):
    """Takes the grid of each raw and derived file, and gives the inputs of a scan with acq-grase."""
    raw = write_study(tmp_path / "raw", ["sub-1_acq-grase"])

    def find(own, derived, **options):
        for root, grids in ((raw, own), (tmp_path / "maps", derived)):
            (folder := folder_of(root, "sub-1")).mkdir(parents=True, exist_ok=True)
            for ending, grid in grids.items():
                nib.save(nib.Nifti1Image(np.ones((4, 4, 4), np.uint8), GRIDS[grid]), folder / f"sub-1_{ending}.nii")
        request = make_request(tmp_path / "out", derivatives=[tmp_path / "maps"], method="nnls", **options)
        return Inputs.find(next(Dataset(raw).scans("sub-1")), request)

    return find


def endings(inputs):
    return {role: found.file.path.stem.removeprefix("sub-1_") for role, found in inputs.companions.items()}


TWO = {"run-1_T1w": "t1w", "run-2_T1w": "other"}


@pytest.mark.parametrize(
    ("own", "derived", "options", "t1w"),
    [
        ({"T1w": "t1w"}, {"mask": "scan"}, {}, None),
        ({"T1w": "t1w"}, {"mask": "cropped"}, {}, None),
        ({"T1w": "t1w"}, {"mask": "cropped"}, {"brain": True}, None),
        ({"T1w": "t1w"}, {"mask": "scan"}, {"brain": True}, "T1w"),
        ({"T1w": "t1w"}, {"dseg": "other"}, {}, "T1w"),
        ({"T1w": "t1w"}, {"dseg": "t1w"}, {"filters": {"t1w": "none"}}, None),
        ({"acq-mprage_T1w": "t1w"}, {"acq-mprage_dseg": "t1w"}, {}, "acq-mprage_T1w"),
        ({"T1w": "t1w"}, {"space-T1w_mask": "t1w", "desc-preproc_T1w": "t1w"}, {}, "desc-preproc_T1w"),
        (TWO, {"run-2_space-T1w_label-lesion_mask": "t1w"}, {}, "run-2_T1w"),
        (TWO, {"space-T1w_dseg": "other"}, {}, "run-2_T1w"),
        (TWO, {"space-T1w_dseg": "other"}, {"filters": {"t1w": "run-1"}}, "run-1_T1w"),
    ],
)
def test_the_t1w_is_the_one_that_the_others_were_drawn_on(find, own, derived, options, t1w):
    found = endings(find(own, derived, **options))
    assert found.pop("t1w", None) == t1w
    assert list(found.values()) == [next(iter(derived))]


def test_an_unknown_t1w_is_not_guessed(find):
    with pytest.raises(InputError, match=r"run-1_T1w.*run-2_T1w.*--t1w-filter"):
        find(dict.fromkeys(TWO, "t1w"), {"space-T1w_dseg": "t1w"})


def test_without_a_t1w_its_space_is_passed_over_and_named(find):
    inputs = find({}, {"space-T1w_label-lesion_mask": "t1w"})
    assert endings(inputs) == {} and "label-lesion_mask.nii was not used" in " ".join(inputs.notes)
