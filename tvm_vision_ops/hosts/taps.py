"""A model's layers, as Relay and Relax both describe them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .. import ops
from ..core.inputs import Inputs
from ..core.interop import Array
from ..core.operands import FLOATS, Spec
from ..core.operator import Call
from ..ir.compat import Expr, Target


class Tap(NamedTuple):
    """What a matrix is recorded from. Layers with equal taps share it."""

    x: Expr
    axes: tuple[int, ...] = ()  # the order that puts the features last, if they are not
    convolution: tuple[tuple[str, Any], ...] = ()  # `conv2d_hessian`'s keywords

    def call(self, x: Any) -> Call:
        return (
            ops.conv2d_hessian.describe(x, **dict(self.convolution))
            if self.convolution
            else ops.hessian.describe(x)
        )


class Layer(NamedTuple):
    kind: str
    weight_name: str | None
    tap: Tap
    weight: Expr
    weight_axes: tuple[int, ...]  # the order that puts its outputs first, and then H's columns


class PassedOver(NamedTuple):
    kind: str
    weight_name: str | None
    reason: str


type Run = Callable[[Sequence[Array]], list[Any]]


class Model(Protocol):
    inputs: Inputs
    found: list[Layer | PassedOver]  # in the order in which they run

    def build(self, taps: Sequence[Tap], target: Target, *, is_masked: bool) -> Run:
        """It gives each tap's matrix, followed by the shape of its tensor.

        If `is_masked`, a dense tap gives its tensor, and the shape which that was reshaped from.
        """

    def evaluate(self, weight: Expr) -> Array: ...


class Operand(NamedTuple):
    expr: Expr
    spec: Spec
    sources: set[str] | None  # the names of the weights that it comes from, if it is a constant
    sums_last: bool = True  # in a product: whether its last axis is summed, or the one before


def nested(kind: str) -> PassedOver:
    return PassedOver(kind, None, "it is inside a branch or another function")


def describe(
    kind: str, operands: Callable[[], Sequence[Operand]], attrs: Any
) -> Layer | PassedOver:
    """A call that depends on the model's inputs."""
    if kind not in ("dense", "matmul", "batch_matmul", "conv2d"):
        return PassedOver(kind, None, "only dense layers and 2-D convolutions are recorded")
    x, weight = operands()
    if x.sources is not None and kind != "conv2d":
        x, weight = weight, x
    if weight.sources is None:
        return PassedOver(kind, None, "its weight is neither a constant nor in params")
    name, shape = (
        next(iter(weight.sources)) if len(weight.sources) == 1 else None,
        weight.spec.shape,
    )
    if x.spec.dtype not in FLOATS:
        return PassedOver(kind, name, f"its input is {x.spec.dtype}")
    if kind == "conv2d":
        return _convolution(name, x.expr, weight, attrs)
    if any(type(extent) is not int or extent != 1 for extent in shape[:-2]):
        return PassedOver(kind, name, "it has a batch of weights")
    tap = Tap(x.expr, _summed_last(x))
    return Layer(kind, name, tap, weight.expr, _summed_last(weight) or tuple(range(len(shape))))


def _summed_last(operand: Operand) -> tuple[int, ...]:
    """The order of axes that puts the summed one last, or nothing if it is."""
    axes = range(len(operand.spec.shape))
    return () if operand.sums_last or len(axes) < 2 else (*axes[:-2], axes[-1], axes[-2])


def _convolution(name: str | None, x: Expr, weight: Operand, attrs: Any) -> Layer | PassedOver:
    layout, order = str(attrs.data_layout), str(attrs.kernel_layout)
    if layout not in ("NHWC", "NCHW") or sorted(order) != sorted("OIHW"):
        return PassedOver("conv2d", name, f"its layout is {layout} with {order}")
    options = {
        "kernel_size": tuple(weight.spec.shape[order.index(axis)] for axis in "HW"),
        "stride": tuple(map(int, attrs.strides)),
        "padding": tuple(map(int, attrs.padding)),
        "dilation": tuple(map(int, attrs.dilation)),
        "groups": int(attrs.groups),
        "layout": layout,
    }
    tap = Tap(x, convolution=tuple(options.items()))
    return Layer("conv2d", name, tap, weight.expr, tuple(map(order.index, "OIHW")))
