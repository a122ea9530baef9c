"""Builds the kernels of a plan, side by side, each as a module that the host's library imports.

They need few of TVM's passes, which with the host's own pipeline take longer than LLVM does.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ...core import cpus, knobs
from ...core.knobs import Config
from ...core.lowering import standalone
from ...core.operands import Spec, describe
from ...ir import compat
from ...ir.compat import Target
from ...ops.layers import Layer


class Kernels(ThreadPoolExecutor):
    def __init__(self, target: Target) -> None:
        super().__init__(cpus.cores())
        self.target = target
        self._modules: dict[str, Future[Any]] = {}

    def add(self, layer: Layer, specs: Sequence[Spec], config: Config) -> str:
        """The name of a packed function that takes the layer's tensors, and then its result."""
        key = repr((layer, [describe(spec.shape) for spec in specs], config, str(self.target)))
        name = f"tvo_{layer.name}_{hashlib.sha256(key.encode()).hexdigest()[:12]}"
        if name not in self._modules:
            with knobs.applied(config):
                function = standalone(layer, specs, self.target)
            self._modules[name] = self.submit(compat.build_as_it_is, *function, name, self.target)
        return name

    def module(self, name: str) -> Any:
        return self._modules[name].result()

    def modules(self) -> list[Any]:
        return list(map(self.module, self._modules))
