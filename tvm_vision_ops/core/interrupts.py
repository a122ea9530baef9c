"""Ctrl-C while TVM is calling back into Python."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _InterruptError(Exception):
    """TVM's callbacks pass an `Exception` on, but lose or garble a `KeyboardInterrupt`."""


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C the body ends in `KeyboardInterrupt`, whatever TVM makes of it on the way."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise _InterruptError

    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if was_interrupted:
            raise KeyboardInterrupt from None
