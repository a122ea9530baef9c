"""Whole models: compiled, called on arrays, saved and loaded."""

from __future__ import annotations

import importlib
import json
import os
import shutil
import statistics
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import tvm

from . import graph, plugin
from .arrays import interop, machine
from .core import description, pool, targets
from .errors import last_line
from .hosts import report
from .hosts.report import Report, Step
from .inputs import Inputs
from .ir import host
from .ops.operands import Spec
from .records import apply_records

# TVM keeps the memory for each size that it has met. After so many input shapes, it is freed.
SHAPES_MOST = 4

Shapes = Mapping[str, Sequence[int | str | None]]
_steps: Any = importlib.import_module(f".hosts.{host.GRAPH_LEVEL}.steps", __package__)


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
    target, models = (
        machine.host_target() if target is None else targets.parse(target),
        graph.models(),
    )
    if not isinstance(model, tvm.IRModule):
        from .importers.onnx import from_onnx

        model = from_onnx(model, shapes)
    elif shapes:
        raise ValueError("shapes is for ONNX models: an IRModule has its own")
    module, notes, steps = models.bind(model, None), report.Notes(), list[Step]()

    @tvm.instrument.pass_instrument
    class Listing:
        def run_before_pass(self, lowered: Any, info: Any) -> None:
            if info.name == _steps.FINAL_PASS and not steps:
                steps[:] = _steps.steps(lowered, notes)

    token = report.notes.set(notes)
    try:
        with plugin.enable(), apply_records(records) if records else nullcontext():
            pool.run(lambda: None)  # or folding a constant would start a smaller pool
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
        "steps": steps,
        "unaligned": notes.unaligned,
        "are_results_new": notes.are_results_new,
    }
    restore = models.pristine(library)
    return Model(
        library, facts, lambda to: description.export(restore(), json.dumps(facts), target, to)
    )


def load(path: str | os.PathLike[str]) -> Model:
    """A library from `Model.save` or `tvm-vision-ops compile`. It is code: load only your own."""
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
    return Model(library, facts, lambda to: shutil.copyfile(Path(folder.name, copy.name), to))


class Model:
    """A function of arrays, from `compile` or `load`. Calls from several threads take turns."""

    def __init__(
        self, library: Any, facts: Mapping[str, Any], export: Callable[[str], object]
    ) -> None:
        self._library, self._export, self._lock = library, export, threading.Lock()
        self._device = tvm.device(facts["device"], 0)
        self._steps = [Step(*step) for step in facts["steps"]]
        self.inputs = Inputs(
            {name: Spec.with_unknowns(*spec) for name, spec in facts["inputs"].items()}
        )
        self._unaligned, self._are_results_new = facts["unaligned"], facts["are_results_new"]
        self._tensors: dict[str, Any] = {}  # the last for each input, to be filled again
        self._shapes: set[Any] = set()

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """The result, or a tuple of them, as the kind of array that the first argument is."""
        given = self._by_name(arrays, named)
        convert = partial(interop.like, next(iter(given.values()), None))
        checked = self.inputs.check(given)
        with self._uploaded(checked) as tensors:
            return self._unpacked(pool.run(lambda: self._function(*tensors)), convert)

    def report(self) -> Report:
        """Each fused step: what it covers, whose kernel runs it, and why."""
        return Report(self._steps)

    def profile(self, /, *arrays: Any, **named: Any) -> list[float]:
        """The seconds for each step of `report()`. Steps that share a kernel get its mean."""
        checked = self.inputs.check(self._by_name(arrays, named))
        kernels = [step.kernel for step in self._steps]
        with self._uploaded(checked) as tensors:
            runs = pool.run(lambda: _steps.profile(self._library, self._device, tensors, 11))
        return [statistics.median(run[k] for run in runs) / kernels.count(k) for k in kernels]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a shared library, or a `.tar` of object files. A failure leaves `path` as it was."""
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder, self._lock:
            draft = Path(folder, "model.tar" if Path(path).suffix == ".tar" else "model.so")
            self._export(str(draft))
            draft.replace(path)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        """LLVM generates a module's code when a function is first fetched, so threads fetch."""
        modules = self._library._collect_from_import_tree(lambda _: True)
        kernels = {step.kernel for step in self._steps}
        with ThreadPoolExecutor(pool.cores()) as threads:
            for module in modules:
                threads.map(module.get_function, filter(module.implements_function, kernels))
        function: Callable[..., Any] = graph.models().function(self._library, self._device)
        return function

    def _by_name(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.inputs, arrays, strict=False))
        if len(arrays) > len(given) or given.keys() & named.keys():
            raise TypeError(
                f"the model takes {list(self.inputs)}: got {len(arrays)} arrays and {list(named)}"
            )
        return given | dict(named)

    @contextmanager
    def _uploaded(self, arrays: Sequence[interop.Array]) -> Iterator[list[Any]]:
        with self._lock, ExitStack() as loans:
            self._shapes.add(tuple(array.shape for array in arrays))
            if len(self._shapes) > SHAPES_MOST:
                self._shapes.clear()
                tvm.get_global_func("vm.builtin.memory_manager.clear")()
            yield [self._tensor(*pair, loans) for pair in zip(self.inputs, arrays, strict=True)]

    def _tensor(self, name: str, array: interop.Array, loans: ExitStack) -> Any:
        """TVM's own kernels count on an alignment that NumPy does not give, so they get a copy."""
        if name not in self._tensors or tuple(self._tensors[name].shape) != array.shape:
            self._tensors[name] = host.empty(array.shape, array.dtype.name, self._device)
        if name in self._unaligned and array.size:
            return loans.enter_context(host.lent(interop.for_reading(array), self._tensors[name]))
        return self._tensors[name].copyfrom(array)

    def _unpacked(self, result: Any, convert: Callable[[interop.Array], Any]) -> Any:
        if isinstance(result, host.TensorArray):
            return convert(interop.on_host(result) if self._are_results_new else result.numpy())
        if hasattr(result, "__len__"):
            return tuple(self._unpacked(each, convert) for each in result)
        return result
