"""Whole models: compiled, called on arrays, saved and loaded."""

from __future__ import annotations

import gc
import hashlib
import json
import os
import shutil
import statistics
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import tvm

from . import heads, hosts, plugin
from .arrays.slot import Slot
from .core import cache, cpus, description, files, interop, machine, pool, strategy, targets
from .core.errors import last_line
from .core.inputs import Inputs
from .core.interrupts import interruptible
from .core.operands import Spec
from .core.records import apply_records, in_force
from .core.workload import observers
from .hosts.layers import report
from .hosts.layers.report import Report, Step
from .ir import compat

# TVM keeps the memory for each size that it has met. After so many input shapes, it is freed.
MAX_SHAPES = 4
PROFILED_RUNS = 11
MAX_CACHED_BYTES = 128 << 20

Shapes = Mapping[str, Sequence[int | str | None]]
_host = hosts.current()


@interruptible()
def compile(
    model: Any,
    *,
    shapes: Shapes | None = None,
    target: Any = None,
    records: str | os.PathLike[str] | None = None,
) -> Model:
    """Compiles an ONNX model, the path of one, or an IRModule, by default for this CPU.

    `shapes` replaces the shapes of an ONNX model's inputs, and `records` is a file from `tune`.
    """
    target = machine.host_target() if target is None else targets.parse(target)
    return cached(partial(_compile, model, shapes, target), model, target, records, shapes)


def cached(
    build: Callable[[], Model], source: Any, target: compat.Target, records: Any, settings: object
) -> Model:
    """What `build` makes of `source` under `records`, from the kernel cache if it is there.

    `repr(settings)` must cover whatever else `build` depends on.
    """
    entry = _Entry(build, records, source, _is_ordinary_build(target) and _digest(source))
    if not entry.digest:
        return entry.built()
    importers = [metadata.version(name) for name in ("onnx", "onnxscript")]
    with entry.applying():
        key = entry.digest, settings, str(target), in_force(), importers
    return cache.entry(key, entry.built, entry.save, entry.load)


@dataclass
class _Entry:
    """How a model gets into the kernel cache, and out of it."""

    build: Callable[[], Model]
    records: Any
    source: Any
    digest: object

    def applying(self) -> AbstractContextManager[None]:
        return apply_records(self.records) if self.records else nullcontext()

    def built(self) -> Model:
        with self.applying():
            return self.build()

    def save(self, model: Model, path: str) -> None:
        from .importing import weight_files

        self._require_same_source()
        if weight_files(self.source):
            raise ValueError("the key does not cover external weights")
        model.save(path)

    def load(self, path: str) -> Model:
        library, facts, copy = _opened(path)
        return Model(library, facts, partial(self._export, copy))

    def _export(self, copy: Callable[[str], object], path: str) -> None:
        if path.endswith(".tar"):  # only a new build has object files
            self._require_same_source()
            self.built().save(path)
        else:
            copy(path)

    def _require_same_source(self) -> None:
        if _digest(self.source) != self.digest:
            raise ValueError("the ONNX model has changed since it was compiled: compile it again")


def _is_ordinary_build(target: compat.Target) -> bool:
    """Whether it is for this CPU, with nothing in force that the cache's key leaves out."""
    is_customised = (
        observers or _host.is_tuning() or not all(map(cache.covers, strategy.schedules()))
    )
    return str(target) == str(machine.host_target()) and not is_customised


def _digest(source: Any) -> str | None:
    """Only of a small ONNX model or file, since saving takes six times the weights in memory."""
    if type(source).__name__ == "ModelProto":  # by name, so that a file's model needs no onnx
        if sum(len(tensor.raw_data) for tensor in source.graph.initializer) > MAX_CACHED_BYTES:
            return None
        content = source.SerializeToString()
        return hashlib.sha256(content).hexdigest() if len(content) <= MAX_CACHED_BYTES else None
    is_file = isinstance(source, (str, os.PathLike)) and os.path.isfile(source)
    if not is_file or os.path.getsize(source) > MAX_CACHED_BYTES:
        return None
    with open(source, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _compile(model: Any, shapes: Shapes | None, target: compat.Target) -> Model:
    models = _host.models
    if not isinstance(model, tvm.IRModule):
        from .importing import from_onnx

        model = from_onnx(model, shapes)
    elif shapes:
        raise ValueError("shapes is for ONNX models: an IRModule has its own")
    module, notes, steps = models.bind(model, None), report.Notes(), list[Step]()

    @tvm.instrument.pass_instrument
    class Listing:
        def run_before_pass(self, lowered: Any, info: Any) -> None:
            if info.name == _host.steps.FINAL_PASS and not steps:
                steps[:] = _host.steps.steps(lowered, notes)

    token = report.notes.set(notes)
    try:
        with plugin.enable():
            pool.prepare()  # or folding a constant would start a smaller pool
            library = models.build(module, target, fastest=True, instruments=[Listing()]).mod
    finally:
        report.notes.reset(token)
    inputs = {
        name: ([n if isinstance(n, int) else None for n in shape], dtype)
        for name, (shape, dtype) in models.inputs_of(module).items()
    }
    facts = {
        "device": target.get_target_device_type(),
        "inputs": inputs,
        "is_detector": heads.is_detector(module),
        "steps": steps,
        "unaligned": [*notes.unaligned, *[heads.FRAME] * heads.takes_frame(module)],
        "are_results_new": notes.are_results_new,
    }
    exporter = _Exporter(library, facts, target)
    return Model(library, facts, exporter.export, exporter.before_running)


@dataclass
class _Exporter:
    """Running a library changes it, so a copy is set aside just before that.

    Copying and saving both take several times the weights in memory. The compiler's garbage, which
    holds the unpacked weights, is collected first.
    """

    library: Any
    facts: dict[str, Any]
    target: compat.Target
    restore: Callable[[], Any] | None = None

    def before_running(self) -> None:
        if self.restore is None:
            gc.collect()
            self.restore = _host.models.pristine(self.library)

    def export(self, path: str) -> None:
        gc.collect()
        library = self.library if self.restore is None else self.restore()
        description.export(library, json.dumps(self.facts), self.target, path)


def load(path: str | os.PathLike[str]) -> Model:
    """A library from `Model.save` or `tvm-vision-ops compile`. It is code: load only your own."""
    return Model(*_opened(path))


def _opened(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any], Callable[[str], object]]:
    """A saved library, its facts, and a function that copies it."""
    # From a copy, since the loader would give an earlier library of the same name.
    folder = tempfile.TemporaryDirectory()
    copy = shutil.copyfile(
        path, Path(folder.name, "model" + (".tar" if str(path).endswith(".tar") else ".so"))
    )
    try:
        library = tvm.runtime.load_module(str(copy))
        facts = json.loads(description.read(library))
    except (RuntimeError, AttributeError, OSError) as error:
        cause = last_line(error).replace(str(copy), str(path))
        raise ValueError(
            f"{path} is not a model that this package saved with this TVM: {cause}"
        ) from None
    return library, facts, lambda to: shutil.copyfile(Path(folder.name, copy.name), to)


