"""Vector primitives, on the best instructions that the target has."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import tvm

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value, compat
from tvm_vision_ops.ir.memory import CACHE_LINE

from . import llvm

VECTOR_BITS = Knob("cpu.vector_bits", 512, 256)  # where there is a choice
# A core reads so much at random without asking ahead.
MAX_CACHED_BYTES = Knob("cpu.cached_bytes", 1 << 20, 1 << 15, 1 << 23)
MIN_STREAMED_BYTES = Knob("cpu.streamed_bytes", 24 << 20, 2 << 20, 1 << 40)

Combine = Callable[[Value, Value], Value]


class Simd:
    """Vectors of `lanes` 32-bit elements. On 128-bit machines one takes two registers."""

    def __init__(self, target: compat.Target) -> None:
        features = tvm.target.codegen.llvm_get_cpu_features(target)
        self.lanes = VECTOR_BITS() // 32 if "avx512f" in features else 8
        self.has_avx2 = "avx2" in features
        self.has_avx512bw = "avx512bw" in features and self.lanes == 16
        self.mask_dtype = f"uint{self.lanes}"

    def lanes_of(self, dtype: str) -> int:
        """How many elements of `dtype` one vector holds."""
        return self.lanes * 32 // ir.bits_of(dtype)

    def round_up(self, count: Value) -> Value:
        return ir.let(ir.ceil_div(count, self.lanes) * self.lanes)

    def ids(self, start: Index = 0) -> Value:
        """The int32 vector start, start + 1, ..."""
        return lane_ids(self.lanes) + ir.as_value(start).astype("int32")

    def first(self, count: Index, lanes: int | None = None) -> Value:
        """A mask of the first `count` lanes."""
        lanes = lanes or self.lanes
        if isinstance(count, int) and count >= lanes:
            return ir.TRUE
        return lane_ids(lanes) < ir.let(ir.minimum(ir.as_value(count), lanes).astype("int32"))

    def chunks(
        self, start: Index, stop: Index, lanes: int | None = None
    ) -> Iterator[tuple[Value, Index]]:
        """Yields (index, count) twice: for a loop over the whole vectors, then for the rest."""
        lanes = lanes or self.lanes
        rest = ir.let(ir.as_value(stop - start) % lanes)
        for index in ir.loop(start, stop - rest, lanes):
            yield index, lanes
        with ir.when(rest > 0):
            yield ir.let(stop - rest), rest

    def load(self, array: Memory, index: Index, count: Index, lanes: int | None = None) -> Value:
        """A vector from `index` on, of which only `count` > 0 lanes are read. The rest is junk."""
        lanes = lanes or self.lanes
        if isinstance(count, int) and count >= lanes:
            return ir.let(array.load(index, lanes))
        vector = ir.var(ir.constant(0, array.dtype).broadcast(lanes))
        with ir.when(ir.as_value(count) >= lanes):
            vector.set(array.load(index, lanes))
        with ir.otherwise():
            inside = self.first(count, lanes)
            if ir.as_value(array.stride).static == 1:
                vector.set(llvm.masked_load(array, index, inside))
            else:
                vector.set(
                    array[ir.let(ir.select(inside, lane_ids(lanes), 0)) + ir.as_value(index)]
                )
        return vector

    def store(self, array: Memory, index: Index, count: Index, vector: Value) -> None:
        """Writes the first `count` lanes of `vector`."""
        if isinstance(count, int) and count >= vector.lanes:
            array[index] = vector
            return
        llvm.masked_store(array, index, vector, self.first(count, vector.lanes))

    def fill(self, array: Memory, number: float) -> None:
        flat = array.flatten()
        vector = ir.constant(number, array.dtype).broadcast(self.lanes)
        for index, count in self.chunks(0, flat.size):
            self.store(flat, index, count, vector)

    def fill_part_of(self, whole: Value, array: Memory, number: float) -> None:
        """`fill`, for one part of `whole` elements. Too many for the cache go around it."""
        flat, width = array.flatten(), ir.bits_of(array.dtype) // 8
        per_line, start = CACHE_LINE // width, ir.var(0)
        with ir.when((whole * width >= MIN_STREAMED_BYTES()) & (flat.size >= per_line)):
            line = ir.var(ir.constant(number, array.dtype).broadcast(per_line))
            flat[0] = line
            start.set(per_line - llvm.line_offset(flat) // width)
            with ir.while_(start + per_line <= flat.size):
                llvm.stream_line(flat, start, line)
                start += per_line
        self.fill(flat.part(start), number)

    def copy(self, target: Memory, source: Memory) -> None:
        size = source.size.static
        if size is not None and 0 < size <= 2 * self.lanes:
            target[0] = source.load(0, size)
            return
        lanes = max(self.lanes_of(source.dtype), self.lanes)
        for index, count in self.chunks(0, source.size, lanes):
            self.store(target, index, count, self.load(source, index, count, lanes))

    def add(self, target: Memory, source: Memory) -> None:
        for index, count in self.chunks(0, source.size):
            total = self.load(target, index, count) + self.load(source, index, count)
            self.store(target, index, count, total)

    def panel(self, dtype: str) -> int:
        """How many sums fit in registers, with room to work."""
        return 8 * self.lanes_of(dtype)

    def permutes(self, dtype: str) -> bool:
        """Whether one instruction moves a vector's lanes to places that are known at run time."""
        return self.has_avx512bw or (self.has_avx2 and self.lanes_of(dtype) == self.lanes == 8)

    def pick(self, array: Memory, start: Index, offsets: Value) -> Value:
        """`array[start + offsets]`. Where it `permutes`, they are taken modulo two vectors."""
        if not self.permutes(array.dtype):
            source, places = array.part(start), ir.let(offsets.view("uint32"))
            lanes = range(offsets.lanes)
            return ir.let(
                ir.shuffle([source[places[lane].astype(ir.INDEX)] for lane in lanes], lanes)
            )
        low, high = (array.load(start + n, offsets.lanes) for n in (0, offsets.lanes))
        if self.has_avx512bw:
            return llvm.permute([low, high], offsets)
        low, high = (llvm.permute([vector], offsets) for vector in (low, high))
        # Bound first, or Relax would widen the shift to 64 bits, where it makes no sign.
        return ir.let(ir.select(ir.let(offsets << 28) < 0, high, low))

    @staticmethod
    def bits(mask: Value) -> Value:
        """A mask as an integer, with lane 0 in the lowest bit."""
        packed = compat.intrinsic(f"uint{mask.lanes}", "reinterpret", mask.expr)
        return Value(packed).astype("uint32")

    def any(self, count: Value, flags: Callable[[Value, Index], Value], start: Index = 0) -> Value:
        """Whether any element is flagged. `flags` takes the (index, count) of a vector of them."""
        found = ir.var(0, "uint32")
        for index, present in self.chunks(start, start + count):
            found.set(found | self.bits(flags(index, present) & self.first(present)))
        # LLVM 22 would trace the answer's debug record back to a mask, and then reject TVM 0.19's.
        return llvm.opaque(found) != 0

    def append(self, end: ir.Variable, mask: Value, *columns: tuple[Memory, Value]) -> None:
        """Writes each vector's lanes under `mask` at `end` of its array, and advances `end`.

        The arrays need room for a whole vector there.
        """
        bits = ir.let(self.bits(mask))
        for array, vector in [(array, ir.let(vector)) for array, vector in columns]:
            self._store_packed(array, end, vector, bits)
        end += llvm.popcount(bits)

    def _store_packed(self, array: Memory, start: Value, vector: Value, bits: Value) -> None:
        if ir.bits_of(vector.dtype) < 32:  # only wider lanes can be compressed everywhere
            vector = ir.let(vector.astype("float32" if "float" in vector.dtype else "int32"))
        if self.lanes == 8:
            array[start] = llvm.compress_by_table(vector, bits)
        elif ir.bits_of(vector.dtype) == 32:
            array[start] = llvm.compress(vector, bits)
        else:
            low, high = (ir.shuffle([vector], range(lane, lane + 8)) for lane in (0, 8))
            array[start] = llvm.compress(low, bits)
            array[start + llvm.popcount(bits & 0xFF)] = llvm.compress(high, bits >> 8)


