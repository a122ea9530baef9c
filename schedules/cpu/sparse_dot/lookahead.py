"""The dense side, visited a panel of columns at a time, at the rows that `indices` names."""

from __future__ import annotations

from collections.abc import Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.memory import CACHE_LINE
from tvm_vision_ops.ops.sparse_dot import Csr

from ..simd import MAX_CACHED_BYTES, Simd
from ..spans import Span

LINES_AHEAD = Knob("cpu.sparse_dot.lines_ahead", 96, 8, 32, 256)
MIN_ENTRIES_AHEAD = 8


def panels(simd: Simd, width: Value, dtype: str) -> Iterator[tuple[Value, Value]]:
    """A loop over the (first column, width) of even panels that each fit in registers."""
    count = ir.let(ir.ceil_div(width, simd.panel(dtype)))
    for panel in ir.loop(count):
        left = ir.let(width * panel // count)
        yield left, ir.let(width * (panel + 1) // count - left)


class Lookahead:
    """Asks for the rows that later entries will need."""

    def __init__(self, matrix: Csr, dense: Memory, left: Value, span: Span) -> None:
        self.matrix, self.dense, self.left, self.span = matrix, dense, left, span
        size = ir.bits_of(dense.dtype) // 8
        self.is_cached = ir.let(dense.shape[0] * span.width * size <= MAX_CACHED_BYTES())
        self.last = ir.let(matrix.bound(matrix.rows) - 1)
        self.distance = max(LINES_AHEAD() // -(-span.most * size // CACHE_LINE), MIN_ENTRIES_AHEAD)

    def fetch(self, entry: Value) -> None:
        column = self.matrix.column(ir.minimum(entry + self.distance, self.last))
        self.span.prefetch(self.dense.row(column).part(self.left))
