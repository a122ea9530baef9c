"""Kernels that take device addresses, so that they need not know whose arrays those are."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tvm

from ... import ir
from ...core import strategy
from ...core.operator import Operator
from ...ir import builder, compat
from ...ir.compat import Expr, Stmt, Target, tir
from ...ir.device import WAITS
from ..kernels import Signature, cached


@functools.cache
def device_target(device: int) -> Target:
    if not tvm.cuda(device).exist:
        raise RuntimeError(
            f"TVM cannot use CUDA device {device}: it needs to be built with CUDA, and to find the "
            "driver and libcudart"
        )
    arch = "sm_" + tvm.cuda(device).compute_version.replace(".", "")
    return tvm.target.Target({"kind": "cuda", "arch": arch}, host="llvm")


def build(device: int, operator: Operator, signature: Signature) -> Callable[..., int]:
    """A function of the numbers, all extents, all addresses, and the address of its scratch.

    It returns how many bytes of scratch it needs, and launches nothing if that address is zero.
    TVM's own pool would not do: it hands a block out again while one stream may still be using it.
    """
    target, buffers = device_target(device), [*signature.arrays, *signature.results]
    extents = [
        n if isinstance(n, tir.Var) else tir.Var("n", ir.INDEX) for b in buffers for n in b.shape
    ]
    addresses, pointers = zip(
        *(compat.address_parameter("at") for _ in range(len(buffers) + 1)), strict=True
    )

    def unless_measuring(node: Stmt) -> Stmt:
        is_launch = node.attr_key == "thread_extent" and node.node.thread_tag == "blockIdx.x"
        is_measuring = compat.intrinsic("bool", "isnullptr", pointers[-1])
        return (
            tir.IfThenElse(tir.Not(is_measuring), node, None)
            if is_launch or node.attr_key == WAITS
            else node
        )

    def body() -> None:
        for key, number in (("device_type", compat.CUDA), ("device_id", device)):
            builder.enclose(functools.partial(tir.AttrStmt, 0, key, tir.const(number, "int32")))
        # A new thread has no CUDA context until it names a device.
        builder.emit(tir.Evaluate(tir.call_packed("__tvm_set_device", compat.CUDA, device)))
        for buffer, pointer in zip(buffers, pointers, strict=False):
            builder.enclose(functools.partial(compat.view, buffer, pointer))
        scratch, used = ir.at(pointers[-1], [0], "uint8", "arena"), ir.var(0)

        def take(size: ir.Value) -> Expr:
            start = ir.let(used)
            used.set(start + size)
            return scratch.address(start)

        kernel = strategy.kernel(operator, target, signature.args, signature.results, take)
        builder.emit(compat.rewrite(kernel, [tir.AttrStmt], unless_measuring))
        builder.emit(compat.return_(ir.let(used).expr))

    name, parameters = f"tvo_{operator.name}", [*signature.numbers, *extents, *addresses]

    def build_module() -> Any:
        return compat.build_module(parameters, ir.record(body), name, target, ir.INDEX)

    module = cached(operator, signature.key, target, build_module)
    return compat.taking_arrays(module[name], parameters)
