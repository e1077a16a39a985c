import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2spectra.report import packing

READER = (Path(packing.__file__).parent / "templates/packing.js").read_text()


@pytest.fixture(scope="module")
def unpack(browser):
    browser = browser[0]
    browser.get("about:blank")
    script = READER + "return unpack(JSON.parse(arguments[0])).then((values) => Array.from(values, String))"
    return lambda packed: np.array(browser.execute_script(script, json.dumps(packed)), float)


@given(st.lists(st.floats(-1e4, 1e4) | st.sampled_from([np.nan, np.inf])), st.integers(0, 2))
def test_the_browser_reads_values_to_half_a_step(unpack, values, differences):
    expected = np.where(np.isfinite(values), values, np.nan)
    np.testing.assert_allclose(unpack(packing.pack(np.array(values), 0.01, differences)), expected, atol=0.006)


def test_a_logarithmic_step_is_relative(unpack):
    values = np.geomspace(1e-20, 1e20, 50)
    np.testing.assert_allclose(unpack(packing.pack(values, 1e-3, log=True)), values, rtol=6e-4)
