"""cumsum and cumprod.

Threads share the scanned axis by reduce-then-scan. Where floats are regrouped depends on the
shape alone, so the thread count never changes a result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.scan import Scan

from .. import llvm
from ..simd import Simd
from . import planes
from .columns import scan_columns
from .rows import scan_rows


@strategy.register(Scan, "llvm")
def schedule(scan: Scan, target: Target, args: Sequence[Any], results: Sequence[ir.Memory]) -> None:
    x, out = scan.lines(args[0]), scan.lines(results[0])
    outer, length, inner = x.shape
    simd = Simd(target)
    with llvm.kernel(), ir.when(x.size > 0):
        with ir.when(planes.suits(x)):
            planes.scan_planes(scan, simd, x, out)
        with ir.otherwise():
            if inner.static == 1:
                scan_rows(scan, simd, x.reshape(outer, length), out.reshape(outer, length))
            else:
                scan_columns(scan, simd, x, out)
