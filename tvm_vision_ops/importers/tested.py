"""Refuses each node, attribute and dtype that no test has shown to be right on this host.

`tested.json` lists the features of the others, for each host and kind of node. `make onnx-table`
writes it, from the cases in `tests/corpus` that give the right results.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from importlib import resources
from typing import Any

import onnx

from ..ir import compat
from . import errors
from .plain.tensors import Call, calls

FILE = resources.files(__package__) / "tested.json"
_FREE_TEXT = {"equation"}
# These hand their tensors on, or only measure them, so their dtypes do not matter.
_OF_ANY_DTYPE = re.compile(
    r"Identity|Flatten|Shape|Size|Loop|Sequence\w+|SplitToSequence|ConcatFromSequence"
)


@functools.cache
def _tested() -> dict[str, set[str]]:
    listed = json.loads(FILE.read_text())[compat.GRAPH_LEVEL]
    return {kind: set(features.split()) for kind, features in listed.items()}


def require_attributes(model: Any) -> None:
    """Checks the nodes as they are given, since a rule would pass over an unknown attribute."""
    _require(model, _attributes)


def require_nodes(model: Any) -> None:
    """Checks the attributes and the dtypes of the nodes that go to the host."""
    _require(model, lambda call: (*_attributes(call), *_dtypes(call)))


def _require(model: Any, features: Callable[[Call], Iterable[str]]) -> None:
    for call in calls(model):
        with errors.naming(call.name, call.node.op_type):
            require(call.kind, list(features(call)))


def require(kind: str, features: list[str]) -> None:
    known, where = _tested().get(kind), compat.GRAPH_LEVEL.title()
    if known is None:
        raise NotImplementedError(f"this kind of node is not supported on {where}")
    if untested := [feature for feature in features if feature not in known]:
        raise NotImplementedError(f"on {where}, it is not supported with {', '.join(untested)}")


def _schema(call: Call, opset: int) -> Any:
    is_standard = not call.node.domain and onnx.defs.has(call.kind, call.opset)
    return onnx.defs.get_schema(call.kind, opset) if is_standard else None


def _attributes(call: Call) -> Iterator[str]:
    """The attributes that are not at their defaults. A choice among cases comes with its value."""
    declared = schema.attributes if (schema := _schema(call, call.opset)) else {}
    for name, value in call.attributes.items():
        default = declared[name].default_value if name in declared else None
        usual = onnx.helper.get_attribute_value(default) if default and default.type else None
        if isinstance(value, str) and name not in _FREE_TEXT:
            yield from [f"{name}={value}"] * (value.encode() != usual)
        elif name == "to":
            yield f"to={onnx.helper.tensor_dtype_to_np_dtype(value)}"
        elif usual is None or not isinstance(value, (int, float)) or value != usual:
            yield name


def _dtypes(call: Call) -> Iterator[str]:
    """Each input's dtype, under the name of its type in ONNX's latest schema."""
    if _OF_ANY_DTYPE.fullmatch(call.kind):
        return
    schema = _schema(call, onnx.defs.onnx_opset_version())
    formal = [each.type_str for each in schema.inputs] if schema else ["T"]
    for place, value in enumerate(call.node.inputs):
        name = formal[min(place, len(formal) - 1)]
        if value is not None and value.dtype is not None and "(" not in name:
            yield f"{name}={value.dtype.numpy()}"
