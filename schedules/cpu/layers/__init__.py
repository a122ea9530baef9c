"""The schedules of a network's layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops import layers

from .. import llvm
from ..primitives.machine import Machine
from . import direct, elementwise, packing, resize, rows, windows, winograd
from .operands import Output, Tensor

Kernel = Callable[[Any, Machine, Sequence[Tensor], Output], None]


def _schedule(
    kernel: Kernel, layer: Any, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    machine = Machine(target, (getattr(layer, "packing", None) or {}).get("lanes"))
    views = layer.views_of(args)
    tensors = [Tensor(array.flatten(), view) for array, view in zip(args, views, strict=True)]
    for extent, expected in zip(results[0].shape, shape := layer.shape(views), strict=True):
        ir.require(
            extent == expected, f"{layer.name}: the result has another shape than the graph's"
        )
    with llvm.kernel(), ir.when(results[0].size > 0):
        output = Output(machine, results[0], shape, layer.epilogue, tensors)
        kernel(layer, machine, tensors, output)


def _conv(layer: layers.Conv, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    is_winograd = layer.packing and layer.packing["winograd"]
    (winograd.conv if is_winograd else direct.conv)(layer, machine, tensors, output)


_KERNELS: dict[type[layers.Layer], Kernel] = {
    layers.Conv: _conv,
    layers.MatMul: direct.matmul,
    layers.Depthwise: windows.depthwise,
    layers.Pool: windows.pool,
    layers.Resize: resize.resize,
    layers.Softmax: rows.softmax,
    layers.LayerNorm: rows.layer_norm,
    layers.Reduce: rows.reduce,
    layers.Elementwise: elementwise.elementwise,
}
for _kind, _kernel in _KERNELS.items():
    strategy.register(_kind, "llvm")(partial(_schedule, _kernel))
strategy.packers["llvm"] = packing