def is_any_set(mask: Value) -> Value:
    return Simd.bits(mask) != 0


def reduce(combine: Combine, vector: Value) -> Value:
    """All lanes combined, as a balanced tree."""
    while (half := vector.lanes // 2) > 0:
        vector = ir.let(vector)
        low, high = (ir.shuffle([vector], range(lane, lane + half)) for lane in (0, half))
        vector = combine(low, high)
    return ir.let(vector)


def shift_up(vector: Value, distance: int, filler: Value) -> Value:
    """Lane i takes lane i - distance; the lanes left empty come from `filler`."""
    lanes = vector.lanes
    return ir.shuffle(
        [filler.broadcast(lanes), vector], range(lanes - distance, 2 * lanes - distance)
    )


def prefix(combine: Combine, vector: Value) -> Value:
    """The inclusive scan of the lanes."""
    vector, lanes, distance = ir.let(vector), vector.lanes, 1
    while distance < lanes:
        # Rotating and blending is faster than shifting in an identity, which LLVM makes an expand.
        rotated = ir.shuffle([vector], [(lane - distance) % lanes for lane in range(lanes)])
        blend = [lane + lanes * (lane >= distance) for lane in range(lanes)]
        vector = ir.let(ir.shuffle([vector, ir.let(combine(rotated, vector))], blend))
        distance *= 2
    return vector


def deinterleave(array: Memory, start: Index, width: int, lanes: int) -> Callable[[int], Value]:
    """Loads `lanes` rows of `width` elements, and returns a reader of their columns."""
    rows = ir.let(array.load(start, width * lanes))
    return lambda column: ir.let(ir.shuffle([rows], range(column, width * lanes, width)))


def set_lanes(bits: Value) -> Iterator[Value]:
    """A loop over the positions of the bits that are set."""
    left = ir.var(bits.view(f"uint{ir.bits_of(bits.dtype)}"))
    with ir.while_(left != 0):
        yield ir.let(llvm.trailing_zeros(left))
        left.set(left & (left - 1))


def lane_ids(lanes: int) -> Value:
    return ir.let(Value(compat.tir.Ramp(0, 1, lanes)))
