"""Errors that name the node at fault."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import tvm

from ..core.errors import last_line


class UnsupportedNodeError(tvm.error.OpNotImplemented, ValueError):
    """A node that cannot be imported."""


@contextmanager
def naming(name: str, kind: object) -> Iterator[None]:
    """Whatever goes wrong inside is put down to this node."""
    try:
        yield
    except UnsupportedNodeError:
        raise
    except Exception as error:
        message = f"cannot import node {name!r} ({kind}): {last_line(error)}"
        raise UnsupportedNodeError(message) from error
