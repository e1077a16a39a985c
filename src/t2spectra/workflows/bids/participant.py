"""The participant level: fit every scan that is not up to date, here or on a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress

from t2spectra.core.errors import require_extra
from t2spectra.io.bids.dataset import MeseScan
from t2spectra.io.bids.derivatives import check_output, start_dataset
from t2spectra.workflows.bids.job import Outcome, run_job
from t2spectra.workflows.bids.request import Request
from t2spectra.workflows.bids.study import Study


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
