import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2spectra.fitting.verdict import quality_figures
from t2spectra.report.group import FIGURES, outliers, write_group_report

keys = pytest.importorskip("selenium.webdriver").Keys
Select = pytest.importorskip("selenium.webdriver.support.select").Select


@pytest.fixture
def rows(result, rng):
    figures = quality_figures(result)
    return [
        {"scan": f"sub-{number:02}", "echoes": 32}
        | {name: value * rng.normal(1, 0.01) for name, value in figures.items()}
        for number in range(12)
    ]


def findings(page):
    return {name.text: why.text for name, why in zip(page.all(".findings dt"), page.all(".findings dd"), strict=True)}


def test_odd_scans_stand_out_with_their_reasons(page, rows):
    rows[3] |= {"median_snr": 90, "report": "sub 03/report.html"}
    rows[5]["echoes"] = 20
    rows[6] = {"scan": "<img src=x>", "error": "<b>damaged</b>"}
    regions = [{"scan": row["scan"], "label": 4, "name": "<i>CC</i>", "mwf_mean": 0.15} for row in rows]
    regions[8]["mwf_mean"], regions[9]["mwf_mean"] = 0.05, "n/a"
    write_group_report(rows, page.path, regions)
    page.open()

    found = findings(page)
    assert list(found) == ["<img src=x>", "Protocols", "sub-03", "sub-05", "sub-08"]
    assert found["<img src=x>"] == "<b>damaged</b>"
    assert "SNR is 90.0" in found["sub-03"] and "20 echoes" in found["sub-05"] and "<i>CC</i>" in found["sub-08"]
    assert page("#scans tbody th").text == "sub-03" and len(page.all("#scans mark")) == 1
    assert "sub-03" in page("#figures svg").text
    link = page("#scans a")
    assert link.get_attribute("href") == (page.path.parent / "sub 03/report.html").as_uri()
    link.send_keys(keys.TAB)
    assert page("#followed").text == "sub-05"


@pytest.mark.parametrize(("count", "headline"), [(12, "No scan stands out"), (2, "too few"), (0, "too few")])
def test_a_study_of_like_scans_read_from_a_table(page, rows, count, headline):
    write_group_report([{name: str(value) for name, value in row.items()} for row in rows[:count]], page.path)
    page.open()
    assert headline in page(".headline").text
    assert len(page.all("#scans tbody tr")) == count


@given(st.lists(st.floats(0.1, 0.125), min_size=2, max_size=50), st.floats(0.3, 1))
def test_one_far_value_is_found_and_near_ones_are_not(usual, far):
    assert outliers(np.array([far, np.nan, *usual]), FIGURES["median_mwf"])[1].tolist() == [0]


def test_poor_scans_stand_out_even_when_all_are_alike(page, rows):
    write_group_report([row | {"verdict": "poor"} for row in rows], page.path)
    page.open()
    assert page(".headline").text == "12 scans stand out."


def choose(page, selector, text):
    Select(page(selector)).select_by_visible_text(text)


def dots(page, selector):
    """The place of each dot in a chart's units, for each of its paths."""
    paths = [path.get_attribute("d") for path in page.all(f"{selector} .dots")]
    return [np.array(re.findall(r"M([\d.]+),([\d.]+)", path), float) for path in paths]


def point_at(page, selector, dot):
    """Gives the tip's lines, having checked that it lies beside the dot."""
    mouse, chart = page.mouse(selector), page(selector).rect
    offset = dot * chart["width"] / 560 - [chart["width"] / 2, chart["height"] / 2]
    mouse.move_by_offset(*np.rint(offset).astype(int).tolist()).perform()
    assert page("#tip").is_displayed()
    tip, (x, y) = page("#tip").rect, dot * chart["width"] / 560 + [chart["x"], chart["y"]]
    assert min(abs(tip["x"] - x), abs(tip["x"] + tip["width"] - x)) < 20 and tip["y"] < y < tip["y"] + tip["height"]
    return page.texts("#tip > *")


