"""The participant level: fit every scan that is not up to date, here or on a cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from t2spectra.core.errors import require_extra
from t2spectra.core.settings import Settings
from t2spectra.io import echo_times
from t2spectra.io.bids.companions import NONE, check_filter
from t2spectra.io.bids.dataset import Dataset, MeseScan
from t2spectra.io.bids.derivatives import check_output, start_dataset
from t2spectra.io.maps import Kind
from t2spectra.workflows.bids.job import Outcome, Request, run_job
from t2spectra.workflows.bids.study import Study


def make_request(
    output: Path,
    *,
    derivatives: Sequence[Path] = (),
    filters: Mapping[Kind, str] | None = None,
    echo_times_ms: Any = None,
    echo_spacing_ms: float | None = None,
    report: bool = True,
    distribution: bool = True,
    overwrite: bool = False,
    **options: Any,
) -> Request:
    """Refuse once what would fail every scan. `options` are the fields of `Settings`."""
    echo_times.check_spacing(echo_spacing_ms, None)
    model_sha256 = None
    if Settings(**options).method == "network":
        from t2spectra.estimators.models import load_model, shipped_models

        model = str(options.get("model", Settings.model))
        model_sha256 = load_model(model).sha256
        options["model"] = model if model.lower() in shipped_models() else str(Path(model).resolve())
    for kind, text in (filters or {}).items():
        check_filter(kind, text)
    datasets = {dataset.root: dataset for dataset in map(Dataset, derivatives)}
    for dataset in datasets.values():
        dataset.participants()
    return Request(
        output.resolve(),
        Settings(**options),
        model_sha256,
        tuple(datasets.values()),
        {kind: NONE if text.lower() == NONE else text for kind, text in (filters or {}).items()},
        None if echo_times_ms is None else echo_times.given_times_ms(echo_times_ms).tolist(),
        echo_spacing_ms,
        report,
        distribution,
        overwrite,
    )


def fit_study(study: Study, request: Request, scheduler: str | None = None) -> Iterator[tuple[str, Outcome]]:
    """Yield each scan's name and outcome, as it ends. `scheduler` is a Dask scheduler's address or file."""
    check_output(request.output, study.dataset.root)
    outcomes: Iterator[tuple[MeseScan, Outcome]]
    with ExitStack() as stack:
        if scheduler is None:
            outcomes = ((scan, run_job(scan, request)) for scan in study)
        else:
            require_extra("cluster", "distributed")
            from t2spectra.workflows.bids.cluster import connect, run_jobs

            outcomes = run_jobs(stack.enter_context(connect(scheduler)), study, request)
        start_dataset(request.output, study.dataset.root)
        for scan, outcome in outcomes:
            with suppress(OSError):  # a folder that takes no files has failed its scan already
                request.outputs(scan).set_error(outcome.messages[0] if outcome.status == "failed" else None)
            yield scan.name, outcome
