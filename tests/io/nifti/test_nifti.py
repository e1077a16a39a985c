import gzip
import tracemalloc
import zlib

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scan_files import OBLIQUE, echoes, made_up_result

from t2spectra import load
from t2spectra.io.nifti import writer as nifti
from t2spectra.io.nifti.compression import write_gzip

PLACING = ["qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "srow_x", "srow_y", "srow_z"]


@given(st.lists(st.binary(max_size=300), max_size=20), st.integers(1, 4))
def test_blocks_join_into_a_single_gzip_member(tmp_path_factory, blocks, threads):
    path = tmp_path_factory.mktemp("gzip") / "file.gz"
    write_gzip(path, [lambda block=block: block for block in blocks], threads)
    reader = zlib.decompressobj(wbits=31)
    assert reader.decompress(path.read_bytes()) == b"".join(blocks)
    assert reader.eof
    assert not reader.unused_data


@given(arrays.arrays(bool, arrays.array_shapes(min_dims=2, max_dims=3, max_side=6)).filter(np.any), st.integers(1, 40))
def test_a_file_equals_the_full_array(tmp_path_factory, mask, block_voxels):
    result, path = made_up_result(mask), tmp_path_factory.mktemp("map") / "map.nii.gz"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nifti, "_BLOCK_VOXELS", block_voxels)
        for name, scale in (("mwf", 100), ("flags", 1), ("distribution", 1)):
            nifti.MapWriter(result).write(path, name, scale)
            written, expected = np.asarray(nib.load(path).dataobj), getattr(result, name) * scale
            assert written.dtype == expected.dtype
            np.testing.assert_array_equal(written, expected if mask.ndim == 3 else expected[:, :, None])


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize(("qform_code", "sform_code"), [(1, 4), (1, 0), (0, 2), (0, 0)])
def test_the_grid_is_copied_exactly_and_free_text_is_not(tmp_path, kind, qform_code, sform_code):
    image = kind(echoes(), None)
    image.set_qform(nib.affines.from_matvec(np.diag([-90.0, 80, 300]), [5, 6, 7]), qform_code)
    image.set_sform(100 * OBLIQUE - np.diag([0, 0, 0, 99]), sform_code)
    image.header.set_xyzt_units("micron", "sec")
    for field in ("descrip", "aux_file", "intent_name"):
        image.header[field] = "Zebedee"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Zebedee"))
    nib.save(image, tmp_path / "scan.nii")
    scan = load(tmp_path / "scan.nii")
    result = made_up_result(np.ones(scan.shape, bool), affine=scan.affine, layout=scan.layout)
    nifti.MapWriter(result).write(tmp_path / "mwf.nii.gz", "mwf")

    source, written = nib.load(tmp_path / "scan.nii"), nib.load(tmp_path / "mwf.nii.gz")
    assert type(written) is kind
    for field in PLACING:
        np.testing.assert_array_equal(written.header[field], source.header[field])
    np.testing.assert_array_equal(written.affine, source.affine)
    np.testing.assert_array_equal(written.header["pixdim"][:4], source.header["pixdim"][:4])
    np.testing.assert_array_equal(written.get_fdata(), result.mwf)
    assert written.header.get_xyzt_units()[0] == "micron"
    np.testing.assert_allclose(scan.affine[:3], source.affine[:3] / 1000)
    assert b"Zebedee" not in gzip.decompress((tmp_path / "mwf.nii.gz").read_bytes())


def test_the_full_distribution_is_never_built(tmp_path):
    mask = np.zeros((100, 100, 30), bool)
    mask[40:60, 40:60, 10:20] = True
    result = made_up_result(mask, bins=60)
    tracemalloc.start()
    nifti.MapWriter(result, threads=2).write(tmp_path / "distribution.nii.gz", "distribution")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mask.size * 60 * 4 / 5
