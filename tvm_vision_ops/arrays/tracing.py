"""The array functions under `torch.compile` and `torch.export`.

Dynamo puts a whole call into its graph. When that is traced in turn, on tensors without data, each
kernel becomes a node of the custom operator `tvo::call`. This module is imported only then.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .. import arrays
from ..core import nodes
from ..core.operands import Spec
from ..core.operator import Operator
from .plans import check_out


@torch.compiler.allow_in_graph
def whole(name: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(arrays, name)(*args, **kwargs)


def run(operator: Operator, args: Sequence[Any], out: Any) -> Any:
    results = _call(*nodes.encode((operator, tuple(args)), torch.Tensor))
    if out is not None:
        check_out(out, len(results), tuple(results[0].shape), results[0].dtype)
        if operator.reads_result:
            raise NotImplementedError('out= with mode="skip" cannot be traced')
        return out.copy_(results[0])
    return results[0] if len(results) == 1 else tuple(results)


@torch.library.custom_op("tvo::call", mutates_args=())
def _call(name: str, settings: str, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    results = arrays.run(*_decode(name, settings, tuple(tensors)), None)
    return list(results) if isinstance(results, tuple) else [results]


@_call.register_fake
def _results(name: str, settings: str, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """The real call checks the arguments."""
    specs = (Spec(tuple(t.shape), str(t.dtype).removeprefix("torch.")) for t in tensors)
    operator, args = nodes.decode(name, settings, specs)
    shapes: list[Any] = list(operator.shapes(args))
    if operator.trimmed():
        shapes = [(torch.library.get_ctx().new_dynamic_size(), *shapes[0][1:])]
    pairs = zip(shapes, operator.dtypes(args), strict=False)
    return [tensors[0].new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in pairs]


def _decode(name: str, settings: str, tensors: Sequence[Any]) -> tuple[Operator, Sequence[Any]]:
    """With one instance of each operator, since its address finds its kernel."""
    operator, args = nodes.decode(name, settings, tensors)
    return _operators.setdefault(repr(operator), operator), args


_operators: dict[str, Operator] = {}
