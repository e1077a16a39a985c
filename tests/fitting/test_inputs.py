import nibabel as nib
import numpy as np
import pytest
from scan_files import OBLIQUE, TIMES_MS, echoes

from t2spectra import InputError, Scan, fit, load_map

DECAYS = echoes((3,))


@pytest.mark.parametrize("kept", [range(1, 9), np.arange(1, 9), list(np.arange(1, 9)), set(range(1, 9)), "[1-4, 5-8]"])
def test_echoes_are_chosen_by_any_collection_of_their_numbers(kept):
    np.testing.assert_array_equal(fit(DECAYS, TIMES_MS, echoes=kept).decays, DECAYS[:, :8])


@pytest.mark.parametrize(
    ("arguments", "way_out"),
    [
        ({"echoes": range(8)}, "Count them from 1"),
        ({"echoes": TIMES_MS < 90}, "Count them from 1"),
        ({"signal": [[9, 8, 7, 6], [9, 8, 7]]}, "signal has rows of different lengths"),
        ({"echo_times_ms": [TIMES_MS, TIMES_MS[1:]]}, "echo_times_ms has rows of different lengths"),
        ({"signal": nib.Nifti1Image(echoes(), OBLIQUE)}, "get_fdata"),
        ({"myelin_cutoff": 25}, "no option 'myelin_cutoff'. Did you mean 'myelin_cutoff_ms'"),
        ({"regularisation": "gcv"}, "'regularization'"),
        ({"echo_times": TIMES_MS}, "'echo_times_ms'"),
        ({"echo_spacing_ms": 10}, "every echo's time"),
        ({"labels": [1, 1, 2]}, r"t2spectra\.save"),
        ({"zzz": 1}, "options are: tissue, method, model"),
    ],
)
def test_a_slip_in_the_call_is_refused_with_the_way_out(arguments, way_out):
    with pytest.raises(InputError, match=way_out):
        fit(**{"signal": DECAYS, "echo_times_ms": TIMES_MS} | arguments)


def test_a_scan_is_made_from_lists_too():
    scan = Scan(echoes().tolist(), TIMES_MS, np.diag([1, 2, 3, 1]).tolist())
    assert (scan.shape, scan.voxel_size_mm.tolist()) == ((6, 5, 4), [1, 2, 3])
    with pytest.raises(InputError, match="4 x 4"):
        Scan(echoes(), TIMES_MS, (1, 1, 3))
    with pytest.raises(InputError, match="mask, labels, b1"):
        load_map("labels.nii", scan, "label")
