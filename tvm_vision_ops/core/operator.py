"""The base of all operators."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from .. import ir
from . import stages
from .operands import Scalar, Shape, Spec, Tensor, describe
from .registry import KINDS

type Requirement = tuple[bool | ir.Value, str]


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator with its compile-time attributes.

    Methods take one argument per entry of `operands`: None for an absent one, a Python number for
    a constant, and otherwise something with a `shape` and a `dtype`. In `define`, tensors are
    `ir.Memory`, and thresholds and limits are `ir.Value`.
    """

    name: ClassVar[str]
    operands: ClassVar[tuple[Tensor | Scalar, ...]]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            assert cls.name not in KINDS, f"two operators are named {cls.name}"
            KINDS[cls.name] = cls

    @classmethod
    @functools.cache
    def shared(cls, *attributes: Any) -> Operator:
        """One instance for each set of attributes, so that its address finds its kernel."""
        return cls(*attributes)

    @property
    def result_count(self) -> int:
        return 1

    @property
    def reads_result(self) -> bool:
        """Whether part of what the result held before the call may stay."""
        return False

    def checks_as_it_writes(self, shape: Sequence[int], *, on_gpu: bool) -> bool:
        """Whether bad input may be found only after part of a result of `shape` is written."""
        return False

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        raise NotImplementedError

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        raise NotImplementedError

    def define(self, args: Sequence[Any], results: Sequence[ir.Memory]) -> None:
        """Emits the plain, serial definition. Every schedule gives the same answers."""
        raise NotImplementedError

    def trimmed(self) -> Operator | None:
        """For results that are (padded rows, their count): a variant that leaves out the padding.

        It is for callers that go on to cut the rows at the count.
        """
        return None

    def for_any_size(self) -> Operator:
        """One instance for all that differ only in extents that the kernel reads off a result."""
        return self

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        """What must hold of the shapes, each with the error for when it does not."""
        first_seen: dict[str, tuple[str, ir.Index]] = {}
        for operand, arg in zip(self.operands, args, strict=True):
            if not isinstance(arg, Spec):
                continue
            if isinstance(operand, Scalar):
                yield math.prod(arg.shape) == 1, f"{operand.name} must have one element"
                continue
            layout = operand.layout(arg.shape)
            for axis, extent in zip(layout, arg.shape, strict=False):
                if isinstance(axis, int):
                    yield extent == axis, f"{operand.name} must have shape {describe(layout)}"
                elif axis in first_seen:
                    other, expected = first_seen[axis]
                    yield extent == expected, f"{operand.name} and {other} disagree on '{axis}'"
                else:
                    first_seen[axis] = operand.name, extent

    def with_constants(self, args: Sequence[Any], tensor_type: type) -> list[Any]:
        """`args`, checked to be tensors of `tensor_type` or else made plain Python numbers."""
        checked = []
        for operand, arg in zip(self.operands, args, strict=True):
            if isinstance(arg, tensor_type) or (arg is None and operand.optional):
                checked.append(arg)
            elif isinstance(operand, Scalar):
                checked.append(operand.constant(arg))
            else:
                raise TypeError(f"{operand.name} must be a {tensor_type.__name__}: {type(arg)}")
        return checked

    def check(self, args: Sequence[Any]) -> list[tuple[ir.Value, str]]:
        """Raises for what is wrong with `args`, and returns the checks left for run time."""
        specs = [(o, a) for o, a in zip(self.operands, args, strict=True) if isinstance(a, Spec)]
        for operand, spec in specs:
            operand.check(spec)
        deferred = []
        for holds, message in self.requirements(args):
            condition = ir.as_value(holds, "bool")
            if condition.static is None:
                deferred.append((condition, f"{self.name}: {message}"))
            elif not condition.static:
                got = ", ".join(f"{operand.name} {describe(spec.shape)}" for operand, spec in specs)
                raise ValueError(f"{self.name}: {message} (got {got})")
        return deferred

    def results(self, args: Sequence[Any]) -> list[Spec]:
        self.check(args)
        return [Spec(*pair) for pair in zip(self.shapes(args), self.dtypes(args), strict=True)]


class Regular(Operator):
    """An operator of one result, whose elements are formulas. It is defined once, in `stages`."""

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        """The result's last stage. The tensors in `args` are TE's, or `ir.Memory`."""
        raise NotImplementedError

    def define(self, args: Sequence[Any], results: Sequence[ir.Memory]) -> None:
        (out,) = results
        last = self.compute(args, Spec(tuple(out.shape), out.dtype))
        for at in stages.positions(out.shape):
            out[at] = stages.read(last, *at)


type Call = tuple[Operator, tuple[Any, ...]]
