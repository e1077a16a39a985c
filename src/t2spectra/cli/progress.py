"""The progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from t2spectra.core.parallel import Progress, no_progress


@contextmanager
def progress_bar(log_lines: bool = False) -> Iterator[Progress]:
    """A bar on standard error that follows the current stage. Off a terminal: nothing, or a line for each update."""
    if not sys.stderr.isatty():
        yield _log_line if log_lines else no_progress
        return
    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage, done, total: bar.update(task, description=markup.escape(stage), completed=done, total=total)


def _log_line(stage: str, done: int, total: int) -> None:
    print(f"{stage}: {done}/{total}", file=sys.stderr, flush=True)
