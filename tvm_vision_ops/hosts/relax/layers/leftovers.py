"""A parallel, vectorised schedule for whatever Relax itself has lowered for a CPU.

Each element is still computed by the same operations in the same order.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from tvm import s_tir

from ....core import extents
from ....ir import Value, compat
from ....ir.compat import Expr, Target, tir

MIN_PARALLEL_ELEMENTS = 1 << 14
_SCHEDULED = "tirx.is_scheduled"
_SPATIAL, _REDUCING = tir.IterVar.DataPar, tir.IterVar.CommReduce


def schedule_leftovers(module: Any, target: Target) -> Any:
    if target.kind.name != "llvm":
        return module
    module = module.clone()
    for name, function in module.functions_items():
        if isinstance(function, tir.PrimFunc) and _is_plain(function):
            quiet = function.with_body(compat.rewrite(function.body, [tir.AttrStmt], _quiet))
            module[name] = _scheduled(quiet).with_attr(_SCHEDULED, True)
    return module


def _quiet(attribute: Any) -> Any:
    """TOPI's scatters have a pragma that means nothing, and of which LLVM's back end warns."""
    return attribute.body if attribute.attr_key == "pragma_scope" else attribute


def _is_plain(function: Any) -> bool:
    has_blocks = (
        isinstance(function.body, s_tir.SBlockRealize) and function.body.block.name_hint == "root"
    )
    return has_blocks and not function.attrs.get(_SCHEDULED) and "target" not in function.attrs


def _scheduled(function: Any) -> Any:
    schedule = s_tir.Schedule(function, error_render_level="none")
    root = schedule.get_sblock("root")
    for block in schedule.get_child_blocks(root):
        if _is_cheap_to_inline(schedule, block):
            with contextlib.suppress(s_tir.ScheduleError):
                schedule.compute_inline(block)
    for block in schedule.get_child_blocks(root):
        with contextlib.suppress(s_tir.ScheduleError):  # it refuses what would change the result
            _schedule_block(schedule, block)
    return schedule.mod["main"]


def _is_cheap_to_inline(schedule: Any, block: Any) -> bool:
    """Whether one consumer reads it, and has no more elements than it has."""
    consumers = schedule.get_consumers(block)
    sizes = [_size([v.dom.extent for v in schedule.get(b).iter_vars]) for b in (block, *consumers)]
    return len(consumers) == 1 and sizes[1] <= sizes[0]


def _schedule_block(schedule: Any, block: Any) -> None:
    loops, body = schedule.get_loops(block), schedule.get(block)
    kinds = [variable.iter_type for variable in body.iter_vars]
    is_serial = all(schedule.get(loop).kind == tir.ForKind.SERIAL for loop in loops)
    if len(kinds) != len(loops) or not is_serial or not set(kinds) <= {_SPATIAL, _REDUCING}:
        return
    lengths = {loop: schedule.get(loop).extent for loop in loops}
    long = [(n, kind) for n, kind in zip(loops, kinds, strict=True) if _size([lengths[n]]) != 1]
    outer, reducing = ([n for n, kind in long if kind == each] for each in (_SPATIAL, _REDUCING))
    if not outer or not isinstance(body.body, (tir.BufferStore, tir.SeqStmt)):
        return
    width, inner = Value(lengths[outer[-1]]).static, []
    if width and _has_vector_form(body) and (lanes := _lanes(width)) > 1:
        outer[-1], *inner = schedule.split(outer[-1], [None, lanes])
    units = [loop for loop in loops if _size([lengths[loop]]) == 1]
    schedule.reorder(*units, *outer, *reducing, *inner)
    if _size(list(lengths.values())) >= MIN_PARALLEL_ELEMENTS:
        # LLVM vectorises a last loop that is left whole.
        is_enough = _size([schedule.get(loop).extent for loop in outer[:-1]]) >= 16
        schedule.parallel(schedule.fuse(*(outer[:-1] if is_enough else outer)))
    for loop in inner:
        schedule.vectorize(loop)
    if reducing and inner:
        schedule.decompose_reduction(block, reducing[0])


def _lanes(width: int) -> int:
    return next(n for n in (16, 8, 4, 1) if width % n == 0)


def _has_vector_form(block: Any) -> bool:
    """TVM's vectoriser mistakes booleans, and indices that are read from memory."""
    loads: list[Expr] = []
    compat.rewrite(block.body, [compat.Load], lambda load: loads.append(load) or load)  # type: ignore[func-returns-value]
    types = {str(region.source.dtype) for region in (*block.reads, *block.writes)}
    is_indirect = any(compat.reads_memory(index) for load in loads for index in load.indices)
    return types == {"float32"} and len(block.writes) == 1 and not is_indirect


def _size(lengths: Sequence[Expr]) -> int:
    return math.prod(extents.estimate(Value(length), 1 << 10) for length in lengths)
