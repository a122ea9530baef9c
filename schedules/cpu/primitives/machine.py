"""What the schedules of layers need to know of a CPU."""

from __future__ import annotations

from collections.abc import Iterator

import tvm

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.compat import Target

from .. import llvm
from ..simd import Simd, lane_ids
from .functions import splat


class Machine:
    """Vectors of floats that are exactly one register wide. A count may be a Python integer."""

    def __init__(self, target: Target, lanes: int | None = None, dtype: str = "float32") -> None:
        self.dtype = dtype
        features = tvm.target.codegen.llvm_get_cpu_features(target)
        self.lanes = lanes or (Simd(target).lanes if "avx" in features else 4)
        is_aarch64 = str(target.attrs.get("mtriple", "")).startswith(("aarch64", "arm64"))
        self.registers = 32 if is_aarch64 or "avx512vl" in features else 16
        self.cpu = str(target.attrs.get("mcpu", ""))
        self.l2_bytes = 1 << 20 if "avx512f" in features else 1 << 19

    def zeros(self) -> Value:
        return ir.constant(0, self.dtype).broadcast(self.lanes)

    def chunks(self, size: Index) -> Iterator[tuple[Index, Index]]:
        """Yields (index, count): in a loop over the whole vectors, and then for the rest."""
        size, lanes = extents.folded(size), self.lanes
        whole = extents.folded(ir.let(size - size % lanes))
        if isinstance(whole, int) and whole <= lanes:
            yield from [(0, lanes)] * (whole == lanes)
        else:
            yield from ((index, lanes) for index in llvm.rolled(0, whole, lanes))
        if not extents.same(size, whole):
            with ir.when(ir.as_value(size > whole, "bool")):
                yield whole, extents.folded(ir.let(size - whole))

    def first(self, count: Index) -> Value:
        """A mask of the first `count` lanes."""
        limit = ir.minimum(ir.as_value(count), self.lanes).astype("int32")
        return lane_ids(self.lanes) < ir.let(limit)

    def load(self, array: Memory, index: Index, count: Index) -> Value:
        """The `count` elements from `index` on, followed by zeros."""
        if isinstance(count, int) and count >= self.lanes:
            return ir.let(array.load(index, self.lanes))
        return ir.let(llvm.masked_load(array, index, self.first(count)))

    def store(self, array: Memory, index: Index, count: Index, vector: Value) -> None:
        """Writes the first `count` lanes. AVX2's masked store is slow even if the mask is full."""
        if isinstance(count, int) and count >= self.lanes:
            array[index] = vector
            return
        vector = ir.let(vector)
        with ir.when(ir.as_value(count) >= self.lanes):
            array[index] = vector
        with ir.otherwise():
            llvm.masked_store(array, index, vector, self.first(count))

    def padded(self, vector: Value, count: Index, filler: float) -> Value:
        """`vector` with `filler` in the lanes from `count` on."""
        if isinstance(count, int) and count >= self.lanes:
            return vector
        return ir.let(ir.select(self.first(count), vector, filler))

    def copy(self, target: Memory, source: Memory, size: Index) -> None:
        for index, count in self.chunks(size):
            self.store(target, index, count, self.load(source, index, count))

    def fill(self, target: Memory, size: Index, number: float) -> None:
        for index, count in self.chunks(size):
            self.store(target, index, count, splat(number, self.lanes))
