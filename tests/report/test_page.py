import json
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

import t2spectra
from t2spectra.core.errors import InputError
from t2spectra.core.outputs import Flag
from t2spectra.fitting.quality import predicted_decays
from t2spectra.io.results.tables import TableLayout
from t2spectra.report import page as report
from t2spectra.report.page import write_report
from t2spectra.report.styles import colour_table
from t2spectra.report.viewer import overlaps_of
from t2spectra.workflows.regions import summarise_regions

keys = pytest.importorskip("selenium.webdriver").Keys
ActionChains = pytest.importorskip("selenium.webdriver").ActionChains


def selected(page):
    return tuple(int(index) for index in re.findall(r"\d+", page("#probe-name").text.partition("·")[0]))


def shown_mwf(page):
    return float(page("#probe-main").text.removeprefix("MWF "))


def press(page, *pressed):
    ActionChains(page.browser, duration=0).send_keys(*pressed).perform()


def drawn(page, selector, attribute):
    """The heights of a curve's points on a chart, which grow downwards."""
    points = re.findall(r"[\d.]+,([\d.-]+)", page(selector).get_attribute(attribute))
    return -np.array(points, float)


def tiled(result, shape):
    rows = np.random.default_rng(0).integers(2, len(result.decays), np.prod(shape))
    voxels = {name: values[rows] for name, values in result.voxels.items()}
    return replace(result, mask=np.ones(shape, bool), voxels=voxels, decays=result.decays[rows])


def test_a_click_shows_the_voxel_under_it(page, result):
    write_report(result, page.path)
    page.open()
    page.mouse("#map").move_by_offset(-180, -170).click().perform()

    x, y, z = voxel = selected(page)
    assert x > 13 and y > 7 and z == 1  # the top left of the screen is the patient's right front
    assert shown_mwf(page) == pytest.approx(result.mwf[voxel], abs=6e-4)
    row = np.ravel_multi_index(voxel, result.mask.shape)
    for heights, expected in [
        (drawn(page, "#probe-spectrum polyline", "points"), result.distribution[voxel]),
        (drawn(page, "#probe-decay polyline", "points"), predicted_decays(result, [row])[0]),
        (drawn(page, "#probe-decay path[stroke-linecap]", "d"), result.decays[row]),
    ]:
        assert np.corrcoef(heights, expected)[0, 1] > 0.9995
    assert page("#probe-interval").text == ""  # NNLS has none


def test_the_saved_map_has_true_sides_and_proportions(page, result):
    write_report(result, page.path)
    page.open()
    picture = imread(page.download("#save-map", "mwf_slice1.png"))[..., :3].sum(2)
    coloured = picture[:, : int(0.85 * picture.shape[1])] > 0.05
    rows, columns = np.flatnonzero(coloured.mean(1) > 0.5), np.flatnonzero(coloured.mean(0) > 0.5)
    assert len(rows) / len(columns) == pytest.approx(24 / 20, rel=0.01)
    left, right = np.array_split(picture[np.ix_(rows, columns)], 2, axis=1)
    assert left.mean() > 1.5 * right.mean()


def test_everything_works_by_keyboard(page, result, labels):
    write_report(result, page.path, summarise_regions(result, labels, {2: "<i>Right</i>"}))
    page.open()
    press(page, keys.TAB * (len(page.all("nav a")) + 1), keys.ARROW_RIGHT)
    assert page("#thumbnails :checked").get_attribute("value") == "geometric_mean_t2_ms"
    assert float(page("#low").get_attribute("value")) > 10

    x, y, z = selected(page)
    press(page, keys.TAB, keys.ARROW_LEFT, keys.ARROW_UP, keys.PAGE_UP, keys.ENTER)
    assert selected(page) == (x + 1, y + 1, z + 1)
    assert len(page.all("#kept tbody tr")) == 1
    press(page, keys.TAB, keys.HOME)
    assert selected(page) == (x + 1, y + 1, 0)
    assert page("#slice-name").text == "axial 0"

    page("#region-table :checked").send_keys(keys.ARROW_DOWN)
    assert page("#region-name").text == "<i>Right</i> (2)"
    assert len(page.all("#region-spectrum polyline")) > 10 and page.all("#region-decay polyline")
    press(page, keys.ARROW_DOWN)
    assert page("#region-name").text == "Label 9 has no fitted voxel"


