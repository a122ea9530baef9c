"""Puts `Dispatch` into Relax's own pipelines."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import tvm
from tvm import relax

from .. import graph
from ..hosts.relax.leftovers import schedule_leftovers
from ..hosts.relax.planning import plan_layers
from ..hosts.relax.views import view_reshapes
from ..ir.host import Target
from .dispatch import TRANSLATIONS, Dispatch, translate
from .lowering import lower, target_of


def _legalize(stock: Any, builder: Any, node: Any) -> Any:
    """For users who run `LegalizeOps` before the build. Without a target, the call waits for it."""
    target = target_of(node.args[0])
    call = translate(node, target)
    if call is None:
        return stock(builder, node)
    return node if target is None else lower(builder, call, target)


def _for_target(transform: Callable[[Any, Target], Any]) -> Any:
    """A pass that needs the target in force."""

    def run(module: Any, context: Any) -> Any:
        target = tvm.target.Target.current()
        return module if target is None else transform(module, target)

    return tvm.transform.module_pass(run, opt_level=0, name=f"tvo.{transform.__name__}")


def _insert_before(undo: ExitStack, owner: Any, name: str, *own: Any) -> None:
    stock = getattr(owner, name)
    setattr(owner, name, lambda: tvm.transform.Sequential([*own, stock()]))
    undo.callback(setattr, owner, name, stock)


def install(undo: ExitStack) -> None:
    # Relax has no hook for a new pass, but each of its pipelines has these two.
    early = _for_target(plan_layers), Dispatch(), _for_target(view_reshapes)
    _insert_before(undo, relax.backend, "DispatchSortScan", *early)
    _insert_before(undo, relax.transform, "CallTIRRewrite", _for_target(schedule_leftovers))
    for name in TRANSLATIONS:
        if name in ("relax.cumsum", "relax.cumprod", "relax.argsort"):
            continue  # these are never legalised, only dispatched
        graph.override(undo, name, "FLegalize", lambda stock: partial(_legalize, stock))
