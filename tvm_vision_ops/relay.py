"""The operators in Relay graphs. They need no `enable()`.

Results of data-dependent size come padded, with a count, so the graph executor can run them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .core import registry
from .hosts.relay.nodes import make_node

if TYPE_CHECKING:
    from .ops import *  # noqa: F403 (for their signatures)

globals().update(registry.functions(lambda call: lambda *a, **k: make_node(call(*a, **k))))