def test_a_disc_gives_a_table_and_a_chart(page, result):
    write_report(result, page.path)
    page.open()
    x, y, z = selected(page)
    page("#radius").send_keys(keys.ARROW_UP * 3)
    page("#keep").click()

    (row,) = page.table("#save-kept", "selections.tsv")
    i, j = np.indices((20, 12))
    inside = result.mwf[np.hypot(i - x, 2 * (j - y)) <= 3, z]
    assert int(row["voxels"]) == len(inside)
    assert [float(row["mwf_mean"]), float(row["mwf_sd"])] == pytest.approx(
        [inside.mean(), inside.std(ddof=1)], abs=1e-4
    )
    chart = ElementTree.parse(
        page.download("[data-save=probe-spectrum]", f"T2-spectrum-Within-3-mm-of-voxel-{x}-{y}-{z}.svg")
    )
    assert len(chart.findall(".//{http://www.w3.org/2000/svg}polyline")) == len(inside) + 1


def saved_text(page, button, name):
    return " ".join(ElementTree.parse(page.download(button, name)).getroot().itertext())


def test_every_flag_has_a_colour_of_its_own(page, result):
    flags = np.resize(np.array(list(Flag), np.uint8), result.voxels["flags"].shape)
    write_report(replace(result, voxels=result.voxels | {"flags": flags}), page.path)
    page.open()
    page.mouse("#thumbnails label:last-child").click().perform()
    picture = imread(page.download("#save-map", "flags_slice1.png"))[..., :3]
    colours, counts = np.unique(np.rint(255 * picture[::8, ::8]).reshape(-1, 3), axis=0, return_counts=True)
    assert np.count_nonzero((counts > 100) & (np.ptp(colours, axis=1) > 50)) == len(Flag)  # the anatomy is grey


def test_selections_keep_their_flags_and_names(page, result):
    flags = np.full_like(result.voxels["flags"], Flag.TOO_NOISY)
    write_report(replace(result, voxels=result.voxels | {"flags": flags}), page.path)
    page.open()
    page("#radius").send_keys(keys.ARROW_UP)
    page("#keep").click()
    page("#kept input").send_keys('=1+"é"')
    assert page("#kept .flags").text == "Flagged: too noisy (3)" and '=1+"é"' in page.texts("#kept-spectra text")
    (row,) = page.table("#save-kept", "selections.tsv")
    assert (row["name"], row["flagged_voxels"], row["flags"]) == ('\'=1+"é"', "3", "too noisy (3)")


def test_selections_are_added_once_and_removals_can_be_undone(page, result):
    def kept():
        return [int(re.search(r"\d+", place)[0]) for place in page.texts("#kept .where")]

    write_report(result, page.path)
    page.open()
    x = selected(page)[0]
    page.mouse("#keep").double_click().perform()
    assert kept() == [x]
    page("#map").send_keys(keys.ARROW_LEFT, keys.ENTER, keys.ARROW_LEFT, keys.ENTER)
    page.mouse("#kept td button").double_click().perform()
    assert kept() == [x + 1, x + 2]
    page("#clear-kept").click()
    assert kept() == []
    page("#map").send_keys(keys.ARROW_LEFT, keys.ENTER)
    page("#undo-kept").click()
    assert kept() == [x + 1, x + 2, x + 3]
    page("#undo-kept").click()
    assert kept() == [x, x + 1, x + 2, x + 3]


def test_a_disc_takes_the_voxels_on_its_rim(page, result):
    size = np.nextafter(np.float32(3), np.float32(4))  # as the header of an oblique scan gives it
    write_report(replace(result, affine=np.diag([size, size, 5, 1])), page.path)
    page.open()
    page("#radius").send_keys(keys.ARROW_UP * 3)
    assert page("#probe-interval").text.endswith("over 5 voxels")


def test_a_t2_range_from_zero_is_used_and_a_backward_one_refused(page, result):
    def enter(box, text):
        page(box).clear()
        page(box).send_keys(text)

    t2 = np.full_like(result.voxels["mwf"], 60)
    write_report(replace(result, voxels=result.voxels | {"geometric_mean_t2_ms": t2}), page.path)
    page.open()
    page("#thumbnails label:nth-child(2)").click()
    enter("#low", "0")
    enter("#high", "300")
    picture = imread(page.download("#save-map", "geometric_mean_t2_ms_slice1.png"))
    assert picture[900, 900, :3] == pytest.approx(colour_table("navia")[round(255 * 60 / 300)], abs=0.02)
    assert not page("#range-fault").is_displayed()
    enter("#low", "400")
    assert page("#range-fault").is_displayed()


