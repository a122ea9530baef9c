"""The patches to TVM that are in force. Each host's `patches.py` says what they change.

They come in groups: that of `enable()`, and those that this package's own nodes need without it,
which are applied when first needed. No two groups change the same thing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

from ..core.patching import Patches

type Group = Callable[[Patches], None]

_applied: dict[Group, Patches] = {}
_lock = threading.RLock()


def apply(group: Group) -> bool:
    """Applies a group, unless it is in force. Returns whether it was."""
    with _lock:
        if not (was_applied := group in _applied):
            with Patches() as patches:  # so that a failure leaves none of them
                group(patches)
                _applied[group] = patches.pop_all()
        return was_applied


def undo(group: Group) -> None:
    with _lock:
        if group in _applied:
            _applied.pop(group).close()


def undo_all() -> None:
    for group in reversed(list(_applied)):
        undo(group)
