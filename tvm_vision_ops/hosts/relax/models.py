"""Whole Relax models: their weights, their inputs, and building them for the VM."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tvm
from tvm import relax

from ...core import interop
from ...core.inputs import Inputs
from ...core.interop import Array
from ...core.operands import Spec
from ...core.operator import Call
from ...core.stages import extent_expr
from ...ir.compat import Target
from ..base import Finish
from .dispatch import Dispatch
from .layers.planning import plan_layers
from .lowering import spec_of
from .nodes import make_node


def weights_of(main: Any, params: Any) -> dict[Any, Array]:
    """From `params` by name, or in order: as importers attach them, or `detach_params` does."""
    if params is None:
        attrs = main.attrs or {}
        are_inputs = attrs.get("num_input", len(main.params)) < len(main.params)  # or constants
        params = attrs.get("params", []) if are_inputs else []
    by_name = {str(variable.name): variable for variable in main.params}
    if isinstance(params, Mapping) and "main" in params and "main" not in by_name:
        params = params["main"]
    if not isinstance(params, Mapping):
        if params and len(params) >= len(by_name):
            raise ValueError(f"params has {len(params)} arrays, but the model takes {len(by_name)}")
        params = dict(zip(list(by_name)[len(by_name) - len(params) :], params, strict=True))
    if unknown := params.keys() - by_name.keys():
        raise ValueError(f"params has {sorted(unknown)}, which the model does not take")
    return {by_name[name]: interop.as_numpy(name, array) for name, array in params.items()}


def bind(module: Any, params: Any) -> Any:
    """`module` with `params` as constants."""
    weights = {
        v: relax.const(x, x.dtype.name) for v, x in weights_of(module["main"], params).items()
    }
    return relax.transform.BindParams("main", weights)(module) if weights else module


def inputs_of(module: Any) -> Inputs:
    return Inputs({str(v.name): spec_of(str(v.name), v) for v in module["main"].params})


def outputs_of(module: Any) -> list[Spec]:
    result = module["main"].body.body.ty
    types = getattr(result, "fields", [result])
    return [spec_of(f"output {i}", relax.Var("output", tensor)) for i, tensor in enumerate(types)]


def preceded_by(module: Any, name: str, given: Spec, make: Callable[[Any], Call]) -> Any:
    main, builder = module["main"], relax.BlockBuilder()
    old, *others = main.params
    new = relax.Var(name, relax.TensorType(list(map(extent_expr, given.shape)), given.dtype))
    with builder.function("main", [new, *others], pure=main.is_pure):
        batch = builder.emit(relax.op.expand_dims(builder.emit(make_node(make(new))), 0))
        builder.emit_normalized(relax.MatchCast(old, batch, old.ty))
        builder.emit_func_output(main.body)
    return _with_main(module, builder)


def followed_by(module: Any, finish: Finish) -> Any:
    main, builder = module["main"], relax.BlockBuilder()

    def parts(expr: Any) -> list[Any]:
        whole = builder.emit(expr)
        return [builder.emit(whole[i]) for i in range(len(getattr(whole.ty, "fields", [])))] or [
            whole
        ]

    with builder.function("main", list(main.params), pure=main.is_pure):
        outputs = finish(lambda call: parts(make_node(call)), list(main.params), parts(main.body))
        builder.emit_func_output(relax.Tuple(outputs))
    return _with_main(module, builder)


def _with_main(module: Any, builder: Any) -> Any:
    changed = module.clone()
    changed["main"] = builder.get()["main"].with_attrs(dict(module["main"].attrs))
    return relax.transform.CanonicalizeBindings()(changed)


def lower(module: Any, target: Target) -> None:
    """Emits each of this package's kernels, and compiles none."""
    tvm.transform.Sequential([Dispatch(target)])(plan_layers(module, target))


def build(
    module: Any, target: Target, *, fastest: bool = False, instruments: Sequence[Any] = ()
) -> Any:
    """Only the `fastest` build fuses the operators that are left to TVM, on a CPU."""
    pipeline = relax.get_default_pipeline(target) if fastest else "default"
    # LLVM finds the common subexpressions itself, in a fraction of the time.
    config = dict(tvm.transform.PassContext.current().config) | {"tirx.disable_cse_tir": True}
    with target, tvm.transform.PassContext(config=config, instruments=list(instruments)):
        module = relax.transform.DecomposeOpsForInference()(module)
        return tvm.compile(module, target, relax_pipeline=pipeline)


def pristine(library: Any) -> Callable[[], Any]:
    """A way back to `library` as it is now. One that has run warns of each constant, whenever it is
    saved or loaded.
    """
    folder = tempfile.TemporaryDirectory()
    library.write_to_file(str(Path(folder.name, "executable")))

    def restore() -> Any:
        copy = tvm.get_global_func("relax.ExecutableLoadFromFile")(
            str(Path(folder.name, "executable"))
        )
        for module in library.imports:
            copy.import_module(module)
        return copy

    return restore


def function(library: Any, device: Any, name: str = "main") -> Callable[..., Any]:
    """The model, as a function of TVM's tensors."""
    compiled: Callable[..., Any] = relax.VirtualMachine(library, device)[name]
    return compiled


def runner(executable: Any, target: Target, name: str = "main") -> Callable[[Sequence[Array]], Any]:
    run = function(executable, device := tvm.device(target.get_target_device_type()), name)
    return lambda arrays: run(*(tvm.runtime.tensor(array, device) for array in arrays))
