"""The scans of a study as tasks on a Dask cluster, whose workers share its file system."""

from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from pathlib import Path

from distributed import Client, KilledWorker, as_completed

from t2spectra.core.errors import InputError
from t2spectra.io.bids.dataset import MeseScan
from t2spectra.workflows.bids.job import Outcome, failure, run_job
from t2spectra.workflows.bids.request import Request

MOST_WAITING = 1000  # tasks: enough to keep a large cluster busy, and a bound on memory


def connect(scheduler: str) -> Client:
    if scheduler.endswith(".json") and not Path(scheduler).is_file():  # Dask would wait for it forever
        raise InputError(f"The scheduler file {scheduler} does not exist. Start the scheduler, and wait for the file.")
    where = {"scheduler_file": scheduler} if Path(scheduler).is_file() else {"address": scheduler}
    try:
        return Client(**where, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Give the address that `dask scheduler` printed, as "
            "tcp://HOST:PORT, or its scheduler file."
        ) from error


def run_jobs(client: Client, scans: Iterable[MeseScan], request: Request) -> Iterator[tuple[MeseScan, Outcome]]:
    """Dask gives the scan of a worker that died to another, a few times over."""
    waiting, ended, remaining = {}, as_completed(loop=client.loop), iter(scans)

    def submit(count: int) -> None:
        for scan in islice(remaining, count):
            future = client.submit(run_job, scan, request, pure=False)
            waiting[future] = scan
            ended.add(future)

    submit(MOST_WAITING)
    for future in ended:
        scan = waiting.pop(future)
        try:
            outcome = future.result()
        except CancelledError as error:
            raise InputError("The Dask scheduler was lost. Finished scans are kept: run the command again.") from error
        except KilledWorker:
            outcome = Outcome("failed", ("Each worker that took this scan died. Give the workers more memory.",))
        except Exception as error:  # such as a worker without t2spectra
            outcome = failure(error, scan, request)
        future.release()
        yield scan, outcome
        submit(1)
