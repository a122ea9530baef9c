"""One kernel, as tuning knows it: an operator, the types of its arguments, and a target."""

from __future__ import annotations

import dataclasses
import json
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any, NamedTuple, Self

from .. import ir
from ..ir.compat import Stmt, Target
from .nodes import PREFIX
from .operands import Extent, Spec, Tensor
from .operator import Operator
from .registry import KINDS

# Attributes in which the interfaces spell one kernel differently.
_SPELLING = frozenset({"pads", "stock", "relay", "dtype", "out_dtype"})
_TENSOR, SYMBOLIC = "TENSOR", "?"

Extents = tuple[int | None, ...]  # None is one that is not known


def target_key(target: Target) -> str:
    """The part of `target` that says which processor it is, in a form that `Target` reads."""
    names = "mcpu", "arch", "model", "mtriple"
    parts: dict[str, Any] = {n: str(target.attrs[n]) for n in names if n in target.attrs}
    if parts.get("mtriple", "").startswith(platform.machine()):
        del parts["mtriple"]  # TVM fills it in, and each build of TVM names its own vendor
    if "mattr" in target.attrs:
        parts["mattr"] = sorted(map(str, target.attrs["mattr"]))
    return json.dumps({"kind": target.kind.name} | parts)


def extents_of(operator: Operator, specs: Sequence[Any]) -> Extents:
    """Those of the tensors that can vary, and those that the result is asked to have."""
    extents: list[Any] = []
    for operand, spec in zip(operator.operands, specs, strict=True):
        if isinstance(operand, Tensor) and spec and not operand.is_packed:
            axes = zip_longest(spec.shape, operand.layout(spec.shape))
            extents += [extent for extent, axis in axes if type(axis) is not int]
        elif isinstance(operand, Extent) and not operand.optional:
            extents.append(spec)
    return tuple([n if type(n) is int else None for n in extents])


def _is_packed(operand: Any) -> bool:
    return isinstance(operand, Tensor) and operand.is_packed


class Workload(NamedTuple):
    """Plain data, laid out as the name and the arguments of an AutoTVM task.

    An argument is None, a number, SYMBOLIC, or (_TENSOR, shape, dtype) with None for each extent
    that is not known.
    """

    name: str
    target: str
    attributes: str
    arguments: tuple[Any, ...]

    @classmethod
    def of(cls, operator: Operator, specs: Sequence[Any], target: Target) -> Workload:
        """It leaves out how constant weights are packed, and their size: both follow the knobs."""

        def plain(operand: Any, arg: Any) -> Any:
            if not isinstance(arg, Spec):
                return SYMBOLIC if isinstance(arg, ir.Value) else arg
            known = (
                n if isinstance(n, int) and not _is_packed(operand) else None for n in arg.shape
            )
            return _TENSOR, tuple(known), arg.dtype

        attributes = dataclasses.asdict(operator)
        attributes |= {"packing": {}} if attributes.get("packing") else {}
        arguments = tuple(map(plain, operator.operands, specs))
        return cls(PREFIX + operator.name, target_key(target), json.dumps(attributes), arguments)

    @classmethod
    def from_task(cls, name: str, task_args: Sequence[Any]) -> Workload:
        """`task_args` may have been through JSON, which makes lists of tuples."""
        target, attributes, *arguments = task_args
        plain = (
            (a[0], tuple(a[1]), a[2]) if isinstance(a, (list, tuple)) else a for a in arguments
        )
        return cls(name, target, attributes, tuple(plain))

    @property
    def task_args(self) -> tuple[Any, ...]:
        return self.target, self.attributes, *self.arguments

    @property
    def operator(self) -> Operator:
        return KINDS[self.name.removeprefix(PREFIX)](**json.loads(self.attributes))

    def specs(self) -> list[Any]:
        """The arguments, with a new variable for each that is not known."""

        def extent(n: Any) -> Any:
            return ir.Value(ir.compat.tir.Var("n", ir.INDEX)) if n in (None, SYMBOLIC) else n

        def spec(arg: Any) -> Any:
            if isinstance(arg, tuple):
                return Spec(tuple(map(extent, arg[1])), arg[2])
            return arg and extent(arg)

        return list(map(spec, self.arguments))

    @property
    def family(self) -> str:
        """All that a record must share with a kernel to serve it, but for the `extents`.

        Thresholds and limits are no part of it.
        """
        operator = self.operator
        # From the operator, so that a record older than an attribute has its default.
        attributes = {k: v for k, v in dataclasses.asdict(operator).items() if k not in _SPELLING}
        types = [arg and (arg[2], len(arg[1])) for arg in self._tensors()]
        return json.dumps(
            [self.name, self.target, attributes, types, operator.dtypes(self.specs())]
        )

    @property
    def extents(self) -> Extents:
        return extents_of(self.operator, self.specs())

    def _tensors(self) -> list[Any]:
        pairs = zip(self.operator.operands, self.arguments, strict=True)
        return [arg for operand, arg in pairs if isinstance(operand, Tensor)]

    def __str__(self) -> str:
        tensors = [arg for arg in self._tensors() if arg]
        shapes = ("x".join("?" if n is None else str(n) for n in arg[1]) for arg in tensors)
        return f"{self.name.removeprefix(PREFIX)} {tensors[0][2]} {', '.join(shapes)}"


class Observer:
    """Is shown each use of a kernel, while it is watching."""

    def lowered(self, workload: Workload, args: Sequence[Any]) -> Stmt:
        """A statement to run before a kernel. `args` are as for `strategy.kernel`."""
        raise NotImplementedError

    def called(self, operator: Operator, args: Sequence[Any]) -> None:
        """A call of an array function on the CPU."""

    @contextmanager
    def watching(self) -> Iterator[Self]:
        observers.append(self)
        clear_caches()
        try:
            yield self
        finally:
            observers.remove(self)
            clear_caches()


observers: list[Observer] = []
caches: list[Callable[[], None]] = []  # each clears one, in which a workload's kernel is settled


def clear_caches() -> None:
    for clear in caches:
        clear()
