"""The pass that makes the samplers of a Relay network channels-last."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import tvm
from tvm import relay

from ....core.patching import Patches
from ....ir.compat import Expr
from ...layers import layouts
from .. import nodes, stock
from ..lowering import spec_of

_ATTRIBUTE = "FTvoChannelsLast"


def channels_last(module: Any, target: Any) -> Any:
    with target:
        return relay.transform.Legalize(_ATTRIBUTE)(module)


def mark_samplers(patches: Patches) -> None:
    for name in stock.SAMPLERS:
        patches.wrap_op(name, _ATTRIBUTE, lambda _, name=name: partial(_rewritten, name))  # type: ignore[misc]


def _rewritten(name: str, attrs: Any, inputs: Sequence[Expr], types: Sequence[Any]) -> Expr | None:
    if name in layouts.NODES:
        call, image = nodes.decode(name, attrs, inputs[0].fields), types[0].fields[0]
    elif replacement := stock.replacement(name, attrs, inputs, types, tvm.target.Target.current()):
        call, image = replacement, types[0]
    else:
        return None
    if isinstance(call[1][0], (relay.Var, relay.Constant)):
        return None
    return layouts.channels_last(call, spec_of(image), nodes.make_node, relay.transpose)


for _name in layouts.NODES:
    tvm.ir.register_op_attr(_name, _ATTRIBUTE, partial(_rewritten, _name))
