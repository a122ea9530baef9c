"""Greedy NMS as a pipeline of blocks.

The ranking is cut into chunks, with a candidate to a thread. A block claims the next chunk, sorts
it, and tests it against the kept boxes as earlier chunks post them. When its turn comes, only the
last few are left to test. It then settles the chunk's own overlaps, and posts what it keeps.

Chunks are claimed in order, so a block waits only for blocks that are running.
"""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.detection.greedy import Selection

from .. import sort
from ..block import Block
from ..intrinsics import bit, fence, fetch_add, poll, post
from ..warp import LANES
from .index import Bins, BoxIndex, Item, Search
from .shortlist import Shortlist

# A problem's counters are the chunks claimed, and (chunks decided, candidates kept).
COUNTERS, _CLAIMED, _PROGRESS = 2, 0, 1
_FINISHED = 2**31 - 1  # in place of the chunks decided
# Under a limit, chunks past this many candidates per result start only if the others fall short.
CANDIDATES_PER_RESULT = 2
_DROPPED, _UNDECIDED, _KEPT = range(3)


def step(threads: int) -> int:
    """The distance between cuts. It leaves slack, because a rough cut takes fewer passes."""
    return threads * 7 // 8


def suppress(block: Block, shortlist: Shortlist, counters: Memory, kept: Selection) -> Value:
    """Says whether this block decided the last chunk, and so may read the whole selection."""
    pipeline = _Pipeline(block, shortlist, counters, kept)
    number, is_last = ir.var(pipeline.claim()), ir.var(False, "bool")
    with ir.while_(number < pipeline.chunks):
        chunk = _Chunk(pipeline, ir.let(number))
        with ir.when(chunk.await_turn()):
            chunk.settle()
            is_last.set(chunk.post())
        with ir.when(is_last):
            number.set(_FINISHED)
        with ir.otherwise():
            number.set(pipeline.claim())
    return is_last


