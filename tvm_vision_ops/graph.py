"""What Relay and Relax share: how a call sits in a graph, and when to take over one of TVM's."""

from __future__ import annotations

import dataclasses
import importlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import tvm

from . import ir, ops, strategy
from .ir.host import Target
from .ops.operands import SignatureError, Spec
from .ops.operator import Call, Operator

OPERATORS = {f"tvo.{name}": kind for name, kind in ops.KINDS.items()}

# Below these, `take` is better off fused with its neighbours. Relay's own runs on all threads.
TABLE_BYTES_LEAST, LOOKUPS_LEAST = (64 if ir.host.HAS_RELAY else 4) << 20, 256
# TVM's "fast" promises indices in range. Wrapping keeps that cheap, and reads nothing stray.
_TAKE_MODES = {"clip": "clip", "wrap": "wrap", "fast": "wrap"}


def models() -> Any:
    """The module that handles whole models of the installed TVM."""
    return importlib.import_module(f".{ir.host.GRAPH_LEVEL}.models", __package__)


def encode(call: Call, expr_type: type) -> tuple[str, str, list[Any]]:
    """A call as a node: its op's name, its attributes and constants as text, and its inputs."""
    operator, given = call
    args = operator.with_constants(given, expr_type)
    constants = {
        operand.name: arg
        for operand, arg in zip(operator.operands, args, strict=True)
        if not isinstance(arg, expr_type)
    }
    settings = json.dumps(dataclasses.asdict(operator) | constants)
    return f"tvo.{operator.name}", settings, [arg for arg in args if isinstance(arg, expr_type)]


def decode(name: str, settings: str, inputs: Iterable[Any]) -> Call:
    """The reverse of `encode`, with `inputs` in the tensors' places."""
    kind, values, tensors = OPERATORS[name], json.loads(settings), iter(inputs)
    names = {field.name for field in dataclasses.fields(kind)}
    operator = kind(**{key: values.pop(key) for key in names & values.keys()})
    args = (values[o.name] if o.name in values else next(tensors) for o in operator.operands)
    return operator, tuple(args)


def area_resize(x: Any, size: Any, attrs: Any) -> Call | None:
    """What `image.resize2d` with these attributes stands for, if it is an area resize."""
    coordinates = attrs.coordinate_transformation_mode
    is_whole = coordinates != "tf_crop_and_resize"
    if not (attrs.method == "area" and is_whole and attrs.layout in ("NHWC", "NCHW")):
        return None
    out_dtype, is_aligned = str(attrs.out_dtype or "") or None, coordinates == "align_corners"
    return ops.resize_area(
        x, size, layout=str(attrs.layout), align_corners=is_aligned, out_dtype=out_dtype
    )


def row_lookup(
    table: Any, indices: Any, specs: Sequence[Spec], axis: Any, mode: str
) -> Call | None:
    """What `take` stands for, if it picks enough rows of a table too large for the cache."""
    (rank, size), count = (
        (len(specs[0].shape), math.prod(specs[0].shape)),
        math.prod(specs[1].shape),
    )
    is_of_rows = rank == 1 if axis is None else int(axis) in (0, -rank)
    is_large = isinstance(size, int) and size * ir.bits_of(specs[0].dtype) // 8 >= TABLE_BYTES_LEAST
    is_few = isinstance(count, int) and count < LOOKUPS_LEAST
    if not is_of_rows or not is_large or is_few or mode not in _TAKE_MODES:
        return None
    return ops.gather(table, indices, mode=_TAKE_MODES[mode])


def takes_over(operator: Operator, specs: Sequence[Any], target: Target | None) -> bool:
    """Whether one of TVM's own calls has a kernel here. If `target` is None: on some target."""
    try:
        operator.check(operator.with_constants(specs, Spec))
    except SignatureError:
        return False
    return target is None or strategy.find_schedule(operator, target) is not None


def override(undo: ExitStack, name: str, attribute: str, wrap: Callable[[Any], Any]) -> None:
    """Replaces an attribute of one of TVM's ops by `wrap(its value)`, until `undo` closes."""
    op = tvm.ir.Op.get(name)

    def assign(value: Any) -> None:
        op.reset_attr(attribute)
        if value is not None:
            op.set_attr(attribute, value, 10)

    original = op.get_attr(attribute)
    assign(wrap(original))
    undo.callback(assign, original)
