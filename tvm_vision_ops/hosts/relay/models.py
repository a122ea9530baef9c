"""Whole Relay models: their weights, their inputs, and building them for the VM."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tvm
from tvm import relay

from ...core import interop
from ...core.inputs import Inputs
from ...core.interop import Array
from ...core.operands import Spec
from ...core.operator import Call
from ...ir.calling import typed_errors
from ...ir.compat import Target
from ..base import Finish
from .lowering import spec_of
from .memos import TypesOnce
from .nodes import make_node


def with_main(module: Any, main: Any) -> Any:
    changed = tvm.IRModule(dict(module.functions_items()), module.type_definitions)
    changed["main"] = main
    return changed


def bind(module: Any, params: Any) -> Any:
    """`module` with `params` as constants."""
    arrays = {name: interop.as_numpy(name, array) for name, array in (params or {}).items()}
    main = relay.build_module.bind_params_by_name(module["main"], arrays)
    return relay.transform.InferType()(with_main(module, main))


def inputs_of(module: Any) -> Inputs:
    return Inputs({v.name_hint: spec_of(v.checked_type) for v in module["main"].params})


def outputs_of(module: Any) -> list[Spec]:
    result = relay.transform.InferType()(module)["main"].ret_type
    return [spec_of(tensor) for tensor in getattr(result, "fields", [result])]


def preceded_by(module: Any, name: str, given: Spec, make: Callable[[Any], Call]) -> Any:
    main, extents = module["main"], [n if isinstance(n, int) else relay.Any() for n in given.shape]
    (old, *others), new = main.params, relay.var(name, shape=extents, dtype=given.dtype)
    body = relay.bind(main.body, {old: relay.expand_dims(make_node(make(new)), 0)})
    function = relay.Function([new, *others], body, attrs=main.attrs)
    return relay.transform.InferType()(with_main(module, function))


def followed_by(module: Any, finish: Finish) -> Any:
    def add(call: Call) -> list[Any]:
        return [*make_node(call)] if call[0].result_count > 1 else [make_node(call)]

    module = relay.transform.InferType()(module)
    main = module["main"]
    fields = range(len(getattr(main.ret_type, "fields", [])))
    outputs = getattr(main.body, "fields", [relay.TupleGetItem(main.body, i) for i in fields])
    results = relay.Tuple(finish(add, list(main.params), [*outputs] or [main.body]))
    function = relay.Function(main.params, results, attrs=main.attrs)
    return relay.transform.InferType()(with_main(module, function))


@contextmanager
def _context(level: int, instruments: Sequence[Any] = ()) -> Iterator[None]:
    """Without CSE, TVM's own kernels build on any LLVM. With a history, it downloads no logs."""
    with tvm.transform.PassContext(
        level, instruments=[TypesOnce(), *instruments], config={"tir.disable_cse_tir": True}
    ):
        with tvm.autotvm.apply_history_best([]):
            yield


def lower(module: Any, target: Target) -> None:
    """Emits each kernel, and compiles none."""
    with _context(2):
        relay.vm.VMCompiler().lower(module, target)


def build(
    module: Any, target: Target, *, fastest: bool = False, instruments: Sequence[Any] = ()
) -> Any:
    """Only the `fastest` build changes the layouts of the operators that are left to TVM."""
    with _context(3 if fastest else 2, instruments):
        return relay.vm.compile(module, target)


def pristine(library: Any) -> Callable[[], Any]:
    """Running it leaves it as it is."""
    return lambda: library


def function(library: Any, device: Any) -> Callable[..., Any]:
    """The model, as a function of TVM's tensors."""
    machine = tvm.runtime.vm.VirtualMachine(library, device).module
    set_input, invoke = machine["set_input"], machine["invoke"]

    def run(*tensors: Any) -> Any:
        with typed_errors():
            set_input("main", *tensors)
            return invoke("main")

    return run


def runner(executable: Any, target: Target) -> Callable[[Sequence[Array]], Any]:
    device = tvm.device(target.get_target_device_type())
    machine = tvm.runtime.vm.VirtualMachine(executable, device)
    return lambda arrays: machine.run(*arrays)
