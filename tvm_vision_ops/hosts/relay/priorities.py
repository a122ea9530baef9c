"""Where this package's kernels rank among the implementations in a TOPI strategy."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import tvm

from ...ir.compat import Target

PRIORITY = 30  # above all of TOPI's own for these operators


def outranking(choose: Any, attrs: Any, inputs: Sequence[Any], result: Any, target: Target) -> Any:
    """The strategy that `choose` gives, if it has an implementation above `PRIORITY`, or None."""
    logger = logging.getLogger("strategy")  # it would warn of TOPI's schedules, which go unused
    logger.addFilter(_nothing)
    try:
        with target:
            strategy = choose(attrs, inputs, result, target)
    except (RuntimeError, AssertionError, ValueError, TypeError):  # TOPI has none for this call
        return None
    finally:
        logger.removeFilter(_nothing)
    groups = (group.implementations for group in strategy.specializations)
    return strategy if any(each.plevel > PRIORITY for group in groups for each in group) else None


def is_outranked(name: str, attrs: Any, types: Sequence[Any], result: Any, target: Target) -> bool:
    """Whether a call on these types has such an implementation."""
    tensors = (tensor for each in types for tensor in getattr(each, "fields", [each]))
    inputs = [tvm.te.placeholder(list(map(_extent, t.shape)), t.dtype) for t in tensors]
    choose = tvm.ir.Op.get(name).get_attr("FTVMStrategy")
    return bool(choose) and outranking(choose, attrs, inputs, result, target) is not None


def _extent(n: Any) -> Any:
    return int(n) if isinstance(n, tvm.tir.IntImm) else tvm.te.size_var("n")


def _nothing(record: logging.LogRecord) -> bool:
    return False
