"""What `enable()` changes in Relax. `database.py` also hides the kernels from MetaSchedule."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import tvm
from tvm import relax

from ...core.patching import Patches
from ...ir.compat import Target
from .dispatch import DISPATCHED, TRANSLATIONS, Dispatch, translate
from .layers.leftovers import schedule_leftovers
from .layers.planning import plan_layers
from .layers.views import view_reshapes
from .lowering import lower, target_of
from .storage import scope_storage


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


def _preceded_by(*own: Any) -> Callable[[Any], Any]:
    return lambda stock: lambda: tvm.transform.Sequential([*own, stock()])


def take_over(patches: Patches) -> None:
    # Relax has no hook for a new pass, but each of its pipelines has these.
    early = _for_target(plan_layers), Dispatch(), _for_target(view_reshapes)
    patches.wrap(relax.backend, "DispatchSortScan", _preceded_by(*early))
    patches.wrap(relax.transform, "CallTIRRewrite", _preceded_by(_for_target(schedule_leftovers)))
    patches.wrap(relax.transform, "LowerAllocTensor", _preceded_by(scope_storage))
    for name in TRANSLATIONS.keys() - DISPATCHED:
        patches.wrap_op(name, "FLegalize", lambda stock: partial(_legalize, stock))