def test_regions_are_compared_and_saved_charts_say_what_they_show(page, result, labels):
    regions = summarise_regions(result, labels, {1: "Left", 2: "<i>Right</i>"})
    write_report(result, page.path, regions)
    page.open()
    left, right, empty = page.all("#region-table [type=checkbox]")
    left.click()
    right.click()
    assert not empty.is_enabled() and page("#region-name").text == "Left (1)"
    heights = [drawn(page, f"#compared polyline:nth-of-type({n})", "points") for n in (1, 2)]
    assert np.corrcoef(np.ravel(heights), regions.mean_spectra[:2].ravel())[0, 1] > 0.9995

    text = saved_text(page, "[data-save=compared-spectra]", "Mean-T2-spectra-of-regions.svg")
    assert all(part in text for part in ("Mean T2 spectra", "Left (1)", "<i>Right</i> (2)", result.sources[0]))
    assert "T2 spectrum: Left (1)" in saved_text(page, "[data-save=region-spectrum]", "T2-spectrum-Left-1.svg")


def test_outlines_lie_on_their_voxels_and_can_be_switched_off(page, result):
    def saved():
        return imread(page.download("#save-map", "mwf_slice1.png"))[174:1794, :1700, :3]  # the slice, with no text

    lesion = np.zeros(result.mask.shape, bool)
    lesion[12:18, 8:11, 1] = lesion[:3, :3, 0] = True
    write_report(result, page.path, outlines={"<b>Lesion</b>": lesion, "None": np.full(lesion.shape, 7)})
    page.open()
    assert page.texts("#outlines label") == ["<b>Lesion</b>", "None"]
    outlined = saved()
    page("#outlines input").click()
    rows, columns = np.nonzero(np.abs(outlined - saved()).max(2) > 0.1)
    mm = 1620 / 24  # pixels; the slice is 20 x 24 mm, centred on column 885, with both axes reversed
    assert np.array([rows.min(), rows.max()]) / mm == pytest.approx([24 - 22, 24 - 16], abs=0.06)
    assert (np.array([columns.min(), columns.max()]) - 885) / mm == pytest.approx([10 - 18, 10 - 12], abs=0.06)


def test_an_outline_of_another_shape_is_refused(result, tmp_path):
    with pytest.raises(InputError, match="outline 'Brain' has shape"):
        write_report(result, tmp_path / "report.html", outlines={"Brain": np.ones((2, 2))})


@given(st.lists(st.sets(st.integers(0, 9)), max_size=6))
def test_a_voxel_knows_every_region_that_holds_it(members):
    codes, overlaps = overlaps_of([np.array(sorted(rows), int) for rows in members], 10)
    assert [overlaps[code] for code in codes] == [
        [n for n, rows in enumerate(members) if row in rows] for row in range(10)
    ]


def test_an_array_with_no_geometry_is_measured_in_voxels(page, result):
    write_report(replace(result, affine=np.eye(4)), page.path)
    page.open()
    page("#radius").send_keys(keys.ARROW_UP * 2)
    assert "voxels of unknown size" in page(".facts").text and page("#probe-name").text.startswith("Within 2 voxels")
    assert not re.search(r"\bmm\b", page("body").text)


def test_the_link_back_to_the_study(page, result):
    write_report(result, page.path, study="../my study #1.html")
    page.open()
    assert page("#study").get_attribute("href") == (page.path.parent.parent / "my study #1.html").as_uri()


def test_a_decay_is_found_by_its_name_or_number(page, result):
    def find(*typed):
        page("#find").clear()
        page("#find").send_keys(*typed)
        return page("#probe-name").text

    names = (*(f"tube {n}" for n in range(2499)), "Gel <é>")
    table = tiled(result, (2500,))
    write_report(replace(table, layout=TableLayout(names=names)), page.path)
    page.open()
    assert find("gel") == "Decay 2500 of 2500 · Gel <é>"
    assert shown_mwf(page) == pytest.approx(table.mwf[-1], abs=6e-4)
    assert find("be 21", keys.ENTER).endswith("tube 210") and page("#found").text.startswith("2 of 111 matches")
    assert find("7") == "Decay 7 of 2500 · tube 6"
    find("z")
    assert page("#found").text == "No match"
    assert not re.search(r"\b(map|mask|voxel)", page("#viewer").text + page("#values").text, re.IGNORECASE)


