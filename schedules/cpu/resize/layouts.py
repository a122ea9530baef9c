"""Finished rows, on their way into the result's layout."""

from __future__ import annotations

from collections.abc import Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.resizing.area import Resizing
from tvm_vision_ops.ops.resizing.windows import Window

from ..simd import Simd, deinterleave

SHUFFLED_CHANNELS = 1, 3, 4  # any other number is transposed an element at a time


class Rows:
    """One thread's room for a line: a row of one plane, or of all that it is interleaved from."""

    def __init__(self, simd: Simd, job: Resizing) -> None:
        self.simd, self.job, self.planes = simd, job, self._planes_per_line(job)
        _, _, self.width, self.depth = job.resized_shape
        pitch = ir.let((self.width + simd.lanes) * self.depth)
        (room,) = ir.scratch((self.planes * pitch, job.out.dtype))
        self.room = room.reshape(self.planes, pitch)
        self.held = [ir.var(-1) for _ in range(4)]  # which plane and window the room holds

    @staticmethod
    def _planes_per_line(job: Resizing) -> Value:
        return job.channels if job.is_planar and not job.to_planar else ir.constant(1)

    @classmethod
    def count(cls, job: Resizing) -> Value:
        """The number of lines."""
        return ir.let(job.resized_shape[0] // cls._planes_per_line(job) * job.resized_shape[1])

    def of(self, line: Value, dtype: str) -> Iterator[tuple[Value, Window, Memory]]:
        """A loop over a line's (plane, window, where to put it). The line is then written out.

        Where an image grows taller, neighbouring lines have one window, and are summed once.
        """
        job, height = self.job, self.job.resized_shape[1]
        first, row = ir.let(line // height * self.planes), ir.let(line % height)
        window, is_new = job.rows.window(row, dtype), ir.FALSE
        for held, now in zip(
            self.held, (first, window.first, window.head, window.total), strict=True
        ):
            is_new = ir.let(is_new | (held != now.astype(ir.INDEX)))
            held.set(now)
        for plane in ir.loop(ir.select(is_new, self.planes, 0)):
            yield first + plane, window, self.room.row(plane)
        out = job.out.part(job.place(first, row, 0, 0))
        if job.is_planar == job.to_planar:
            self.simd.copy(out, self.room.row(0).part(0, self.width * self.depth))
            return
        known = [(job.channels == n, n) for n in SHUFFLED_CHANNELS]
        for channels in ir.cases([*known, (ir.TRUE, None)]):
            if job.to_planar:
                self._separate(out.reshape(job.channels, height * self.width), channels)
            else:
                self._interleave(out, channels)

    def _separate(self, planes: Memory, channels: int | None) -> None:
        simd, pixels = self.simd, self.room.row(0)
        if channels is None:
            for channel in ir.loop(self.depth):
                column = pixels.reshape(self.width, self.depth).column(channel)
                planes.row(channel).assign(column)
            return
        for start, count in simd.chunks(0, self.width):
            column_of = deinterleave(pixels, start * channels, channels, simd.lanes)
            for n in range(channels):
                simd.store(planes.row(n), start, count, column_of(n))

    def _interleave(self, pixels: Memory, channels: int | None) -> None:
        simd, lanes = self.simd, self.simd.lanes
        if channels is None:
            for channel in ir.loop(self.planes):
                column = pixels.reshape(self.width, self.planes).column(channel)
                column.assign(self.room.row(channel).part(0, self.width))
            return
        order = [n * lanes + lane for lane in range(lanes) for n in range(channels)]
        for start, count in simd.chunks(0, self.width):
            vector = ir.shuffle([self.room.load((n, start), lanes) for n in range(channels)], order)
            simd.store(pixels, start * channels, count * channels, ir.let(vector))
