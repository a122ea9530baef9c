"""How a call sits in a graph, on either host: a node `tvo.NAME`, with its settings as text."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from .operator import Call
from .registry import KINDS

PREFIX = "tvo."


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
    return PREFIX + operator.name, settings, [arg for arg in args if isinstance(arg, expr_type)]


def decode(name: str, settings: str, inputs: Iterable[Any]) -> Call:
    """The reverse of `encode`, with `inputs` in the tensors' places."""
    kind, values, tensors = KINDS[name.removeprefix(PREFIX)], json.loads(settings), iter(inputs)
    names = {field.name for field in dataclasses.fields(kind)}
    operator = kind(**{key: values.pop(key) for key in names & values.keys()})
    args = (values[o.name] if o.name in values else next(tensors) for o in operator.operands)
    return operator, tuple(args)
