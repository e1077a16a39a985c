"""The brain in a head's echoes: a thick, even core of tissue, grown out through whatever decays like brain or fluid."""

import numpy as np
from scipy import ndimage

from t2spectra.anatomy.contrasts import Contrasts
from t2spectra.anatomy.slices import slice_edges, thinnest_axis, without_holes
from t2spectra.anatomy.volume import blur, distance_mm, local_mean, some
from t2spectra.core.errors import InputError

BRAIN_T2_MS = (42, 180)  # apparent; from an adult's at 7 T to an infant's
NECK_MM = 4  # half the width of the thickest bridge from the brain to the scalp
SECTION_CM2 = (30, 300)  # from a slice near the top of a brain to half as much again as the widest


def brain_mask(contrasts: Contrasts) -> np.ndarray:
    """The brain with the fluid in and around it. Refuses what is not a human head."""
    if contrasts.times_ms[0] > 50 or contrasts.times_ms[-1] < 60 or len(contrasts.times_ms) < 3:
        raise InputError(
            "The echo train cannot tell brain from scalp: that takes six echoes or more, from about 30 to 80 ms. "
            "Leave out --brain, and give --mask and --labels instead."
        )
    voxel_mm, early, t2_ms = contrasts.voxel_mm, contrasts.images[0], contrasts.apparent_t2_ms()
    head = contrasts.body
    _require(head.any(), "it is empty")
    depth = distance_mm(~head | slice_edges(head.shape, voxel_mm), voxel_mm)
    deep = (depth >= 0.4 * depth.max()) & head & (t2_ms < 250) & (early > 0.25 * np.median(early[head]))
    _require(deep.sum() > 0.02 * head.sum(), "it holds hardly any tissue")
    # White matter's, whether grey or white is the more common, and however much neck is in view.
    typical_ms = float(np.percentile(t2_ms[deep & (t2_ms > 0.62 * _mode(t2_ms[deep]))], 25))
    _require(BRAIN_T2_MS[0] < typical_ms < BRAIN_T2_MS[1], f"its main tissue has a T2 of about {typical_ms:.0f} ms")

    alike = head & (t2_ms > 0.8 * typical_ms) & (t2_ms < 1.5 * typical_ms)
    level = local_mean(early, alike & (early > 0.4 * np.median(early[deep & alike])), 15, voxel_mm)
    sure = alike & (early > 0.7 * level) & (early < 1.3 * level)
    sure = _largest(blur(sure, 3, voxel_mm) > 0.7) & sure
    _require(sure.sum() >= 50, "it holds no even tissue")
    level = local_mean(early, sure, 15, voxel_mm)

    inside = head & (t2_ms > 0.76 * typical_ms) & _like_brain(contrasts.images / level, sure, t2_ms)
    solid = without_holes(inside, voxel_mm, widest_mm=6)
    core = distance_mm(~solid, voxel_mm) > max(NECK_MM, 1.1 * voxel_mm.min())
    core = _largest(core, weight=sure)
    _require(core.any(), "it holds no thick body of tissue")
    near = distance_mm(core, voxel_mm) <= NECK_MM + 1.5 * max(2, np.median(voxel_mm))
    brain = ndimage.binary_propagation(core, mask=near & solid)
    brain = without_holes(brain | (head & (blur(brain, 2, voxel_mm) > 0.55)), voxel_mm)
    brain &= blur(brain, 4, voxel_mm) > 0.36  # spurs into the scalp
    _check(brain, early / level, t2_ms / typical_ms, voxel_mm)
    return brain


def _like_brain(images: np.ndarray, sure: np.ndarray, t2_ms: np.ndarray) -> np.ndarray:
    """Where tissue and fluid explain the decay, and fill at least half of the voxel. Fat decays like neither."""
    tissue = np.median(images[:, sure], axis=1)
    near = ndimage.binary_dilation(sure, iterations=2)
    wettest = images[:, near & (t2_ms > 500) & (images[0] > 0.35)]
    fluid = np.median(wettest / wettest[0], axis=1) if wettest.shape[1] > 20 else np.linspace(1, 0.9, len(tissue))
    amounts = np.tensordot(np.linalg.pinv(np.c_[tissue, fluid]), images, 1).astype(np.float32)
    wet = near & (amounts[1] > 0.1) & (t2_ms > 150)
    pure_fluid = np.clip(np.percentile(amounts[1][wet], 90), 0.5, 1.5) if wet.sum() > 20 else 1
    filled = amounts[0] + amounts[1] / pure_fluid
    middle = len(images) // 2
    bulge = images[middle] - amounts[0] * tissue[middle] - amounts[1] * fluid[middle]
    return np.asarray((filled > 0.5) & (filled < 1.6) & (bulge < 1.2 * np.percentile(bulge[sure], 99.5)))


def _check(brain: np.ndarray, brightness: np.ndarray, t2: np.ndarray, voxel_mm: np.ndarray) -> None:
    """`brightness` and `t2` are relative to the tissue's."""
    across = thinnest_axis(brain.shape, voxel_mm)
    areas = brain.sum(tuple({0, 1, 2} - {across}))
    section_cm2 = areas.max() * voxel_mm.prod() / voxel_mm[across] / 100
    _require(SECTION_CM2[0] < section_cm2 < SECTION_CM2[1], f"its main tissue is {section_cm2:.0f} cm2 in section")
    rim = slice_edges(brain.shape, voxel_mm).take(areas.argmax(), across)
    _require(brain.take(areas.argmax(), across)[rim].mean() < 0.2, "its main tissue runs off the edge of the image")
    around = ndimage.binary_dilation(brain) & ~brain
    _require(np.mean(brightness[around] > 0.7) < 0.5, "no dark skull encloses its main tissue")
    _require(np.mean((t2[brain] > 2) & (brightness[brain] > 0.35)) > 0.005, "its main tissue holds no fluid")


def _require(condition: bool | np.bool_, otherwise: str) -> None:
    if not condition:
        raise InputError(
            f"No brain was found in the scan: {otherwise}. --brain is for a living human head; "
            "for anything else leave it out, and give --mask if you wish."
        )


def _largest(mask: np.ndarray, weight: np.ndarray | bool = True) -> np.ndarray:
    """The largest piece, and any that come near it: a slice can cut the brain into several."""
    pieces, _ = ndimage.label(mask)
    sizes = np.bincount(pieces[mask & weight], minlength=pieces.max() + 1)
    return np.asarray(mask & (sizes > 0.1 * sizes.max())[pieces])


def _mode(values: np.ndarray) -> float:
    """The middle of the narrowest range of ratios that holds a third of the values."""
    logs = np.sort(np.log(values[some(len(values), 20_000)]))
    third = len(logs) // 3
    return float(np.exp(logs[np.argmin(logs[third:] - logs[: len(logs) - third]) + third // 2]))