class Model:
    """A function of arrays, from `compile` or `load`. Calls from several threads take turns."""

    def __init__(
        self,
        library: Any,
        facts: dict[str, Any],
        export: Callable[[str], object],
        before_running: Callable[[], None] = lambda: None,
    ) -> None:
        self.facts = facts  # saved with the library, as JSON
        self._library, self._lock = library, threading.Lock()
        self._export, self._before_running = export, before_running
        self._device = tvm.device(facts["device"], 0)
        self._steps = [Step(*step) for step in facts["steps"]]
        self.inputs = Inputs(
            {name: Spec.with_unknowns(*spec) for name, spec in facts["inputs"].items()}
        )
        self._slots = [Slot(self._device, name in facts["unaligned"]) for name in self.inputs]
        self._are_results_new = facts["are_results_new"]
        self._checked: set[Any] = set()  # the shapes and dtypes of earlier calls

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """The result, or a tuple of them, as the kind of array that the first argument is."""
        with self._lock:
            result = pool.run(self._function, *self._tensors(arrays, named))
            return self._unpacked(result, arrays[0] if arrays else next(iter(named.values()), None))

    def report(self) -> Report:
        """Each fused step: what it covers, whose kernel runs it, and why."""
        return Report(self._steps)

    def profile(self, /, *arrays: Any, **named: Any) -> list[float]:
        """The seconds for each step of `report()`. Steps that share a kernel get its mean."""
        with self._lock:
            tensors = self._tensors(arrays, named)
            self._before_running()
            runs = pool.run(
                _host.steps.profile, self._library, self._device, tensors, PROFILED_RUNS
            )
        kernels = [step.kernel for step in self._steps]
        return [statistics.median(run[k] for run in runs) / kernels.count(k) for k in kernels]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a shared library, or a `.tar` of object files. A failure leaves `path` as it was."""
        name = "model.tar" if Path(path).suffix == ".tar" else "model.so"
        with files.replacing(path, name) as draft, self._lock:
            self._export(str(draft))

    @cached_property
    def _function(self) -> Callable[..., Any]:
        """LLVM generates a module's code when a function is first fetched, so threads fetch."""
        self._before_running()
        kernels = {step.kernel for step in self._steps}

        def fetch(module: Any) -> None:
            for kernel in filter(module.implements_function, kernels):
                module.get_function(kernel)

        with ThreadPoolExecutor(cpus.cores()) as threads:
            threads.map(fetch, self._library._collect_from_import_tree(lambda _: True))
        function: Callable[..., Any] = _host.models.function(self._library, self._device)
        return function

    def _tensors(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A model evicts Python from the caches, so a call like an earlier one skips the checks."""
        if named or _types(arrays) not in self._checked:
            given = dict(zip(self.inputs, arrays, strict=False))
            if len(arrays) > len(given) or given.keys() & named.keys():
                got = f"{len(arrays)} arrays and {list(named)}"
                raise TypeError(f"the model takes {list(self.inputs)}, but got {got}")
            arrays = list(map(interop.for_reading, self.inputs.check(given | dict(named))))
            self._checked.add(_types(arrays))
            if len(self._checked) > MAX_SHAPES:
                self._checked.clear()
                tvm.get_global_func("vm.builtin.memory_manager.clear")()
        return list(map(Slot.tensor, self._slots, arrays))

    def _unpacked(self, result: Any, like: Any) -> Any:
        if isinstance(result, compat.TensorArray):
            array = interop.on_host(result) if self._are_results_new else result.numpy()
            return array if type(like) is np.ndarray else interop.like(like, array)
        if hasattr(result, "__len__"):
            return tuple([self._unpacked(each, like) for each in result])
        return result


def _types(arrays: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([type(x) is np.ndarray and x.flags.carray and (x.shape, x.dtype) for x in arrays])
