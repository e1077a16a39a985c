"""Score models and NNLS against the truth of a simulated set.

examples:
  t2spectra evaluate set                              the default network and NNLS
  t2spectra evaluate set p2t2-fc miml-12ms mine.onnx -o scores.tsv
  t2spectra evaluate phantom default default:voxelwise nnls:lcurve:laplacian
"""

import argparse
import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from t2spectra.cli.tables import print_table
from t2spectra.core.errors import InputError

_COLUMNS = {
    "snr": "SNR",
    "estimator": "estimator",
    "distribution_mse": "MSE",
    "distribution_mse_p": "p",
    "wasserstein_ms": "Wasserstein (ms)",
    "wasserstein_ms_p": "p",
    "mwf_squared_error": "MWF squared error",
    "mwf_squared_error_p": "p",
    "mwf_bias": "MWF bias",
    "mwf_correlation": "MWF correlation",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("set", type=Path, metavar="SET", help="a folder that `t2spectra simulate` wrote")
    add(
        "estimators",
        nargs="*",
        default=["default", "nnls"],
        metavar="ESTIMATOR",
        help="a model's name or path, or nnls; after colons, an NNLS rule or penalty, spatial or voxelwise",
    )
    add("-o", "--output", type=Path, metavar="FILE", help="also write the scores, with their spreads, as TSV")
    add("--overwrite", action="store_true", help="replace that file")
    add(
        "--extrapolate", action="store_true", help="run the paper's networks at spacings that they were not trained for"
    )
    add("--threads", type=int, help="all cores if not given")


def run(arguments: argparse.Namespace) -> int:
    from t2spectra.cli.progress import progress_bar
    from t2spectra.io.results.sets import read_set
    from t2spectra.io.staging import named_output, replacing
    from t2spectra.io.tsv import write_table
    from t2spectra.workflows.candidates import Candidate
    from t2spectra.workflows.evaluate import evaluate

    if (output := arguments.output) and output.suffix.lower() != ".tsv":
        raise InputError(f"The output, {output}, is a table. Give a name that ends in .tsv.")
    candidates = [
        Candidate.named(text, arguments.extrapolate, threads=arguments.threads) for text in arguments.estimators
    ]
    if len({candidate.name for candidate in candidates}) < len(candidates):  # such as a/model.onnx and b/model.onnx
        candidates = [replace(each, name=text) for each, text in zip(candidates, arguments.estimators, strict=True)]
    with named_output(output, arguments.overwrite) if output else nullcontext(), progress_bar() as progress:
        rows = evaluate(read_set(arguments.set), candidates, progress)
        if output:
            with replacing(output) as partial:
                write_table(partial, rows)
    print_table([list(_COLUMNS.values()), *([_cell(name, row[name]) for name in _COLUMNS] for row in rows)])
    if len(candidates) > 1:
        print(f"\np: one-sided paired t-test, over voxels, of {candidates[0].name} erring less.")
    return 0


def _cell(column: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return "-"
    return "<1e-4" if column.endswith("_p") and value < 1e-4 else f"{value:.4g}"
