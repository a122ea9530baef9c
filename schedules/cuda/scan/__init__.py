"""cumsum and cumprod, in at most three launches.

Where floats are regrouped depends on the shape alone, so every run gives the same bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.scan import Scan

from ..warp import LANES
from . import columns, rows
from .terms import Terms


@strategy.register(Scan, "cuda")
def schedule(scan: Scan, target: Target, args: Sequence[Any], results: Sequence[ir.Memory]) -> None:
    terms = Terms(scan, scan.lines(args[0]), scan.lines(results[0]))
    outer, length, inner = terms.x.shape
    with ir.when(terms.x.size > 0):
        if not scan.regroups_safely(terms.out.dtype):
            columns.scan_whole(terms)
            return
        # A few long columns cannot fill a warp side by side, so they are read as strided rows.
        with ir.when((length > rows.tile_size()) & ((inner == 1) | (outer * inner < LANES))):
            rows.scan_long(terms)
        with ir.otherwise():
            with ir.when(inner == 1):
                rows.scan_short(terms)
            if inner.static != 1:
                with ir.otherwise():
                    columns.scan(terms)
