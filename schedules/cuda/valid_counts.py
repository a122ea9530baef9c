"""get_valid_counts: a block flags a tile of rows, learns where its valid ones go, and moves them.

An image that fits one tile takes one launch. Longer ones take two, and are still read only once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.valid_counts import PADDING, GetValidCounts

from .block import Block, launch
from .lookback import LookbackScan
from .warp import SUM

THREADS = Knob("cuda.valid_counts.threads", 256, 512)
ITEMS = Knob("cuda.valid_counts.items", 4, 1, 8)
# Elements that a thread loads before it stores any.
BATCH = Knob("cuda.valid_counts.batch", 6, 2, 12)


def tile_size() -> int:
    return THREADS() * ITEMS()


@strategy.register(GetValidCounts, "cuda")
def schedule(
    operator: GetValidCounts, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    data, threshold = args
    images, boxes, columns = data.shape
    ir.require(columns < 2**31 // (2 * tile_size()), "get_valid_counts: data has too many columns")
    compaction = _Compaction(operator, data, threshold, *results)
    with ir.when(boxes <= tile_size()):
        with launch(images, THREADS()) as block:
            compaction.move(block, block.index, ir.constant(0), lambda _: ir.constant(0))
    with ir.otherwise():
        lookback = LookbackScan(images, ir.ceil_div(boxes, tile_size()), SUM, "int32")
        tiles = lookback.entries.shape[1]
        with launch(images * tiles, THREADS()) as block:
            ticket = lookback.claim(block)
            image = ir.let(ticket // tiles.astype("int32"))
            tile = ir.let(ticket % tiles.astype("int32"))
            compaction.move(
                block, image, tile, lambda n: lookback.total_before(block, image, tile, n)
            )


@dataclass
class _Compaction:
    operator: GetValidCounts
    data: Memory
    threshold: Value
    counts: Memory
    out: Memory
    indices: Memory

    def move(
        self, block: Block, image: Value, tile: Value, valid_before: Callable[[Value], Value]
    ) -> None:
        boxes, begin = self.data.shape[1], ir.let(tile.astype(ir.INDEX) * tile_size())
        rows = self.data.row(image).part(begin, ir.minimum(boxes - begin, tile_size()))
        valid, count = self._flag(block, rows)
        start = valid_before(count)
        with ir.when((block.thread == 0) & (begin + tile_size() >= boxes)):
            self.counts[image] = start + count

        self._gather(block, rows, valid, self.out.row(image).part(start, count))
        for i in block.across(count):
            self.indices[image, start + i] = begin + valid[i]
        # The padding grows from the back, so no tile needs to know the total.
        rejected = ir.let(rows.shape[0] - count)
        for array in (self.out, self.indices):
            padding = array.row(image).part(boxes - (begin - start) - rejected, rejected).flatten()
            for i in block.across(padding.size):
                padding[i] = PADDING

    def _flag(self, block: Block, rows: Memory) -> tuple[Memory, Value]:
        """Lists a tile's valid rows in shared memory, and counts them."""
        places, threshold = block.striped(ITEMS()), ir.let(self.threshold)
        flags = [ir.var(False, "bool") for _ in places]
        with ir.when(rows.shape[0] > 0):
            for place, flag in zip(places, flags, strict=True):
                row = rows.row(ir.minimum(place, rows.shape[0] - 1))
                passes = self.operator.is_valid(lambda i, row=row: ir.let(row[i]), threshold)  # type: ignore[misc]
                flag.set(passes & (place < rows.shape[0]))
        slots, count = block.pack(flags)
        valid = block.shared(tile_size(), "int32")
        for place, flag, slot in zip(places, flags, slots, strict=True):
            with ir.when(flag):
                valid[slot] = place
        block.sync()
        return valid, count

    def _gather(self, block: Block, rows: Memory, valid: Memory, packed: Memory) -> None:
        """Threads take elements, not rows, so that their stores are contiguous."""
        flat, width = packed.flatten(), ir.let(rows.shape[1].astype("int32"))
        size = ir.let(flat.size.astype("int32"))
        for first in ir.loop(block.thread, size, THREADS() * BATCH()):
            places = [ir.let(first.astype("int32") + i * THREADS()) for i in range(BATCH())]
            inside = [ir.let(ir.minimum(place, size - 1)) for place in places]
            elements = [ir.let(rows[valid[ir.let(i // width)], ir.let(i % width)]) for i in inside]
            for place, element in zip(places, elements, strict=True):
                with ir.when(place < size):
                    flat[place] = element
