import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import dask
import pytest
from bids_studies import write_scan

LOOPBACK = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")

# Loaded into a worker, this holds its first scan just before the outputs would be moved into place.
HOLD = """
import pathlib, time
from t2spectra.io import destination

def hold(*_):
    pathlib.Path("held").touch()
    time.sleep(600)

destination.write_json = hold
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def start(tmp_path):
    """Starts a Dask process, which ends with the test."""
    with ExitStack() as stack:

        def start(role, *words):
            command = [
                sys.executable,
                "-m",
                "dask",
                role,
                *LOOPBACK,
                "--scheduler-file",
                tmp_path / "dask.json",
                *words,
            ]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def scheduler(start, tmp_path):
    process, file = start("scheduler", "--port", "0"), tmp_path / "dask.json"
    wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    return process, json.loads(file.read_text())["address"]


def images(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.nii.gz")}


def test_a_worker_killed_mid_scan_changes_no_result(bids, raw, out, tmp_path, start, scheduler):
    write_scan(raw, "sub-03")[0].write_bytes(b"")
    (tmp_path / "hold.py").write_text(HOLD)
    worker = ("worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path)
    doomed = start(*worker, "--preload", tmp_path / "hold.py")
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(bids, "--scheduler", scheduler[1])
        try:
            wait_for(lambda: (tmp_path / "held").exists() or run.done())
            start(*worker)
            wait_for(lambda: list(out.glob("sub-*/**/anat/*_fit.json")) or run.done())
            assert list(out.rglob(".t2spectra-partial-*")) and not run.done()
            doomed.kill()
            on_cluster = run.result(timeout=120)
            again = bids("--scheduler", tmp_path / "dask.json")
        finally:
            scheduler[0].kill()
    assert on_cluster == bids(output=tmp_path / "local")
    assert sorted(on_cluster[1].values()) == ["failed", "fitted", "fitted", "fitted"]
    assert sorted(again[1].values()) == ["failed", "up to date", "up to date", "up to date"]
    assert images(out) == images(tmp_path / "local")
    assert not list(out.rglob(".t2spectra-partial-*"))


def test_a_lost_scheduler_ends_the_run(bids, out, scheduler):
    with dask.config.set({"distributed.comm.timeouts.connect": "2s"}), ThreadPoolExecutor(1) as pool:
        run = pool.submit(bids, "--scheduler", scheduler[1])
        wait_for(lambda: (out / "README").exists() or run.done())
        scheduler[0].kill()
        status, _, errors = run.result(timeout=120)
    assert status == 1 and "scheduler was lost" in errors


def test_no_scheduler_is_refused(bids, out, tmp_path):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        status, _, errors = bids("--scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert status == 1 and "No Dask scheduler answers" in errors
    assert "does not exist" in bids("--scheduler", tmp_path / "absent.json")[2]
    assert not out.exists()
