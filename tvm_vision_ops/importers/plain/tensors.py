"""ONNX nodes, written as formulas. They are those that have one form in every opset."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir

type Operand = Tensor | float | Sequence[float] | np.ndarray[Any, Any]
type Rule = Callable[[Call], Sequence[Tensor] | None]

_SINCE_AXES_ARE_INPUTS = {"Sum": 13, "Max": 18, "Min": 18, "Prod": 18}
_SINCE_ALLOWZERO = 14
_FINAL = "tvo.final"


def calls(model: Any) -> Iterator[Call]:
    """A call for each node there is now, but for those in loops, which become their own models."""
    nodes = onnx_ir.traversal.RecursiveGraphIterator(
        model.graph, recursive=lambda node: node.op_type != "Loop"
    )
    return (Call(node, model.opset_imports.get("", 1)) for node in list(nodes))


class Call:
    """A node that a rule reads, and the nodes that it makes in its place."""

    def __init__(self, node: Any, opset: int) -> None:
        self.node, self.opset, self.made = node, opset, list[Any]()
        self.kind: str = f"{node.domain}.{node.op_type}".removeprefix(".")
        self.name = str(node.name or node.outputs[0].name)
        self.is_final, self.has_changed = _FINAL in node.meta, False

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: given.value for name, given in self.node.attributes.items()}

    @property
    def inputs(self) -> list[Tensor]:
        """The inputs that are given."""
        return [self[place] for place, value in enumerate(self.node.inputs) if value is not None]

    def __getitem__(self, place: int) -> Tensor:
        value = self.node.inputs[place]
        return Tensor(
            self, value, np.dtype("float32") if value.dtype is None else value.dtype.numpy()
        )

    @property
    def is_typed(self) -> bool:
        """Whether the inputs' dtypes are known. One that is not is taken for float32."""
        return all(x.value.dtype is not None for x in self.inputs)

    @property
    def is_ranked(self) -> bool:
        """Whether the inputs' dtypes and ranks are known."""
        return self.is_typed and all(x.shape is not None for x in self.inputs)

    def optional(self, place: int) -> Tensor | None:
        """None for an input that is left out, or is empty."""
        is_given = place < len(self.node.inputs) and self.node.inputs[place] is not None
        return self[place] if is_given and self[place].shape != (0,) else None

    def set(self, **attributes: Any) -> None:
        """Changes the node itself. None removes an attribute."""
        for name in attributes:
            self.node.attributes.pop(name, None)
        for attribute in onnx_ir.convenience.convert_attributes(attributes):
            self.node.attributes.add(attribute)

    def constant(self, value: Any, dtype: Any) -> Tensor:
        array = np.asarray(value, dtype)
        return self.make("Constant", [], array.dtype, value=onnx_ir.tensor(array))

    def make(self, kind: str, inputs: Sequence[Tensor], dtype: Any, **attributes: Any) -> Tensor:
        name = f"{self.name}/{kind}_{len(self.made)}"
        self.made.append(
            node := onnx_ir.node(kind, [x.value for x in inputs], attributes, name=name)
        )
        node.outputs[0].name = name
        return Tensor(self, node.outputs[0], np.dtype(dtype))

    def again(self, *inputs: Tensor, **changes: Any) -> Tensor:
        """The same node on other inputs, which then goes to the host as it is."""
        result = inputs[0].apply(self.kind, *inputs[1:], **self.attributes | changes)
        self.made[-1].meta[_FINAL] = True
        return result

    def substitute(self, inputs: Mapping[int, Tensor]) -> None:
        """Gives the node itself other inputs, by their places."""
        self.node.prepend(self.made)
        for place, tensor in inputs.items():
            self.node.replace_input_with(place, tensor.value)
        self.has_changed = True

    def finish(self) -> None:
        """The node itself goes to the host as it now is."""
        self.node.meta[_FINAL] = True

    def replace(self, results: Sequence[Tensor]) -> None:
        node = self.node
        values = [result.apply("Identity").value for result in results]
        onnx_ir.convenience.replace_nodes_and_values(
            node.graph, node, [node], self.made, node.outputs[: len(values)], values
        )


