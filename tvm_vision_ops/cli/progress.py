"""What a terminal shows while a model compiles."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

QUIET_SECONDS, TICK_SECONDS = 2, 0.5


@contextmanager
def compiling(name: str) -> Iterator[Callable[[str], None]]:
    """A line with the stage and the time so far. Yields a function that sets the stage."""
    layout, is_done = "Compiling {desc}: {elapsed}{postfix}", threading.Event()
    options = {"bar_format": layout, "delay": QUIET_SECONDS, "miniters": 0}
    with tqdm(desc=name, leave=False, disable=None, **options) as line:

        def tick() -> None:
            while not is_done.wait(TICK_SECONDS):
                line.update(0)

        (clock := threading.Thread(target=tick)).start()
        try:
            yield lambda stage: line.set_postfix_str(stage, refresh=False)
        finally:
            is_done.set()
            clock.join()
