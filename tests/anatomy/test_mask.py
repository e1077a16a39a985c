from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from heads import PROTOCOL, dice, head
from hypothesis import given, settings
from hypothesis import strategies as st

from t2spectra import InputError, load
from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.mask import brain_mask
from t2spectra.anatomy.tissues import tissue_shares


def tissues_of(contrasts):
    brain = brain_mask(contrasts)
    return (1 + tissue_shares(contrasts, brain).argmax(0)) * brain


@pytest.mark.parametrize("slices", [slice(None), slice(25, 32), slice(28, 29)], ids=["head", "slab", "slice"])
@pytest.mark.parametrize("stripped", [False, True])
def test_the_brain_and_its_tissues_are_found(slices, stripped):
    contrasts, truth = head().contrasts, head().truth.tissues[..., slices]
    found = tissues_of(replace(contrasts, images=contrasts.images[..., slices] * (truth > 0 if stripped else 1)))
    assert dice(found > 0, truth > 0) > 0.97
    assert dice(found == 2, truth == 2) > 0.88
    assert dice(found == 3, truth == 3) > 0.88


@settings(max_examples=5)
@given(st.permutations([0, 1, 2]), st.sampled_from([1e-6, 1, 1e6]))
def test_axis_order_and_scale_do_not_matter(order, scale):
    images = head().contrasts.images.transpose(0, *np.add(order, 1))[:, ::-1] * np.float32(scale)
    found = tissues_of(replace(head().contrasts, images=images))[::-1].transpose(np.argsort(order))
    assert dice(found == 3, head().truth.tissues == 3) > 0.9


def test_a_head_with_no_geometry_is_given_a_likely_size():
    contrasts = replace(head().contrasts, affine=np.eye(4)).with_guessed_size()
    assert contrasts.voxel_mm == pytest.approx(4, rel=0.2)
    assert dice(brain_mask(contrasts), head().truth.brain) > 0.97


def test_broken_voxels_do_not_spread():
    echoes = head().echoes.copy()
    echoes[25, 30, 25, 3], echoes[20, 30, 28] = np.nan, np.inf
    found = tissues_of(Contrasts.of_echoes(echoes, PROTOCOL.echo_times_ms, head().affine))
    assert dice(found == 3, head().truth.tissues == 3) > 0.9


@pytest.mark.parametrize("kind", ["empty", "even", "noise", "ball", "mouse"])
def test_what_is_no_human_head_is_refused(kind, rng):
    decay, shape = np.exp(-PROTOCOL.echo_times_ms / 80), (40, 40, 10, 32)
    ball = np.hypot(*np.indices(shape[:3])[:2] - 20)[..., None] < 15
    echoes = {
        "empty": np.zeros(shape),
        "even": np.ones(shape) * decay,
        "noise": rng.rayleigh(size=shape),
        "ball": ball * decay + rng.rayleigh(0.003, shape),
        "mouse": head().echoes,
    }[kind]
    affine = np.diag([0.3 if kind == "mouse" else 4] * 3 + [1])
    with pytest.raises(InputError, match="No brain was found"):
        brain_mask(Contrasts.of_echoes(echoes, PROTOCOL.echo_times_ms, affine))


def test_a_short_train_is_refused():
    with pytest.raises(InputError, match="echo train"):
        brain_mask(Contrasts.of_echoes(head().echoes[..., :4], PROTOCOL.echo_times_ms[:4], head().affine))


@pytest.mark.parametrize("name", ["calf/echoes.nii.gz", "kidney", "nist/siemens", "nist/philips", "nist/ge"])
def test_real_scans_of_other_things_are_refused(data, name):
    scan = load(data / name)
    with pytest.raises(InputError, match="--brain"):
        brain_mask(Contrasts.of_echoes(scan.signal, scan.echo_times_ms, scan.affine))


def test_the_mask_of_a_real_slice_is_near_the_one_that_came_with_it(data):
    scan = load(data / "brain/echoes.nii.gz", echo_spacing_ms=7)
    found = brain_mask(Contrasts.of_echoes(scan.signal, scan.echo_times_ms, scan.affine).with_guessed_size())
    assert dice(found.squeeze(), nib.load(data / "brain/mask.nii.gz").get_fdata().squeeze() > 0) > 0.96
