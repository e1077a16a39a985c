"""Opening a saved fit."""

from dataclasses import replace
from pathlib import Path

from t2spectra.core.result import Result
from t2spectra.fitting.verdict import judge
from t2spectra.io.results.folder import read_result


def open_result(folder: str | Path) -> Result:
    """Read a saved fit again. It has the outputs that were saved, and not the measured decays.

    For a scan of a BIDS study, give any of its output files, or a folder that holds no other scan's.
    """
    result = read_result(folder)
    return result if result.checks else replace(result, checks=judge(result))  # format 1 stored no verdict
