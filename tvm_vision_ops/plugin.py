"""The switch that lowers TVM's own operators through this package."""

from __future__ import annotations

from . import hosts
from .hosts import patches


class Enabled:
    """What `enable` returns. Leaving it as a context manager restores the lowering from before."""

    def __init__(self, was_enabled: bool) -> None:
        self._was_enabled = was_enabled

    def __enter__(self) -> None:
        enable()

    def __exit__(self, *exception: object) -> None:
        if not self._was_enabled:
            patches.undo(hosts.current().take_over)


def enable() -> Enabled:
    """From now on, builds lower TVM's own operators through this package, where it has them."""
    return Enabled(patches.apply(hosts.current().take_over))


def disable() -> None:
    """Undoes each change that this package has made to TVM. Built modules keep their kernels."""
    patches.undo_all()
