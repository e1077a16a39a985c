"""Work spread over threads. The kernels release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

Progress = Callable[[str, int, int], None]
"""Told the name of a stage, how much of it is done, and its total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not watch."""


def thread_count(threads: int | None = None) -> int:
    """`threads`, or else the cores that this process may use."""
    if threads:
        return threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def in_threads(work: Callable[[Item], Value], items: Sequence[Item], threads: int | None = None) -> Iterator[Value]:
    """Yield `work(item)` in order. BLAS is held to one thread meanwhile, or the two pools would compete."""
    if len(items) < 2:
        yield from map(work, items)
        return
    with ThreadpoolController().limit(limits=1, user_api="blas"), ThreadPoolExecutor(thread_count(threads)) as pool:
        yield from pool.map(work, items)
