import csv
import json
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

import t2spectra
from t2spectra.fitting.quality import predicted_decays
from t2spectra.report import page as report
from t2spectra.report.page import write_report
from t2spectra.workflows.regions import summarise_regions

keys = pytest.importorskip("selenium.webdriver").Keys
ActionChains = pytest.importorskip("selenium.webdriver").ActionChains


def selected(page):
    return tuple(int(index) for index in re.findall(r"\d+", page("#probe-name").text.partition("·")[0]))


def shown_mwf(page):
    return float(page("#probe-mwf").text.removeprefix("MWF "))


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
    canvas = page("#map")
    ActionChains(page.browser, duration=0).move_to_element_with_offset(canvas, -180, -170).click().perform()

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
    assert len(page.all("#kept td.text")) == 1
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

    (row,) = csv.DictReader(page.download("#save-kept", "selections.tsv").read_text().splitlines(), delimiter="\t")
    i, j = np.indices((20, 12))
    inside = result.mwf[np.hypot(i - x, 2 * (j - y)) <= 3, z]
    assert int(row["voxels"]) == len(inside)
    assert [float(row["mwf_mean"]), float(row["mwf_sd"])] == pytest.approx(
        [inside.mean(), inside.std(ddof=1)], abs=1e-4
    )
    chart = ElementTree.parse(page.download("[data-save=probe-spectrum]", "probe-spectrum.svg"))
    assert len(chart.findall("{http://www.w3.org/2000/svg}polyline")) == len(inside) + 1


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
    assert page("#probe-mwf").text == "Not fitted"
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
