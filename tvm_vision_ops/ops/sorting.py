"""topk and argsort. Of equal elements the earlier comes first, and NaN is above infinity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..core.operands import FLOATS, INTEGERS, Extent, Shape, Spec, Tensor, integer
from ..core.operator import Call, Operator, Requirement
from ..core.registry import public
from ..ir import Memory, Value
from .detection.geometry import infinity_key, is_number, score_key
from .scan import lines_along

MAX_LENGTH = 2**30  # places are numbered in 32 bits, with room to round up to whole vectors
_TOO_MANY = "k is more than the length of the axis"


@dataclass(frozen=True, eq=False)
class Ranking(Operator):
    """The first elements of each line in order, as their "values", their "indices", or both."""

    descending: bool
    dtype: str  # of the indices
    axis: int = -1
    returns: Sequence[str] = ("indices",)

    @property
    def result_count(self) -> int:
        return len(self.returns)

    def count(self, args: Sequence[Any]) -> ir.Index:
        """How many of each line's elements are wanted."""
        extent: ir.Index = args[0].shape[self.axis]
        return extent

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        shape = args[0].shape
        yield -len(shape) <= self.axis < len(shape), f"axis {self.axis} is out of range"
        yield shape[self.axis] <= MAX_LENGTH, "the axis has more than 2^30 elements"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        shape = list(args[0].shape)
        count, length = self.count(args), shape[self.axis]
        if isinstance(count, int) and isinstance(length, int) and count > length:
            raise ValueError(
                f"{self.name}: {_TOO_MANY}: {count} of {length}"
            )  # before any allocation
        shape[self.axis] = count
        return (tuple(shape),) * self.result_count

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return tuple(args[0].dtype if name == "values" else self.dtype for name in self.returns)

    def key(self, element: Value) -> Value:
        """An int32 or an int64. The highest comes first."""
        dtype, bits = element.dtype, ir.bits_of(element.dtype)
        if dtype in FLOATS:
            element = ir.let(element)
            key = ir.select(is_number(element), score_key(element), infinity_key(dtype) + 1)
        elif bits < 32 or dtype.startswith("int"):
            key = element.astype(f"int{max(bits, 32)}")
        else:
            key = ir.let(element.view(f"int{bits}")) ^ ir.var(-(2 ** (bits - 1)), f"int{bits}")
        return ir.let(key if self.descending else ir.let(key) ^ -1)

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        lines = Lines(self, args, results)
        for number in ir.loop(lines.count):
            line = lines[number]
            for i in ir.loop(lines.length):
                own, rank = self.key(line.x[i]), ir.var(0)
                for j in ir.loop(lines.length):
                    other = self.key(line.x[j])
                    rank += ir.select((other > own) | ((other == own) & (j < i)), 1, 0)
                with ir.when(rank < lines.wanted):
                    line.put(rank, i)


@dataclass(frozen=True)
class Line:
    x: Memory
    results: dict[str, Memory]

    def put(self, rank: Value, place: Value) -> None:
        for name, result in self.results.items():
            result[rank] = self.x[place] if name == "values" else place


class Lines:
    """One call: `count` lines of one `length`, of which so many elements are `wanted`."""

    def __init__(self, operator: Ranking, args: Sequence[Any], results: Sequence[Memory]) -> None:
        self._names = operator.returns
        self._arrays = [lines_along(array, operator.axis) for array in (args[0], *results)]
        outer, self.length, self._inner = self._arrays[0].shape
        self.count, self.wanted = outer * self._inner, self._arrays[1].shape[1]

    def __getitem__(self, number: Value) -> Line:
        outer, inner = ir.let(number // self._inner), ir.let(number % self._inner)
        x, *results = (array.row(outer).column(inner) for array in self._arrays)
        return Line(x, dict(zip(self._names, results, strict=True)))


class Argsort(Ranking):
    name = "argsort"
    operands = (Tensor("x", FLOATS + INTEGERS),)


class TopK(Ranking):
    name = "topk"
    operands = (*Argsort.operands, Extent("k", least=0))

    def count(self, args: Sequence[Any]) -> ir.Index:
        count: ir.Index = args[1]
        return count

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        yield args[1] >= 0, "k is negative"
        yield args[1] <= args[0].shape[self.axis], _TOO_MANY


@public(lambda shape, dtype: {"x": Spec(shape, dtype), "k": min(shape[-1], 100)})
def topk(x: Any, k: Any, axis: int = -1, *, largest: bool = True) -> Call:
    """The `k` largest elements along `axis`, or the smallest: (values, int64 indices), best first.

    Of equal elements the one with the lower index is the better. NaN is larger than infinity.
    """
    returns = "values", "indices"
    return TopK.shared(bool(largest), "int64", integer("axis", axis), returns), (x, k)


@public(lambda shape, dtype: {"x": Spec(shape, dtype)})
def argsort(x: Any, axis: int = -1, *, descending: bool = False) -> Call:
    """The int64 indices that sort `x` along `axis`.

    Equal elements keep their order, in both directions. NaN is larger than infinity.
    """
    return Argsort.shared(bool(descending), "int64", integer("axis", axis)), (x,)
