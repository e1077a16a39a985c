import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

from t2spectra.core.layer import Layer
from t2spectra.fitting import change
from t2spectra.fitting.change import Visit, changes

AFFINE = np.diag([3.0, 3, 3, 1])
SHAPE = (24, 24, 12)


def visit(mwf, labels, names=None, source="labels", affine=AFFINE):
    layers = {} if labels is None else {source: Layer(source, np.broadcast_to(labels, SHAPE).copy(), names or {})}
    return Visit(affine, {"mwf": np.broadcast_to(mwf, SHAPE).astype(np.float32)}, layers)


def stripes(*labels):
    return np.repeat(labels, SHAPE[0] // len(labels))[:, None, None]


def by_label(first, later, matrix=None):
    return {row["label"]: row for row in changes(first, later, np.eye(4) if matrix is None else matrix)}


def test_only_the_tissue_that_both_visits_hold_is_compared():
    ramp = np.linspace(0.05, 0.2, 24)[:, None, None]
    moved = np.where(np.arange(24)[:, None, None] < 3, np.nan, np.roll(ramp, 3, 0)) - 0.01
    rows = by_label(visit(ramp, stripes(1, 1, 0)), visit(moved, stripes(0, 1, 1)), from_matvec(np.eye(3), [9, 0, 0]))
    assert rows[1]["mwf_change"] == pytest.approx(-0.01, abs=1e-6)
    assert (rows[1]["voxels"], rows[1]["mwf_baseline"]) == (11 * 24 * 12, pytest.approx(ramp[5:16].mean()))


def test_the_order_of_axes_does_not_matter():
    mwf = np.random.default_rng(0).uniform(0, 0.3, SHAPE)
    flipped = AFFINE @ from_matvec(np.diag([-1, 1, 1]), [23, 0, 0])
    rows = by_label(visit(mwf, stripes(1, 2)), visit(mwf[::-1], stripes(2, 1), affine=flipped))
    assert [row["mwf_change"] for row in rows.values()] == [0, 0]


def test_labels_that_follow_their_own_noise_make_no_change():
    first, later = np.random.default_rng(1).normal(0.1, 0.02, (2, *SHAPE))
    assert abs(by_label(visit(first, 1 * (first > 0.1)), visit(later, 1 * (later > 0.1)))[1]["mwf_change"]) < 0.002


def test_regions_are_matched_by_name_and_one_visits_may_stand_for_both():
    first = visit(0.1, stripes(1, 2, 3, 0), {1: "genu", 2: "splenium", 3: "old"})
    later = visit(stripes(0.11, 0.12, 0.13, 0.14), stripes(2, 1, 0, 4), {2: "genu", 1: "splenium", 4: "new"})
    found = {row["name"]: round(row["mwf_change"], 4) for row in by_label(first, later).values()}
    assert found == {"genu": 0.01, "splenium": 0.02, "old": 0.03, "new": 0.04}
    assert list(by_label(first, visit(0.2, None))) == [1, 2, 3]


def test_single_lesions_are_matched_by_place():
    first, later = visit(0.04, stripes(1, 0, 2), source="lesions"), visit(0.05, stripes(2, 3, 1), source="lesions")
    assert [(label, row["voxels"]) for label, row in by_label(first, later).items()] == [(1, 2304), (2, 2304)]


def test_the_interval_holds_where_neighbours_share_their_noise(monkeypatch):
    monkeypatch.setattr(change, "VISIT_ERROR", 0)
    monkeypatch.setattr(change, "SHRINKAGE", 0)
    monkeypatch.setattr(change, "SPREAD", 1)
    rng = np.random.default_rng(2)
    x, y, _ = np.indices(SHAPE)
    labels = 1 + np.digitize(x, [1, 3, 7, 14]) * 5 + np.digitize(y, [1, 3, 7, 14])
    held = []
    for _ in range(16):
        first, later = (0.1 + ndimage.gaussian_filter(rng.normal(0, 0.05, SHAPE), 0.6) for _ in range(2))
        rows = by_label(visit(first, labels), visit(later, labels)).values()
        held += [row["mwf_change_low"] <= 0 <= row["mwf_change_high"] for row in rows]
    assert 0.85 < np.mean(held) < 0.97
