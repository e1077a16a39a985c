"""Signal handlers that last for one block."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def handling(names: Iterable[str], handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Only the main thread can set handlers. A signal that is ignored, as under `nohup`, stays so."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in names if hasattr(signal, name)):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
