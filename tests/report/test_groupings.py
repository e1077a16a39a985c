import pytest

from t2spectra.report.groupings import differences, grouping, protocols


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["MS", "HC", None, "MS"], ["MS", "HC", "n/a", "MS"]),
        (["0", "1", "1", "2"], ["0", "1", "1", "2"]),
        (["61", "9", "30", "44", "25"], ["over 30", "up to 30", "up to 30", "over 30", "up to 30"]),
        (["Ann", "Bob", "Cy"], None),
        (["F", "F", "F"], None),
        ([None, None], None),
        (list("abcdefghi") * 2, None),
    ],
)
def test_which_columns_make_groups(values, expected):
    found = grouping("column", values, [f"sub-{n}" for n in range(len(values))])
    assert (found and [found["groups"][group] for group in found["of_scan"]]) == expected


def test_a_difference_is_told_once_and_an_unknown_fact_is_none():
    rows = [{"scan": "a", "method": "nnls", "vendor": "GE"}, {"scan": "b", "method": "network", "vendor": "n/a"}]
    found = protocols(rows, {row["scan"]: {"method": row["method"], "spatial": None} for row in rows})
    assert differences(found) == [{"nnls": 1, "network": 1}]


def test_a_setting_that_differs_is_told_although_the_fact_of_its_name_does_not():
    found = protocols(
        [{"scan": scan, "echoes": 3} for scan in "ab"], {"a": {"echoes": "1,2,4"}, "b": {"echoes": "1,3,4"}}
    )
    assert differences(found) == [{"echoes 1,2,4": 1, "echoes 1,3,4": 1}]
