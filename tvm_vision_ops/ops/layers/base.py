"""What all layers share: tensors that are read through views, and an epilogue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ... import ir
from ...core import extents, formulas
from ...core.formulas import Formula
from ...core.operands import Shape, Tensor
from ...core.operator import Operator, Requirement
from ...core.views import Recipe, View
from ...ir import Index

DTYPE = "float32"


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer(Operator):
    """The first `sources` tensors are its input, joined along their last axis. Its weights follow,
    and then the tensors of its epilogue. Images are channels-last, and the result is row-major.
    """

    views: Sequence[Recipe]
    sources: int = 1
    epilogue: Formula = formulas.IDENTITY

    @property
    def operands(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(Tensor(f"tensor{i}", (DTYPE,)) for i in range(len(self.views)))

    def shape(self, views: Sequence[View]) -> Shape:
        """The result's shape."""
        raise NotImplementedError

    def views_of(self, args: Sequence[Any]) -> list[View]:
        return [View.of(arg.shape, recipe) for arg, recipe in zip(args, self.views, strict=True)]

    def channels(self, views: Sequence[View]) -> Index:
        return sum(view.shape[-1] for view in views[: self.sources])

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return (tuple(map(extents.folded, self.shape(self.views_of(args)))),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (DTYPE,)

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        views = self.views_of(args)
        for condition in (condition for view in views for condition in view.conditions):
            yield condition, "a reshape changes the number of elements"
        yield from self.agreements(views)

    def agreements(self, views: Sequence[View]) -> Iterator[Requirement]:
        """What must hold between the shapes of the views."""
        for view in views[1 : self.sources]:
            for a, b in zip(view.shape[:-1], views[0].shape, strict=False):
                yield a == b, "concatenated tensors differ in shape"
        for place in formulas.tensors_of(self.epilogue):
            for a, b in zip(views[place].shape, self.shape(views), strict=True):
                yield extents.same(a, 1) or a == b, "elementwise operands differ in shape"


class Window(NamedTuple):
    """How a window slides along one axis of an image."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, extent: Index) -> Index:
        """How many it takes."""
        slack = self.before + self.after - self.span + self.stride
        return extents.floor_div(extent + slack, self.stride)


@dataclass(frozen=True, eq=False, kw_only=True)
class Windowed(Layer):
    """Each pixel of the result comes from a window of the input."""

    windows: Sequence[Sequence[int]]  # down and across

    @property
    def window(self) -> tuple[Window, Window]:
        return Window(*self.windows[0]), Window(*self.windows[1])

    def shape(self, views: Sequence[View]) -> Shape:
        (batch, height, width, _), (down, across) = views[0].shape, self.window
        return batch, down.positions(height), across.positions(width), self.channels(views)

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        """For an image that is too small, one that can be allocated, so that the kernel objects."""
        ((batch, *sides, channels),) = super().shapes(args)
        return ((batch, *(extents.folded(ir.maximum(n, 1)) for n in sides), channels),)

    def agreements(self, views: Sequence[View]) -> Iterator[Requirement]:
        yield from super().agreements(views)
        for count in self.shape(views)[1:3]:
            yield ir.as_value(count) > 0, "the image is smaller than the window"
