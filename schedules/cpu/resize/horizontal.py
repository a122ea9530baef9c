"""The weighted sum of a strip's columns, for any ratio and any number of channels.

The row of results is cut into groups, each a vector or less, whose first taps all lie within two
vectors of the strip. One permutation brings those taps to their results' lanes. The same one, a
pixel further on, brings the second taps, and so on.
"""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.resizing.area import Resizing
from tvm_vision_ops.ops.resizing.pixels import real_type
from tvm_vision_ops.ops.resizing.windows import Window

from .. import llvm
from ..simd import Simd, reduce


class Plan:
    """The tables that all rows share, with an entry for each element of a result's row."""

    bias = 0  # of the strip
    taps_per_step = 1

    def __init__(self, simd: Simd, job: Resizing, dtype: str) -> None:
        self.simd, self.job, self.dtype = simd, job, dtype
        self.stretch = simd.lanes_of(dtype)  # the strip's elements in a vector
        self.lanes = self.stretch // self.taps_per_step
        _, _, width, self.depth = job.resized_shape
        self.length, self.taps = ir.let(width * self.depth), ir.let(job.columns.max_taps)
        self.strip_size = (job.x.shape[2] + self.taps + 1) * self.depth + 2 * self.stretch

        room, real = self.length + simd.lanes, real_type(dtype)
        self.model = job.columns.window(0, real)
        arrays = ir.scratch(*[(room, "int32")] * 7, (room, real), *[(room, job.finish.real)] * 2)
        self.places, self.offsets, self.heads, self.rests, self.totals = arrays[:5]
        self.starts, self.origins, self.shares, *self.statistics = arrays[5:]
        self._tabulate()
        self.groups = self._group()

    def _tabulate(self) -> None:
        job = self.job
        # The vector past the end repeats the last column.
        for column in ir.loop(ir.ceil_div(self.places.size, self.depth)):
            last = job.resized_shape[2] - 1
            window = job.columns.window(ir.minimum(column, last), self.shares.dtype)
            head, rest = self._weights(window)
            for part in ir.loop(ir.minimum(self.depth, self.places.size - column * self.depth)):
                i = ir.let(column * self.depth + part)
                self.places[i] = window.first * self.depth + part
                self.heads[i], self.rests[i] = head, rest
                if job.columns.is_adaptive:
                    self.totals[i], self.shares[i] = window.total, window.share
                for table, number in zip(self.statistics, job.finish.statistics(part)):  # noqa: B905
                    table[i] = number

    def _group(self) -> Value:
        simd, start, groups = self.simd, ir.var(0), ir.var(0)
        reach = ir.let((2 * self.stretch - (self.taps_per_step - 1) * self.depth).astype("uint32"))
        if not simd.permutes(self.dtype):  # each lane has a load of its own, from anywhere
            reach = ir.constant(2**31, "uint32")
        with ir.while_(start < self.length):
            places = ir.let(self.places.load(start, simd.lanes))
            # Where the image grows, the next pixel may start again from the first channel.
            is_ragged = (self.depth < self.lanes) | (not simd.permutes(self.dtype))
            least = ir.select(is_ragged, reduce(ir.minimum, places), places[0])
            offsets = ir.let(places - ir.let(least))
            self.starts[groups], self.origins[groups] = start, least
            self.offsets[start] = self._offsets(offsets)
            beyond = simd.bits(offsets.view("uint32") >= reach) | 1 << self.lanes
            start += llvm.trailing_zeros(beyond)
            groups += 1
        return ir.let(groups)

    def sum_columns(self, strip: Memory, rows: Window, plane: Value, result: Memory) -> None:
        """`result` needs a spare vector at its end."""
        job, lanes = self.job, self.lanes
        own = job.finish.statistics(job.channel(plane, 0))
        for group in ir.loop(self.groups):
            start, origin = (ir.let(t[group].astype(ir.INDEX)) for t in (self.starts, self.origins))
            columns, statistics = self.model, own
            if job.columns.is_adaptive:
                total, share = (ir.let(t.load(start, lanes)) for t in (self.totals, self.shares))
                columns = columns._replace(total=total, share=share)
            if own and not job.is_planar:
                statistics = [table.load(start, lanes) for table in self.statistics]
            sums = self._sum(strip.part(origin), start, columns)
            result[start] = job.finish(sums, rows, columns, statistics)

    def _weights(self, window: Window) -> tuple[Value, Value]:
        """That of the first step, and the total of the others."""
        return window.head, window.total - window.head

    def _offsets(self, offsets: Value) -> Value:
        return offsets

    def _sum(self, strip: Memory, start: Value, window: Window) -> Value:
        dtype, lanes = self.dtype, self.lanes
        offsets = ir.let(self.offsets.load(start, lanes))
        head, rest = self.heads.load(start, lanes), ir.var(self.rests.load(start, lanes))
        sums = ir.var(self.simd.pick(strip, 0, offsets) * window.factor(head, dtype))
        for tap in ir.loop(1, self.taps):
            weight = ir.let(ir.minimum(rest, window.unit))
            more = sums + self.simd.pick(strip, tap * self.depth, offsets) * window.factor(
                weight, dtype
            )
            sums.set(ir.select(weight > 0, more, sums) if "float" in dtype else more)  # 0 * NaN
            rest.set(rest - weight)
        return sums


class Pairs(Plan):
    """For uint8 whose vertical sums fit 16 bits. A result's lane takes two taps at a time."""

    bias = 1 << 15  # the multiplication is signed
    taps_per_step = 2

    def _weights(self, window: Window) -> tuple[Value, Value]:
        second = window.weight(ir.constant(1, "int32"))
        rest = ir.let(window.total - window.head - second)
        return ir.let(window.head | second << 16), ir.let(rest + ((rest - window.unit) << 16))

    def _offsets(self, offsets: Value) -> Value:
        return offsets | (offsets + self.depth.astype("int32")) << 16

    def _sum(self, strip: Memory, start: Value, window: Window) -> Value:
        offsets, heads, rests = (
            table.load(start, self.lanes).view("int16")
            for table in (self.offsets, self.heads, self.rests)
        )
        offsets, unit = ir.let(offsets), ir.let(window.unit.astype("int16"))
        sums = ir.var(
            _dot_pairs(self.simd.pick(strip, 0, offsets), heads) + window.total * self.bias
        )
        rest = ir.var(rests)
        for tap in ir.loop(2, self.taps, 2):
            taps = self.simd.pick(strip, tap * self.depth, offsets)
            sums += _dot_pairs(taps, ir.clamp(rest, 0, unit))
            rest.set(rest - (unit + unit))
        return sums


def suits_pairs(simd: Simd, job: Resizing) -> Value:
    # What is left of a window's weight falls to minus three units, in 16 bits.
    fits = job.has_short_sums() & (job.columns.max_total <= 1 << 13)
    return fits & (job.x.shape[3] <= simd.lanes) & simd.has_avx512bw


def _dot_pairs(a: Value, b: Value) -> Value:
    """LLVM makes this one instruction."""
    products = ir.let(a.astype("int32") * b.astype("int32"))
    even, odd = (ir.shuffle([products], range(lane, a.lanes, 2)) for lane in (0, 1))
    return even + odd