class _Pipeline:
    def __init__(
        self, block: Block, shortlist: Shortlist, counters: Memory, kept: Selection
    ) -> None:
        self.block, self.shortlist, self.counters, self.kept = block, shortlist, counters, kept
        self.problem, self.ranked = shortlist.problem, shortlist.ranked()
        self.step = step(block.threads)
        several = ir.ceil_div(self.ranked, self.step)
        self.chunks = ir.let(ir.select(self.ranked <= block.threads, 1, several))

    def claim(self) -> Value:
        """The next chunk's number, or one past them all."""

        def next_chunk() -> Value:
            number = ir.var(fetch_add(self.counters, _CLAIMED, 1).astype("int32"))
            eager = ir.let(self.problem.limit * CANDIDATES_PER_RESULT // self.step + 1)
            with ir.when((number >= eager) & (number < self.chunks)):
                number.set(ir.select(self.watch(eager) >> 32 == _FINISHED, _FINISHED, number))
            return number

        return self.block.elect(next_chunk, "int32")

    def watch(self, decided: Value) -> Value:
        """For one thread: the progress, once so many chunks have been decided."""
        progress = ir.var(poll(self.counters, _PROGRESS))
        with ir.while_(progress >> 32 < decided.astype("uint64")):
            progress.set(poll(self.counters, _PROGRESS))
        fence()
        return progress

    def cut(self, number: Value) -> sort.Cut:
        """Where a chunk begins."""
        inside, slack = ir.let(number < self.chunks), self.block.threads - self.step
        rank = ir.let(ir.select(inside, number * self.step, self.ranked))
        return sort.find_cut(self.block, self.shortlist.keys, rank, ir.select(inside, slack, 0))


class _Chunk:
    """Making one does all that can be done before hearing from the earlier chunks."""

    def __init__(self, pipeline: _Pipeline, number: Value) -> None:
        self.pipeline, self.number = pipeline, number
        block, problem = self.block, self.problem = pipeline.block, pipeline.problem
        low, high = pipeline.cut(number), pipeline.cut(number + 1)
        key = sort.sort_between(block, pipeline.shortlist.keys, low, high)
        size, self.rank = ir.let(high.rank - low.rank), ir.let(low.rank + block.thread)
        present = ir.let(block.thread < size)
        self.candidate = pipeline.shortlist.candidate(sort.choose(present, key, low.key))
        self.item = item = Item.read(problem, self.candidate, present)
        self.state = ir.var(ir.select(present, _UNDECIDED, _DROPPED).astype("int32"))
        self.total, self.classmates = ir.var(0, "int32"), ir.var(0, "int32")  # kept before it

        self.index = BoxIndex(block, problem)
        self.index.store(item)
        block.sync()
        self.bins = Bins(block.warp, self.index.box(ir.let(block.warp.lane * size // LANES)))
        self.index.file(item, self.bins, present)
        self.sought = self.bins.sought_by(item, problem.upright_threshold)
        block.sync()
        self.neighbours = self.index.suppressors(
            item, self.sought, ir.select(present, block.thread, 0)
        )
        self.neighbour = ir.var(self.neighbours.next())

    def await_turn(self) -> Value:
        """Faces all that the earlier chunks keep. False if they reach the limit."""
        block, decided = self.block, ir.var(0, "int32")
        with ir.while_(decided < self.number):
            progress = block.elect(lambda: self.pipeline.watch(decided + 1), "uint64")
            decided.set(progress >> 32)
            total = ir.let((progress % 2**32).astype("int32"))
            with ir.while_((self.total < total) & (decided != _FINISHED)):
                self._face(ir.let(ir.minimum(total - self.total, block.threads)))
        return decided == self.number

    def _face(self, count: Value) -> None:
        """Tests the chunk against the next `count` kept boxes."""
        block, kept = self.block, self.pipeline.kept.candidates
        with block.phase():
            index, present = BoxIndex(block, self.problem), ir.let(block.thread < count)
            with ir.when(block.warp.index * LANES < count):
                candidate = ir.let(kept[ir.let(self.total + ir.minimum(block.thread, count - 1))])
                item = Item.read(self.problem, candidate, present)
                index.store(item)
                index.file(item, self.bins, present)
            block.sync()
            with ir.when(self.state != _DROPPED):
                with ir.when(index.suppressors(self.item, self.sought, count).next() >= 0):
                    self.state.set(_DROPPED)
            self._count_classmates(index, count)
        self.total += count

    def settle(self) -> None:
        """In rounds: a candidate falls to a kept neighbour, and is kept once no neighbour is left.

        Each watches only its best neighbour that has not been dropped, so no pair is tested twice.
        """
        block, state, neighbour = self.block, self.state, self.neighbour
        masks = block.shared(4 * block.warps, "uint32").reshape(2, 2, block.warps)
        side = ir.var(0, "int32")  # rounds write to alternate sides, so one barrier each is enough

        def announce() -> Value:
            state.set(ir.select((state == _UNDECIDED) & (neighbour < 0), _KEPT, state))
            side.set(1 - side)
            ballots = block.warp.ballot(state != _DROPPED), block.warp.ballot(state == _KEPT)
            with ir.when(block.warp.lane == 0):
                masks[side, 0, block.warp.index], masks[side, 1, block.warp.index] = ballots
            return block.any(state == _UNDECIDED)

        unsettled = ir.var(announce())
        with ir.while_(unsettled):
            standing, kept = masks.row(side, 0), masks.row(side, 1)
            with ir.when(state == _UNDECIDED):
                with ir.when(_flag(standing, neighbour) == 0):
                    neighbour.set(self.neighbours.next(standing))
                with ir.when(neighbour >= 0):
                    state.set(ir.select(_flag(kept, neighbour) != 0, _DROPPED, state))
            unsettled.set(announce())
        self._count_classmates(self.index, block.thread, masks.row(side, 1))

    def _count_classmates(self, index: BoxIndex, end: Value, among: Memory | None = None) -> None:
        """Drops a candidate whose class is full. So is all that it would have suppressed."""
        quota = self.problem.quota
        if quota is None:
            return
        with ir.when((quota.each < self.problem.limit) & (self.state != _DROPPED)):
            search: Search = index.classmates(self.item, self.sought, end)
            more = ir.var(True, "bool")
            with ir.while_(more & (self.classmates < quota.each)):
                more.set(search.next(among) >= 0)
                self.classmates += ir.select(more, 1, 0)
            self.state.set(ir.select(self.classmates < quota.each, self.state, _DROPPED))

    def post(self) -> Value:
        """Appends the chunk's survivors to the selection, and says whether that completes it."""
        block, pipeline, kept, limit = (
            self.block,
            self.pipeline,
            self.pipeline.kept,
            self.problem.limit,
        )
        (before,), count = block.pack([self.state == _KEPT])
        slot = ir.let(self.total + before)
        with ir.when((self.state == _KEPT) & (slot < limit)):
            kept.candidates[slot] = self.candidate
            if self.problem.wants_ranks:
                kept.ranks[slot] = self.rank
        kept.total.set(ir.minimum(self.total + count, limit))
        is_last = ir.let((kept.total == limit) | (self.number + 1 == pipeline.chunks))
        block.sync()
        with ir.when(block.thread == 0):
            fence()
            decided = ir.let(ir.select(is_last, _FINISHED, self.number + 1)).astype("uint64")
            post(pipeline.counters, _PROGRESS, decided << 32 | kept.total.astype("uint64"))
        return is_last


def _flag(mask: Memory, entry: Value) -> Value:
    return mask[entry // LANES] & bit(entry % LANES)