def _binary(kind: str, *, flipped: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        a, b = (self.like(other), self) if flipped else (self, self.like(other))
        is_test = kind in ("Less", "Greater", "Equal")
        return self.call.make(kind, [a, b], bool if is_test else self.dtype)

    return method


class Tensor:
    """A number beside a tensor takes its dtype. Only a node's own inputs know their shapes."""

    def __init__(self, call: Call, value: Any, dtype: np.dtype[Any]) -> None:
        self.call, self.value, self.dtype = call, value, dtype

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("Add", "Sub", "Mul", "Div"))
    __rsub__ = _binary("Sub", flipped=True)
    __lt__, __gt__, equals = map(_binary, ("Less", "Greater", "Equal"))
    __and__, __or__, minimum, maximum = map(_binary, ("And", "Or", "Min", "Max"))

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """With None for a dynamic extent, and None itself if the rank is not known."""
        known = self.value.shape
        return None if known is None else tuple(n if isinstance(n, int) else None for n in known)

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise NotImplementedError("the rank of an input is not known")
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape

    @property
    def array(self) -> Any:
        """None unless it is a constant."""
        tensor = onnx_ir.convenience.get_const_tensor(self.value)
        return None if tensor is None else tensor.numpy()

    def static_shape(self, name: str) -> list[int]:
        if self.shape is None or None in self.shape:
            raise NotImplementedError(f"{name} must have a static shape")
        return [n or 0 for n in self.shape]

    def numbers(self, name: str) -> list[Any]:
        if self.array is None:
            raise NotImplementedError(f"{name} must be a constant")
        return list(self.array.tolist())

    def like(self, other: Operand) -> Tensor:
        return other if isinstance(other, Tensor) else self.call.constant(other, self.dtype)

    def apply(self, kind: str, *others: Tensor, **attributes: Any) -> Tensor:
        return self.call.make(kind, [self, *others], self.dtype, **attributes)

    def sibling(self, dtype: Any) -> Tensor:
        """A further result of the node that made this one."""
        node = self.value.producer()
        node.resize_outputs(len(node.outputs) + 1)
        node.outputs[-1].name = f"{node.name}:{len(node.outputs)}"
        return Tensor(self.call, node.outputs[-1], np.dtype(dtype))

    def astype(self, dtype: Any) -> Tensor:
        to = onnx_ir.DataType.from_numpy(np.dtype(dtype))
        return self.call.make("Cast", [self], dtype, to=int(to))

    def clip(self, low: Operand, high: Operand) -> Tensor:
        return self.maximum(low).minimum(high)

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """`other` where `condition` holds, and this tensor elsewhere."""
        return self.call.make("Where", [condition, self.like(other), self], self.dtype)

    def take(self, indices: Tensor | int | Sequence[int], axis: int = 0) -> Tensor:
        picks = (
            indices.astype("int64")
            if isinstance(indices, Tensor)
            else self.call.constant(indices, "int64")
        )
        taken = self.apply("Gather", picks, axis=axis)
        self.call.made[-1].meta[_FINAL] = True  # a rule's own indices need no check
        return taken

    def arange(self) -> Tensor:
        return self.like(0).apply("Range", self, self.like(1))

    def extents(self) -> Tensor:
        return self.call.make("Shape", [self], "int64")

    def extent(self, axis: int) -> Tensor:
        known = self.shape and self.shape[axis]
        return self.call.constant(known, "int64") if known else self.extents().take(axis)

    def reshape(self, shape: Sequence[Tensor | int], *, allowzero: bool = False) -> Tensor:
        """A -1 takes what is left. A 0 keeps that extent, but for `allowzero` from opset 14 on."""
        vectors = [
            n.reshape([1]) if isinstance(n, Tensor) else self.call.constant([n], "int64")
            for n in shape
        ]
        options = {"allowzero": 1} if allowzero and self.call.opset >= _SINCE_ALLOWZERO else {}
        return self.apply("Reshape", self.call.make("Concat", vectors, "int64", axis=0), **options)

    def sum(self, axis: int, *, keepdims: bool = False) -> Tensor:
        return self.reduce("Sum", axis, keepdims=keepdims)

    def reduce(self, kind: str, *axes: int, keepdims: bool = False) -> Tensor:
        if self.call.opset < _SINCE_AXES_ARE_INPUTS[kind]:
            return self.apply(f"Reduce{kind}", axes=axes, keepdims=int(keepdims))
        named = self.call.constant(axes, "int64")
        return self.apply(f"Reduce{kind}", named, keepdims=int(keepdims))

    def rounded(self) -> Tensor:
        """To the nearest integer, and of two to the even one, for numbers of up to 2^21.

        The addition does the rounding. It reads the tensor only once, since TVM copies a fused
        formula for each use, and a chain of quantised nodes would grow exponentially.
        """
        shift = 3 << (np.finfo(self.dtype).nmant - 1)
        return ((self.clip(-(2**21), 2**21) + shift).astype("int64") - shift).astype(self.dtype)
