"""From files to regions, through the commands."""

import csv
import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from heads import dice, head
from nibabel.affines import from_matvec

import t2spectra
from t2spectra.anatomy.mni import template
from t2spectra.cli import main
from t2spectra.simulation.head import LESION_MWF, TRACTS, tract_atlas
from t2spectra.workflows.bids.request import make_request

SLAB = np.s_[:, :, 26:30]
SLAB_AFFINE = from_matvec(np.eye(3), [0, 0, 26])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, h = tmp_path_factory.mktemp("head"), head()
    atlas, atlas_affine, names = tract_atlas()
    for name, (data, affine) in {
        "echoes": (h.echoes, h.affine),
        "slab": (h.echoes[SLAB], h.affine @ SLAB_AFFINE),
        "own": (h.truth.tissues[SLAB].astype(np.uint8), h.affine @ SLAB_AFFINE),
        "misplaced": (h.truth.tissues[SLAB].astype(np.uint8), np.diag([4.0, 4, 4, 1])),
        "bare": (h.echoes[SLAB], np.eye(4)),
        "t1w": (h.t1w.data, h.t1w.affine),
        "lesions": (h.t1w_lesions.data, h.t1w.affine),
        "healthy": (np.zeros_like(h.t1w.data), h.t1w.affine),
        "aseg": (h.t1w_tissues.data.astype(np.uint8), h.t1w.affine),
        "atlas": (atlas, atlas_affine),
    }.items():
        image = nib.Nifti1Image(data, affine)
        image.set_sform(affine, "mni" if name == "atlas" else "aligned")
        nib.save(image, folder / f"{name}.nii")
    (folder / "atlas.tsv").write_text("index\tname\n" + "".join(f"{n}\t{name}\n" for n, name in names.items()))
    return folder


def run(inputs, out, words):
    words = [str(inputs / word) if word.endswith((".nii", ".tsv")) else word for word in words.split()]
    return main([*words, "-o", str(out), *(["--echo-spacing", "10", "--no-distribution"] * (words[0] == "fit"))])


def rows(folder):
    with (folder / "regions.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def means(folder):
    return {row["name"]: float(row["mwf_mean"]) for row in rows(folder)}


def alignment(folder, record="fit.json"):
    checks = json.loads((folder / record).read_text())["checks"]
    return next((check for check in checks if check["key"] == "alignment"), None)


def image(path):
    return np.asarray(nib.load(path).dataobj)


@pytest.fixture(scope="module")
def whole(inputs):
    words = "fit echoes.nii --t1w t1w.nii --lesions lesions.nii --atlas atlas.nii --atlas-names atlas.tsv"
    assert run(inputs, inputs / "whole", words) == 0
    return inputs / "whole"


def test_a_head_gives_its_tissues_lesions_and_tracts(whole):
    found = means(whole)
    assert found["lesions"] == pytest.approx(LESION_MWF, abs=0.02)
    assert found["white matter"] > found["grey matter"] + 0.06
    assert {"lesion 1", "rim of lesion 1", "lesion rims"} < set(found)
    assert np.corrcoef([(found[name], mwf) for name, mwf, _, _ in TRACTS], rowvar=False)[0, 1] > 0.95
    assert alignment(whole)["grade"] == "good"
    brain = image(whole / "brain_mask.nii.gz") > 0
    assert dice(brain, head().truth.brain) > 0.97
    np.testing.assert_array_equal(np.isfinite(image(whole / "mwf.nii.gz")), brain)
    np.testing.assert_array_equal(image(whole / "tissues.nii.gz") > 0, brain)


def test_itk_moves_images_with_the_saved_transforms(whole, inputs):
    def moved(source, grid, transform, how):
        images = sitk.ReadImage(source), sitk.ReadImage(grid)
        return sitk.GetArrayFromImage(
            sitk.Resample(*images, sitk.ReadTransform(whole / "transforms" / transform), how)
        ).T

    scan, mni = whole / "mwf.nii.gz", whole / "mni/mwf.nii.gz"
    lesions = moved(inputs / "lesions.nii", scan, "t1w_to_scan.txt", sitk.sitkLinear)
    assert dice(lesions > 0.5, head().truth.tissues == 4) > 0.8
    theirs, ours = moved(scan, mni, "scan_to_mni.h5", sitk.sitkLinear), image(mni)
    assert np.nanmedian(np.abs(theirs - ours)) < 1e-4
    tracts, measured = moved(inputs / "atlas.nii", scan, "mni_to_scan.h5", 1), image(whole / "regions/atlas.nii.gz")
    assert np.mean((tracts == measured)[measured > 0]) > 0.97


def test_mni_maps_leave_out_the_surface_of_the_brain(whole):
    known, brain = np.isfinite(image(whole / "mni/mwf.nii.gz")), template()["brain"].data
    assert known[template()["white"].data > 0.9].mean() > 0.98
    assert known[(brain > 0.2) & (brain < 0.8)].mean() < 0.1


def test_regions_of_a_saved_fit_are_those_of_the_fit(whole, inputs, tmp_path):
    assert run(inputs, tmp_path, f"regions {whole} --atlas atlas.nii --atlas-names atlas.tsv --no-report") == 0
    assert means(tmp_path) == pytest.approx(means(whole), abs=1e-6)


def test_labels_on_the_t1w_of_a_saved_fit_follow_its_alignment(whole, inputs, tmp_path):
    assert run(inputs, tmp_path, f"regions {whole} --labels aseg.nii --labels lesions.nii --no-report") == 0
    found = {(row["source"], row["label"]): float(row["mwf_mean"]) for row in rows(tmp_path)}
    for key in ("labels", "4"), ("labels2", "1"):
        assert found[key] == pytest.approx(means(whole)["lesions"], abs=0.007)
    assert alignment(tmp_path, "regions.json")["grade"] == "good"


def test_labels_from_before_the_head_moved_are_poor_until_registered(inputs, tmp_path):
    assert run(inputs, tmp_path / "a", "fit slab.nii --labels aseg.nii --no-report") == 0
    assert t2spectra.open_result(tmp_path / "a").verdict == "poor"
    assert "--t1w" in alignment(tmp_path / "a")["advice"]
    assert run(inputs, tmp_path / "c", f"regions {tmp_path / 'a'} --labels aseg.nii --no-report") == 0
    assert alignment(tmp_path / "c", "regions.json")["grade"] == "poor"
    assert run(inputs, tmp_path / "b", f"regions {tmp_path / 'a'} --labels aseg.nii --t1w t1w.nii --no-report") == 0
    assert alignment(tmp_path / "b", "regions.json")["grade"] == "good"
    assert dice(image(tmp_path / "b/regions/labels.nii.gz") == 3, head().truth.shares[SLAB][..., 3] > 0.85) > 0.85


def test_a_mask_on_the_t1w_follows_it_and_no_lesions_are_no_fault(inputs, tmp_path):
    assert run(inputs, tmp_path, "fit slab.nii --t1w t1w.nii --mask aseg.nii --lesions healthy.nii --no-report") == 0
    assert dice(np.isfinite(image(tmp_path / "mwf.nii.gz")), head().truth.brain[SLAB]) > 0.98


def test_a_misplaced_header_can_be_overruled(inputs):
    scan = t2spectra.load(inputs / "slab.nii", echo_spacing_ms=10)
    path = inputs / "misplaced.nii"
    found = t2spectra.find_anatomy(scan, brain=False, mask=path, labels=path, voxelwise=True)
    np.testing.assert_array_equal(found.mask, head().truth.brain[SLAB])
    np.testing.assert_array_equal(found.layers[0].labels, head().truth.tissues[SLAB])


def test_python_saves_the_brain_of_a_scan_with_no_geometry(inputs, tmp_path):
    scan = t2spectra.load(inputs / "bare.nii", echo_spacing_ms=10)
    found = t2spectra.find_anatomy(scan)
    result = t2spectra.fit(scan, mask=found.mask)
    t2spectra.save(result, tmp_path, anatomy=found, report=False)
    assert t2spectra.summarise_regions(result, found).names == ("grey matter", "white matter")
    assert dice(image(tmp_path / "tissues.nii.gz") == 3, head().truth.tissues[SLAB] == 3) > 0.88
    assert any("MNI" in note for note in t2spectra.open_result(tmp_path).warnings)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit slab.nii --labels atlas.nii", "Give it with --atlas"),
        ("fit slab.nii --atlas atlas.nii", "without --t1w"),
        ("fit bare.nii --t1w t1w.nii", "states no position"),
        ("fit slab.nii --t1w healthy.nii", "T1-weighted image"),
        ("fit slab.nii --t1w echoes.nii", "32 volumes"),
        ("fit slab.nii --atlas-names atlas.tsv", "no atlas"),
        ("fit slab.nii --labels own.nii --label-names atlas.tsv --label-names atlas.tsv", "no label image"),
    ],
)
def test_refusals_leave_nothing(inputs, tmp_path, capsys, words, message):
    assert run(inputs, tmp_path / "out", words) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_brain_is_not_looked_for_in_other_tissue(inputs, tmp_path, capsys):
    assert run(inputs, tmp_path, "fit slab.nii --brain --tissue muscle") == 1
    assert "for the brain" in capsys.readouterr().err


