import csv
import os
import shutil

import numpy as np
import pytest

import t2spectra

TIMES_MS = 10.0 * np.arange(1, 33)
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1300,1600"
)
# The driver itself turns off updates, telemetry and safe browsing.
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "browser.download.viewableInternally.enabledTypes": "",
}
SCROLL_TO = """
    arguments[0].scrollIntoView({block: "center", inline: "center"});
    return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
"""


@pytest.fixture(scope="session")
def scan():
    """Three slices of 1 x 2 mm voxels, whose MWF rises towards the patient's right. One voxel is NaN."""
    mwf = np.linspace(0.02, 0.3, 20)[:, None, None, None] * np.ones((20, 12, 3, 1))
    signal = 1000 * (mwf * np.exp(-TIMES_MS / 20) + (1 - mwf) * np.exp(-TIMES_MS / 80))
    signal += np.random.default_rng(0).normal(0, 1, signal.shape)
    signal[0, 0, 1, 3] = np.nan
    affine = np.array([[1, 0, 0, -10], [0, 2, 0, -12], [0, 0, 5, 30], [0, 0, 0, 1.0]])
    return t2spectra.Scan(signal, TIMES_MS, affine, sources=("</script><img src=x>.nii",), notes=("<b>a note</b>",))


@pytest.fixture(scope="session")
def result(scan):
    return t2spectra.fit(scan, mask=np.ones(scan.shape), method="nnls")


@pytest.fixture(scope="session")
def labels(scan):
    labels = np.zeros(scan.shape, int)
    labels[:5], labels[15:], labels[0, 0, 1] = 1, 2, 9
    return labels


def chromium(webdriver, downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    options.arguments.extend(CHROMIUM_FLAGS.split())
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    browser = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)})
    return browser, lambda: browser.get_log("browser")


def firefox(webdriver, downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.arguments.extend(["-headless", "--width=1300", "--height=1600"])
    options.preferences.update(FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)})
    options.enable_bidi = True
    # Without this variable, a release of Firefox ignores the server that is given for its remote settings.
    service = webdriver.FirefoxService(program("geckodriver"), env=os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"})
    browser, errors = webdriver.Firefox(options, service), []
    browser.script.add_javascript_error_handler(errors.append)
    return browser, lambda: [errors.pop() for _ in range(len(errors))]


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on the PATH")


@pytest.fixture(scope="session", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    """The driver, a function that takes the errors that scripts have raised, and the folder of downloads."""
    downloads = tmp_path_factory.mktemp("downloads")
    driver, take_errors = request.param(pytest.importorskip("selenium.webdriver"), downloads)
    with driver:
        yield driver, take_errors, downloads


class Page:
    def __init__(self, browser, folder):
        self.browser, self.take_errors, self.downloads = browser
        self.path = folder / "page.html"

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.browser, 30, 0.05).until(lambda _: condition())

    def open(self):
        self.browser.get(self.path.as_uri())
        self.wait(lambda: self.check_errors() or self.all("body[data-ready]"))

    def check_errors(self):
        assert self.take_errors() == []

    def __call__(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent.trim())"
        return self.browser.execute_script(script, selector)

    def mouse(self, selector):
        """Actions to come, with the element in view and the pointer on it."""
        from selenium.webdriver import ActionChains

        self.browser.execute_script(SCROLL_TO, self(selector))
        return ActionChains(self.browser, duration=0).move_to_element(self(selector))

    def download(self, button, name):
        for earlier in self.downloads.iterdir():
            earlier.unlink()
        self.mouse(button).click().perform()
        file = self.downloads / name
        self.wait(lambda: file.exists() and file.stat().st_size and list(self.downloads.iterdir()) == [file])
        return file

    def table(self, button, name):
        return list(csv.DictReader(self.download(button, name).read_text("utf-8").splitlines(), delimiter="\t"))


@pytest.fixture
def page(browser, tmp_path):
    """Write to `page.path`, then call `page.open()`. Any error in a script fails the test."""
    page = Page(browser, tmp_path)
    yield page
    page.check_errors()
