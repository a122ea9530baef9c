"""The graph compilers: a folder for each, behind the protocol in `base.py`, and what they share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..ir import compat

if TYPE_CHECKING:
    from .base import Host


def current() -> Host:
    """The installed TVM's host. Loading it registers this package's nodes there."""
    if compat.HAS_RELAY:
        from .relay import host as relay

        return relay
    from .relax import host as relax

    return relax
