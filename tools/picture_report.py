"""Take the README's picture of a report: `t2spectra demo && python tools/picture_report.py t2spectra-demo/report.html`.

It needs Selenium, and `chromium` and `chromedriver` on the path.
"""

import io
import os
import shutil
import sys
from pathlib import Path

from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

PICTURE = Path(__file__).parent.parent / "docs/images/report.png"
FLAGS = "--headless --disable-gpu --disable-background-networking --disable-component-update --window-size=1100,1200"
WHITE_MATTER = (-75, -45)  # pixels from the middle of the demo's map
# The page is several screens tall, so all is hidden but the verdict's figures, a map and a voxel's spectrum.
SHORTENED = """
    header, section:not(#verdict, #viewer), .card > div, .card > p:not(.value), #viewer > h2, #thumbnails,
    .controls, #keys, #probe-values, figure:has(#probe-decay) { display: none !important; }
    section { margin-top: 8px; padding: 12px 16px; }
    .cards { grid-template-columns: repeat(7, auto); gap: 12px; }
    .cards .value { margin: 0; font-size: 18px; }
    .pair { grid-template-columns: 4fr 5fr; }
"""

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
options.arguments.extend(FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0))
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
    browser.get(Path(sys.argv[1]).resolve().as_uri())
    WebDriverWait(browser, 30).until(lambda _: browser.find_elements("css selector", "body[data-ready]"))
    browser.execute_script("document.head.appendChild(document.createElement('style')).append(arguments[0])", SHORTENED)
    pointer = webdriver.ActionChains(browser)
    pointer.move_to_element_with_offset(browser.find_element("id", "map"), *WHITE_MATTER).click().perform()
    shot = Image.open(io.BytesIO(browser.find_element("tag name", "main").screenshot_as_png))
shot.convert("RGB").save(PICTURE, optimize=True)
