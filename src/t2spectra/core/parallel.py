"""Work spread over threads. The kernels release the GIL."""

import math
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Value = TypeVar("Value")

EVEN_PARTS = 4  # not the number of threads, on which no result may depend
AHEAD = 3  # jobs that wait for each thread past the first; a single thread so never works beside its caller
WORTH_SHARING = 1024

Progress = Callable[[str, int, int], None]
"""Told the name of a stage, how much of it is done, and its total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not watch."""


class _Shared:
    """A change to the whole process, which the first thread to enter makes and the last to leave undoes.

    If each thread saved and restored the state itself, one could save another's change and restore it for good.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._lock, self._undo, self._inside = change, threading.RLock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(self._change())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


one_blas_thread = _Shared(lambda: threadpool_limits(1, "blas"))
warnings_ignored = _Shared(lambda: warnings.catch_warnings(action="ignore"))


def thread_count(threads: int | None = None) -> int:
    """`threads`, or else the cores that this process may use."""
    if threads:
        return threads
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux's control groups allow this process, as in a container or a cluster's job."""
    quota, groups = math.inf, []
    with suppress(OSError):
        groups = [line.split(":", 2)[1:] for line in (root / "proc/self/cgroup").read_text().splitlines()]
    for controllers, group in groups:
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # versions 1 and 2
        own = Path(group.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / level for level in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such file, or "max"
                allowed, period = (int(word) for name in names for word in (folder / name).read_text().split())
                quota = min(quota, allowed / period if allowed > 0 else math.inf)
    return quota


def chunks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def thinning(count: int, most: int) -> slice:
    """An even sample of `count` items, which holds no more than `most`."""
    return slice(0, count, count // most + 1)


def even_chunks(count: int, most: int) -> list[slice]:
    """Alike in size, and so many that threads finish together, unless there is too little to share."""
    parts = math.ceil(count / most)
    if count >= WORTH_SHARING:
        parts += -parts % EVEN_PARTS
    return chunks(count, math.ceil(count / parts)) if count else []


def in_threads(work: Callable[[Item], Value], items: Iterable[Item], threads: int | None = None) -> Iterator[Value]:
    """Yield `work(item)` in order. Items are drawn in the caller's thread, and only a few ahead of the results."""
    count, waiting = thread_count(threads), deque[Future[Value]]()
    if isinstance(items, Sized) and len(items) < 2:
        yield from map(work, items)
        return
    with _pool(count) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > AHEAD * (count - 1):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@contextmanager
def meanwhile(work: Callable[[], object], threads: int | None = None) -> Iterator[None]:
    """Do `work` beside the block or, with one thread, after it. Leaving the block waits for it."""
    if thread_count(threads) == 1:
        yield
        work()
        return
    with _pool(1) as pool:
        future = pool.submit(work)
        yield
        future.result()


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """After an error or an interrupt, what has not begun is dropped.

    BLAS is held to one thread, or the two pools would compete. That comes first, since threadpoolctl's search of the
    loaded libraries can deadlock with another thread's import.
    """
    with one_blas_thread, ThreadPoolExecutor(threads) as pool:
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
