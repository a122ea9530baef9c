"""Changes to another library that can be undone."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from typing import Any

import tvm


class Patches(ExitStack):
    """Closing it undoes them, the latest first."""

    def item(self, table: MutableMapping[str, Any], key: str, value: Any) -> None:
        if key in table:
            self.callback(table.__setitem__, key, table[key])
        else:
            self.callback(table.pop, key)
        table[key] = value

    def attribute(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        """Replaces an attribute by `wrap(its value)`."""
        self.attribute(owner, name, wrap(getattr(owner, name)))

    def wrap_op(self, name: str, attribute: str, wrap: Callable[[Any], Any]) -> None:
        """Replaces an attribute of one of TVM's ops by `wrap(its value, or None)`."""
        op = tvm.ir.Op.get(name)

        def assign(value: Any) -> None:
            op.reset_attr(attribute)
            if value is not None:
                op.set_attr(attribute, value, 10)

        original = op.get_attr(attribute)
        assign(wrap(original))
        self.callback(assign, original)