def test_a_dot_far_down_the_page_says_who_and_how_much(page, rows):
    means = 0.1 + 0.002 * np.arange(12)[:, None] + 0.001 * np.arange(37)
    regions = [
        {"scan": row["scan"], "label": label, "name": f"tract {label}", "voxels": 500 + label, "mwf_mean": mean}
        | {"mwf_region_low": mean - 0.01, "mwf_region_high": mean + 0.01}
        for row, own in zip(rows, means, strict=True)
        for label, mean in enumerate(own)
    ]
    write_group_report(rows, page.path, regions)
    page.open()
    last = "#regions figure:last-child svg"
    lines = point_at(page, last, dots(page, last)[0][7])
    assert lines == ["sub-07", "MWF in tract 36: 0.150", "90% interval 0.140 to 0.160", "536 voxels"]
    assert page.texts("#region-means .followed th") == ["sub-07"]
    assert np.array(page.texts("#region-means td"), float) == pytest.approx(means.ravel(), abs=1e-9)
    saved = page.table("#save-regions", "mwf_by_region.tsv")
    assert [float(row["tract 5"]) for row in saved] == pytest.approx(means[:, 5])


def test_doubtful_scans_are_no_clean_study(page, rows):
    write_group_report([row | {"verdict": "doubtful"} for row in rows[:4]], page.path)
    page.open()
    assert page(".headline.doubtful").text == "Use 4 scans with care."
    assert findings(page)["Use with care"].startswith("sub-00, sub-01, sub-02, sub-03. ")
    assert page.texts("#scans .grade") == ["doubtful"] * 4


@pytest.mark.parametrize(
    ("row", "settings", "finding"),
    [
        ({"echoes": 48}, {}, "48 echoes (2 scans), 32 echoes (2 scans)"),
        ({}, {"degibbs": True}, "degibbs on (2 scans), degibbs off (2 scans)"),
    ],
)
def test_two_halves_unlike_in_protocol_or_settings(page, rows, row, settings, finding):
    rows = [rows[0] | row, rows[1] | row, *rows[2:4]]
    recorded = {f"sub-0{n}": {"degibbs": False, "t1_ms": 1000.0} | (settings if n < 2 else {}) for n in range(4)}
    write_group_report(rows, page.path, settings=recorded)
    page.open()
    assert page(".headline.doubtful").text == "The scans were not all acquired and fitted alike."
    assert findings(page)["Protocols"].splitlines()[:-1] == [finding]
    assert page.texts("#scans td:nth-of-type(2)") == ["1", "1", "2", "2"]
    assert "protocol" in page.texts("#grouping option")


def test_a_tiny_region_singles_nobody_out_and_shows_its_size(page, rows):
    regions = [{"scan": row["scan"], "name": "CC", "voxels": 400, "mwf_mean": 0.15} for row in rows]
    regions[2] |= {"voxels": 3, "mwf_mean": 0.4}
    regions[4] |= {"voxels": 250, "mwf_mean": 0.02}
    write_group_report(rows, page.path, regions)
    page.open()
    assert findings(page) == {"sub-04": "MWF in CC is 0.020 over 250 voxels, against a median of 0.150."}
    assert page.texts("#region-means td")[2:5] == ["(0.400, 3 voxels)", "0.150", "◆ 0.020"]
    assert page("#regions figcaption .hint").text == "3 to 400 voxels" and page.all("#regions .hollow")
    assert point_at(page, "#regions svg", dots(page, "#regions")[0][2])[-1] == "3 voxels"


