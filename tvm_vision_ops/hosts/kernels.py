"""Builds the kernels of a plan, side by side, each as a module that the host's library imports.

They need few of TVM's passes, which with the host's own pipeline take longer than LLVM does.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .. import knobs, te
from ..core import cpus
from ..ir import host
from ..ir.host import Target
from ..knobs import Config
from ..ops.layers import Layer
from ..ops.operands import Spec, describe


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
                function = te.standalone(layer, specs, self.target)
            self._modules[name] = self.submit(host.build_as_it_is, *function, name, self.target)
        return name

    def module(self, name: str) -> Any:
        return self._modules[name].result()

    def modules(self) -> list[Any]:
        return list(map(self.module, self._modules))
