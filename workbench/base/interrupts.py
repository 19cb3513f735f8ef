"""Holding interrupts back for a moment.

Python runs a signal's handler between any two calls, and the handler may raise: Ctrl+C's does, and
so do those with which programs end on SIGTERM or time out on SIGALRM.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_SIGNALS = [getattr(signal, n) for n in ("SIGALRM", "SIGTERM", "SIGINT") if hasattr(signal, n)]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a brief change that must not be left half made. An interrupt comes when the block ends.

    >>> try:
    ...     with uninterrupted():
    ...         signal.raise_signal(signal.SIGINT)
    ...         print("finished")
    ... except KeyboardInterrupt:
    ...     print("interrupted")
    finished
    interrupted
    """
    if threading.current_thread() is not threading.main_thread():
        yield  # no interrupt can be raised here
        return
    usual = {n: handler for n in _SIGNALS if callable(handler := signal.getsignal(n))}
    held_back: dict[int, FrameType | None] = {}
    is_over = False

    def hold_back(number: int, frame: FrameType | None) -> None:
        if is_over:  # an interrupt came before every handler had been put back
            usual[number](number, frame)
        else:
            held_back[number] = frame

    try:
        for number in usual:
            signal.signal(number, hold_back)
        yield
    finally:
        is_over = True
        with ExitStack() as handlers:  # each is called, even if another raises
            for number, frame in held_back.items():
                handlers.callback(usual[number], number, frame)
            for number, handler in usual.items():
                signal.signal(number, handler)