def two_visits(rows, measure="mwf"):
    """Three controls and three patients, whose tract falls by a tenth. Gives scans, regions and changes."""
    scans, regions, changes = [], [], []
    for n in range(6):
        person = {"participant_id": f"sub-{n}", "group": "control" if n < 3 else "<b>MS</b>", "age": 20 + n}
        first, change = 0.1 + 0.01 * n, 0.001 * n if n < 3 else -0.01 - 0.001 * n
        for session, mean in [("ses-1", first), ("ses-2", first + change)]:
            scan = {"scan": f"sub-{n}_{session}", "participant_id": f"sub-{n}", "session_id": session}
            scans.append(rows[n] | scan)
            regions.append(person | scan | {"name": "CST", "label": n, "voxels": 90, f"{measure}_mean": mean})
        ends = {f"{measure}_change{end}": change + off for end, off in [("", 0), ("_low", -0.002), ("_high", 0.002)]}
        changes.append(person | {"session_id": "ses-2", "baseline_session_id": "ses-1", "name": "CST"} | ends)
    return scans, regions, changes


def test_regions_by_the_group_that_the_reader_picks(page, rows):
    scans, regions, _ = two_visits(rows)
    write_group_report(scans, page.path, regions, participant_columns=["group", "age"])
    page.open()
    assert page.texts("#grouping option") == ["nothing", "group", "age", "session_id"]
    controls = [0.1, 0.1105, 0.121]  # each one's mean over both visits
    texts = page.texts("#regions text")
    assert texts[texts.index("control (n = 3)") + 1] == f"{np.mean(controls):.3f} ± {np.std(controls, ddof=1):.3f}"
    assert "<b>MS</b> (n = 3)" in texts and [len(lane) for lane in dots(page, "#regions")] == [6, 6]

    choose(page, "#grouping", "age")
    assert page.texts("#region-means td.text") == ["up to 22.5"] * 6 + ["over 22.5"] * 6
    name = "MWF-in-CST-by-age-with-each-group-s-mean-SD.svg"
    assert "MWF in CST, by age" in "".join(
        ElementTree.parse(page.download("#regions button", name)).getroot().itertext()
    )


def test_change_is_drawn_for_each_participant(page, rows):
    scans, regions, changes = two_visits(rows)
    changes.append(changes[0] | {"name": "lesions", "mwf_baseline": 0.04, "mwf_change": 0.003})
    write_group_report(scans, page.path, regions, changes=changes, participant_columns=["group"])
    page.open()
    assert page.texts("#change-table td") == [
        "-0.0140 ± 0.0010 (3)",
        "+0.0010 ± 0.0010 (3)",
        "\N{EN DASH}",
        "+0.0030 (1)",
    ]
    lines = [re.findall(r",([\d.]+)", line.get_attribute("points")) for line in page.all("#paired .course")]
    expected = np.array([row["mwf_mean"] for row in regions]).reshape(6, 2)[[3, 4, 5, 0, 1, 2]]
    assert np.corrcoef(np.array(lines, float).ravel(), expected.ravel())[0, 1] < -0.9999
    assert len(page.all("#each-change .interval")) == 6
    assert point_at(page, "#each-change svg", dots(page, "#each-change")[0][0]) == [
        "sub-5_ses-2", "Change: -0.0150", "90% interval -0.0170 to -0.0130", "From 0.150 to 0.135", "group: <b>MS</b>"
    ]  # fmt: skip

    page("#change-table :checked").send_keys(keys.ARROW_DOWN)
    assert "From 0.040 to 0.043" in point_at(page, "#paired svg", dots(page, "#paired")[0][0])


def test_the_measures_are_those_that_the_tables_hold(page, rows):
    scans, regions, changes = two_visits(rows, "sap_fraction")
    write_group_report(scans, page.path, [row | {"ie_t2_ms_mean": "70.5"} for row in regions], changes=changes)
    page.open()
    assert page.texts("#measure option") == ["Sap fraction", "Intra/extracellular T2 (ms)"]
    choose(page, "#measure", "Intra/extracellular T2 (ms)")
    assert set(page.texts("#region-means td")) == {"70.5"} and not page("#change").is_displayed()
    choose(page, "#measure", "Sap fraction")
    assert page("#change-title").text == "Change of Sap fraction" and len(page.all("#paired .course")) == 6
