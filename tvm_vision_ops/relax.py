"""The operators in Relax graphs. They need no `enable()`.

Results of data-dependent size come trimmed, with a count, as from Relax's own all-class NMS.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .core import registry
from .hosts.relax.dispatch import Dispatch as Dispatch
from .hosts.relax.nodes import make_node

if TYPE_CHECKING:
    from .ops import *  # noqa: F403 (for their signatures)

globals().update(registry.functions(lambda call: lambda *a, **k: make_node(call(*a, **k))))
