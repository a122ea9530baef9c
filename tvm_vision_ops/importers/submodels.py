"""Some ONNX nodes, imported as a model of their own, for use inside another import."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import onnx
from onnx import helper

from ..core.interop import Array
from ..core.operands import Spec
from ..ir.compat import Expr
from .simplifying import simplified


class Type(NamedTuple):
    shape: tuple[int | None, ...]  # with None for a dynamic extent
    dtype: str

    @classmethod
    def of(cls, spec: Spec) -> Type:
        return cls(tuple(n if isinstance(n, int) else None for n in spec.shape), spec.dtype)

    def covering(self, other: Type) -> Type:
        if (len(self.shape), self.dtype) != (len(other.shape), other.dtype):
            raise NotImplementedError("a carried tensor changes its rank or its dtype")
        pairs = zip(self.shape, other.shape, strict=True)
        return Type(tuple(a if a == b else None for a, b in pairs), self.dtype)


class Host(Protocol):
    def type_of(self, tensor: Expr) -> Type: ...

    def array_of(self, tensor: Expr) -> Array | None:
        """None unless it is a constant."""

    def constant(self, array: Array) -> Expr: ...

    def convert(self, model: onnx.ModelProto) -> Any: ...

    def outputs_of(self, module: Any) -> list[Spec]: ...

    def call(self, module: Any, arguments: Sequence[Expr]) -> Expr: ...

    def repeat(
        self, step: Any, types: Sequence[Type], states: Sequence[Expr], invariants: Sequence[Expr]
    ) -> list[Expr]:
        """Applies the module `step` while the first state holds. Returns the last states."""


def module_of(
    host: Host,
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Type],
    outputs: Sequence[str],
    opset: int,
    initializers: Sequence[onnx.TensorProto] = (),
) -> Any:
    declared = [_declared(name, given) for name, given in inputs.items()]
    results = list(map(helper.make_empty_tensor_value_info, outputs))
    graph = helper.make_graph(nodes, "submodel", declared, results, initializers)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return host.convert(simplified(helper.make_model(graph, opset_imports=opsets)))


def _declared(name: str, given: Type) -> onnx.ValueInfoProto:
    shape = [f"{name}_{axis}" if n is None else n for axis, n in enumerate(given.shape)]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(given.dtype))
    return helper.make_tensor_value_info(name, element, shape)
