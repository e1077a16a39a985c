import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from t2spectra.report.rows import MAX_REGIONS, by_region


def widened(rows, places):
    return by_region(rows, {"values": "{}_mean"}, lambda row: row["place"], places)


@given(st.dictionaries(st.tuples(st.sampled_from("abc"), st.integers(0, 3)), st.floats(0, 1), min_size=1))
def test_every_value_lands_at_its_region_and_place_whatever_its_label(cells):
    rows = [
        {"name": name, "place": place, "label": place, "mwf_mean": str(mean)} for (name, place), mean in cells.items()
    ]
    table = widened(rows, 4)
    assert {(name, place): table.at(name, "mwf_mean", [place])[0] for name, place in cells} == cells
    assert np.isfinite(table.columns["mwf_mean"]).sum() == len(cells)


def test_labels_that_share_a_name_stay_apart():
    rows = [{"name": name, "label": label, "place": 0} for label, name in enumerate(["CST", "CST", "n/a"])]
    assert widened(rows, 1).names == ["CST (0)", "CST (1)", "label 2"]


def test_regions_past_the_limit_are_counted():
    table = widened([{"label": label, "place": place} for place in (0, 1) for label in range(MAX_REGIONS + 7)], 2)
    assert (len(table.names), table.left_out) == (MAX_REGIONS, 7)
