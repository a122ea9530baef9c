"""A workload's kernel as a function of its own, under any config."""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tvm

from ...core import knobs, strategy
from ...core.knobs import Config, Space
from ...core.lowering import standalone
from ...core.operator import Operator
from ...core.workload import Workload
from ...ir import compat
from ...ir.compat import Stmt, Target
from ...ops.layers import Layer, Product

ENTRY = "candidate"


def _operator(workload: Workload, target: Target) -> Operator:
    """If it has constant weights, with the packing that the knobs in force give."""
    operator = workload.operator
    if not (isinstance(operator, Product) and operator.packing is not None):
        return operator
    strategy.load_packs()
    packing = strategy.packers[target.kind.name].choose(operator, target, workload.specs())
    return replace(operator, packing=packing)


def _emit(workload: Workload, target: Target) -> tuple[list[Any], Stmt]:
    return standalone(_operator(workload, target), workload.specs(), target)


def with_weights(workload: Workload, config: Config, inputs: Sequence[Any]) -> list[Any]:
    """`inputs`, with seeded weights in the place of any that each config packs in its own way."""
    target, inputs = tvm.target.Target(json.loads(workload.target)), list(inputs)
    with knobs.applied(config):
        operator = _operator(workload, target)
    if isinstance(operator, Product) and operator.packing:
        weights = np.random.default_rng(0).standard_normal(operator.weight_shape, "float32")
        weights /= math.sqrt(math.prod(operator.weight_shape[:-1]))
        inputs[operator.sources] = strategy.packers[target.kind.name].pack(
            operator, target, weights
        )
    return inputs


def space(workload: Workload, target: Target) -> Space:
    with knobs.applied({}) as read:
        _emit(workload, target)
    return dict(sorted(read.items()))


def build(workload: Workload, target: Target, config: Config) -> Any:
    """A runtime module whose function is `ENTRY`."""
    compile_ = (
        compat.build_as_it_is if isinstance(workload.operator, Layer) else compat.build_module
    )
    with knobs.applied(config):
        return compile_(*_emit(workload, target), ENTRY, target)


def export(folder: str, module: Any) -> str:
    """As object files, which the machine that runs them links."""
    with tempfile.NamedTemporaryFile(suffix=".tar", dir=folder, delete=False) as file:
        module.export_library(file.name)
    return file.name