def test_the_methods_are_copied(page, result):
    write_report(result, page.path)
    page.open()
    page("#copy").click()
    page.wait(lambda: page("#copy").text == "Copied")
    assert "Whittall KP" in page.browser.execute_script("return getSelection().toString()")


def test_a_bad_voxel_says_why_it_has_no_fit(page, result):
    write_report(result, page.path)
    page.open()
    page("#map").send_keys(keys.ARROW_RIGHT * 20, keys.ARROW_DOWN * 12)
    assert selected(page) == (0, 0, 1)
    assert page("#probe-main").text == "Not fitted"
    assert "NaN" in page("#probe-flags").text


def test_names_stay_text_and_nothing_is_fetched(page, result):
    write_report(result, page.path)
    page.open()
    assert page("h1").text == "</script><img src=x>.nii"
    assert page("#verdict .note").text == "<b>a note</b>"
    assert not page.all("img, b, link, [src]")


@pytest.mark.parametrize("index", [np.s_[5:15, 0, 0], np.s_[9, 0, 0]])
def test_decays_that_are_no_image(page, scan, index):
    result = t2spectra.fit(scan.signal[index], scan.echo_times_ms)
    write_report(result, page.path)
    page.open()
    if result.mask.ndim:
        page("#decay").send_keys(keys.END)
    low, mwf, high = (result.voxels[name][-1] for name in ("mwf_low", "mwf", "mwf_high"))
    assert not page.all("canvas")
    assert shown_mwf(page) == pytest.approx(mwf, abs=6e-4)
    assert np.array(re.findall(r"\d\.\d+", page("#probe-interval").text), float) == pytest.approx([low, high], abs=6e-4)


@pytest.mark.parametrize("distribution", [True, False])
def test_a_reopened_result(page, result, labels, tmp_path, distribution):
    t2spectra.save(result, tmp_path / "out", report=False, distribution=distribution)
    reopened = t2spectra.open_result(tmp_path / "out")
    write_report(reopened, page.path, summarise_regions(reopened, labels))
    page.open()
    assert shown_mwf(page) == pytest.approx(result.mwf[selected(page)], abs=6e-4)
    assert len(page.all("#probe-decay polyline")) == distribution
    assert ("measured decays" if distribution else "without its distributions") in page(".probe").text


def test_a_scan_with_nothing_fitted(page, scan):
    write_report(t2spectra.fit(np.zeros((3, 3, 32)), scan.echo_times_ms, np.ones((3, 3)), method="nnls"), page.path)
    page.open()
    assert page(".headline").text.startswith("Do not rely")


@pytest.mark.parametrize(
    ("shape", "note"), [((40, 40, 60), r"shows \d+ of the 60 fitted slices"), ((300, 300, 1), "maps show one voxel in")]
)
def test_a_large_scan_is_thinned_and_says_so(page, result, monkeypatch, shape, note):
    monkeypatch.setattr(report, "ROOM", 500_000)
    large = tiled(result, shape)
    write_report(large, page.path)
    assert page.path.stat().st_size < 600_000
    page.open()
    assert re.search(note, page("#thinned").text) and "curves of one voxel in" in page("#thinned").text
    page("#map").click()
    press(page, keys.ARROW_LEFT)
    assert shown_mwf(page) == pytest.approx(large.mwf[selected(page)], abs=6e-4)


def test_a_whole_brain_of_unrelated_voxels_fits_in_10_mb(result, tmp_path):
    write_report(tiled(result, (112, 112, 48)), tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    assert len(text.encode()) < 10_000_000
    assert data["image"]["shape"][0] >= 36


def test_the_report_does_not_import_matplotlib():
    check = "import sys, t2spectra.report.page; sys.modules['t2spectra.report.styles'].colour_table('navia');"
    subprocess.run([sys.executable, "-c", check + "assert 'matplotlib' not in sys.modules"], check=True)


@pytest.mark.parametrize(("tissue", "shape", "title"), [("muscle", (6, 5), "Water T2"), ("any", (3,), "Mean T2")])
def test_another_tissue_leads_with_its_own_map(page, tissue, shape, title, rng):
    times_ms = np.arange(1, 18) * 10.0 if tissue == "muscle" else np.arange(3000) * 0.2
    signal = np.exp(-times_ms / 30) + rng.normal(0, 0.002, (*shape, len(times_ms)))
    write_report(t2spectra.fit(signal, times_ms, np.ones(shape), tissue=tissue), page.path)
    page.open()
    assert page("#probe-main").text.startswith(title)
    assert bool(page.all("#peaks")) == (tissue == "any")