def test_a_name_that_starts_with_a_tilde_is_a_name(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("~$own.npy", head().truth.tissues[SLAB])
    scan = t2spectra.load(inputs / "slab.nii", echo_spacing_ms=10)
    found = t2spectra.find_anatomy(scan, brain=False, mask="~$own.npy", labels="~$own.npy")
    np.testing.assert_array_equal(found.mask, head().truth.brain[SLAB])
    assert make_request(tmp_path, atlas=Path("~$own.npy"), method="nnls").anatomy.atlas.samefile("~$own.npy")


def test_a_bad_mask_is_refused_before_the_brain_is_looked_for(inputs, monkeypatch):
    monkeypatch.setattr("t2spectra.anatomy.find.find_anatomy", None)
    with pytest.raises(t2spectra.InputError, match="32 volumes"):
        t2spectra.find_anatomy(t2spectra.load(inputs / "slab.nii", echo_spacing_ms=10), mask=inputs / "echoes.nii")


@pytest.mark.parametrize("words", ["--tissue any", "--tissue muscle", "--tissue any --mask slice.nii"])
def test_right_labels_on_a_saved_fit_of_a_leg_are_confirmed(tmp_path, rng, words):
    swollen, affine = np.pad(np.ones((14, 14, 3)), [(3, 3), (3, 3), (0, 0)]), np.diag([2.0, 2, 2, 1])
    signal = np.abs(rng.normal(1000 * np.exp(-np.arange(1, 17) / (3 + swollen[..., None])), 3))
    nib.save(nib.Nifti1Image(signal, affine), tmp_path / "leg.nii")
    nib.save(nib.Nifti1Image(np.ones_like(swollen) * [1, 0, 0], affine), tmp_path / "slice.nii")
    nib.save(nib.Nifti1Image(swollen[1:], from_matvec(2 * np.eye(3), [2, 0, 0])), tmp_path / "cropped.nii")
    assert run(tmp_path, tmp_path / "a", f"fit leg.nii {words} --no-report") == 0
    assert run(tmp_path, tmp_path / "b", f"regions {tmp_path / 'a'} --labels cropped.nii --no-report") == 0
    assert alignment(tmp_path / "b", "regions.json")["grade"] == "good"
