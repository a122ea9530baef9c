"""The pass that replaces the layers of a Relax module by the steps of their plan."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from .... import ir
from ....core.knobs import Config
from ....core.operands import Shape, Spec
from ....core.stages import extent_expr
from ....core.workload import Workload
from ....ir import Index, Value, compat
from ....ir.compat import Expr, Target, tir
from ....network.graph import Node, UnplannableError
from ....network.plan import Step, Tensor
from ....ops.layers.base import DTYPE
from ...layers.kernels import Kernels
from ...layers.reader import Reader, Reading, elements_of, has_layers_for, nodes_of
from .. import database
from ..blocks import confined, hidden_shape, hide
from ..lowering import has_shape
from .calls import TRANSLATIONS, bounding
from .layouts import channels_last

_LINKED = "external_mods"  # the attribute of a module that lists what its build links
_CLOSED = {"Codegen", "Primitive"}  # attributes of functions that are fused already
_ARRAYS = {"take": 1, "where": 0}  # the places of arguments that are read as arrays


def plan_layers(module: Any, target: Target) -> Any:
    if not has_layers_for(target):
        return module
    with Kernels(target) as kernels:
        planner = _Planner(module, kernels)
        for name, function in module.functions_items():
            if isinstance(function, relax.Function) and not _CLOSED & set(function.attrs.keys()):
                prepared, planner.has_planned = channels_last(function, target), False
                planner.main = prepared if name.name_hint == "main" else None
                changed = planner.visit_expr(prepared)
                if planner.has_planned:
                    planner.builder_.update_func(name, confined(changed))
        linked = [*module.attrs.get(_LINKED, ()), *kernels.modules()]
        return planner.builder_.get().with_attr(_LINKED, linked) if kernels.modules() else module


@relax.expr_functor.mutator
class _Planner(relax.PyExprMutator):
    def __init__(self, module: Any, kernels: Kernels) -> None:
        super().__init__(module)
        self.module, self.kernels, self.has_planned = module, kernels, False
        self.main: Any = None  # while it is being visited
        self.readers: list[_Reader] = []  # of the enclosing sequences

    def visit_seq_expr_(self, sequence: Any) -> Any:
        self.readers.append(_Reader(self, sequence))
        self.has_planned |= bool(self.readers[-1].replaced)
        changed = super().visit_seq_expr_(sequence)
        self.readers.pop()
        return changed

    def visit_dataflow_var_def_(self, var: Any) -> Any:
        """A step may be in a later block than the call that it stands for."""
        return relax.Var(var.name, var.ty)

    def visit_var_binding_(self, binding: Any) -> None:
        if not self.readers[-1].replace(binding):
            super().visit_var_binding_(binding)

    def visit_match_cast_(self, binding: Any) -> None:
        if not self.readers[-1].replace(binding):
            super().visit_match_cast_(binding)


class _Reader(Reader):
    """Reads one sequence of bindings."""

    def __init__(self, planner: Any, sequence: Any) -> None:
        super().__init__(planner.kernels)
        self.planner, self.builder = planner, planner.builder_
        self.values: dict[Expr, Expr] = {}
        self.types: dict[Tensor, Any] = {}  # of outputs
        self.names: dict[Expr, Index] = {}  # what each symbolic extent is known to equal
        bindings = [binding for block in sequence.blocks for binding in block.bindings]
        for binding in bindings:
            self.values[binding.var] = binding.value
            self._read(binding)
        self.replaced = self.planned()
        used = self._drop_folded(bindings, sequence.body)
        self.exported = [b.var for b in bindings if b.var in self.replaced and b.var in used]
        self.plan(node for var in self.exported for node in nodes_of(self.readings[var]))
        if planner.main is not None and not planner.readers:
            self.notes.unaligned = [str(x.name) for x in planner.main.params if x not in used]
            result = sequence.body
            while result not in self.replaced and result in self.values:
                result = self.values[result]
            self.note_results(getattr(result, "fields", [result]), self.replaced)

    def _drop_folded(self, bindings: Sequence[Any], result: Expr) -> set[Expr]:
        """Also replaces the constants that only the plan reads. Returns what else is still used."""
        used = set(relax.analysis.free_vars(result))
        for binding in reversed(bindings):
            reading = self.readings.get(binding.var)
            is_folded = isinstance(reading, Node) and reading.array is not None
            is_unused = binding.var not in used and isinstance(binding, relax.VarBinding)
            if self.replaced and is_folded and is_unused:
                self.replaced.add(binding.var)
            if binding.var not in self.replaced:
                used.update(relax.analysis.free_vars(binding.value))
        return used

    def _read(self, binding: Any) -> None:
        var, value = binding.var, binding.value
        if isinstance(binding, relax.MatchCast):
            self._learn_names(binding)
        if isinstance(value, relax.Call) and isinstance(value.op, tvm.ir.Op):
            name = value.op.name.removeprefix("relax.")
            if name == "call_tir":
                name = bounding(self.planner.module[value.args[0]])
            if name in TRANSLATIONS:
                self.read(var, name, partial(self._translate, name, value))
        elif isinstance(value, relax.TupleGetItem) and value.tuple_value in self.readings:
            self.readings[var] = nodes_of(self.readings[value.tuple_value])[value.index]
        elif value in self.readings or isinstance(value, tvm.ir.GenericConst):
            self.read(var, "", lambda: self.readings.get(value) or self.tensor(value))

    def _learn_names(self, binding: Any) -> None:
        source = self.values.get(binding.value)
        if isinstance(reading := self.readings.get(binding.value), Node) and has_shape(binding.var):
            pairs = zip(binding.ty.shape.values, reading.shape, strict=True)
        elif (shape := hidden_shape(source)) is not None and binding.ty.values:
            pairs = zip(binding.ty.values, self._extents(shape.values), strict=True)
        else:
            return
        for name, extent in pairs:
            if isinstance(name, tir.Var):
                self.names.setdefault(name, extent)

    def _extents(self, formulas: Sequence[Expr]) -> Shape:
        def known(name: Expr) -> Expr:
            return ir.as_value(self.names.setdefault(name, Value(name))).expr

        def whole(cast: Expr) -> Expr:
            """Importers scale sizes in floats."""
            factor = getattr(cast.value, "a", None)
            if (
                isinstance(cast.value, tir.Mul)
                and isinstance(factor, tir.FloatImm)
                and isinstance(cast.value.b, tir.Cast)
                and factor.value % 1 == 0
            ):
                return cast.value.b.value * int(factor.value)
            return cast

        def rewritten(formula: Expr) -> Expr:
            if isinstance(formula, tir.IntImm):
                return formula
            named = compat.rewrite(tir.Evaluate(formula), [tir.Var], known)
            return compat.rewrite(named, [tir.Cast], whole).value

        return Spec.of(map(rewritten, formulas), DTYPE).shape

    def _translate(self, name: str, call: Any) -> Reading:
        args = call.args[1].fields if call.op.name == "relax.call_tir" else call.args
        operands = (
            self.array_of(arg) if place == _ARRAYS.get(name) else self._argument(arg)
            for place, arg in enumerate(args)
        )
        return TRANSLATIONS[name](call.attrs, *operands)

    def _argument(self, expr: Expr) -> Any:
        """A node, a number, a shape, or a list of those. Of nothing, None."""
        value = self.values.get(expr, expr)
        if isinstance(expr.ty, relax.ShapeType) and expr.ty.values is not None:
            return self._extents(expr.ty.values)
        if compat.is_integer_expr(value):
            return self._extents([value])[0]
        if isinstance(value, tir.FloatImm):
            return float(value.value)
        if isinstance(value, relax.Tuple):
            return [self._argument(field) for field in value.fields]
        if isinstance(value, relax.Call) and getattr(value.op, "name", "") == "relax.null_value":
            return None
        return self.readings.get(expr) or self.tensor(expr)

    def shape_of(self, expr: Expr) -> Shape:
        if not isinstance(expr.ty, relax.TensorType) or str(expr.ty.dtype) != DTYPE:
            raise UnplannableError("it is not all float32")
        device = expr.ty.vdevice
        if not has_shape(expr) or (device is not None and device.target.kind.name != "llvm"):
            raise UnplannableError("a shape is not known, or it is on another device")
        return self._extents(expr.ty.shape.values)

    def array_of(self, expr: Expr) -> Any:
        value: Any = self.values.get(expr, expr)
        name = getattr(value.op, "name", "") if isinstance(value, relax.Call) else ""
        if (
            name in ("relax.isnan", "relax.astype")
            and (x := self.array_of(value.args[0])) is not None
        ):
            return np.isnan(x) if name == "relax.isnan" else x.astype(str(value.ty.dtype))
        return elements_of(value.value) if isinstance(value, tvm.ir.GenericConst) else None

    def config_for(self, workload: Workload) -> Config:
        config = database.tuned_config(workload)
        return super().config_for(workload) if config is None else config

    def replace(self, binding: Any) -> bool:
        """Emits what stands in the place of a planned binding."""
        var = binding.var
        if var not in self.replaced:
            return False
        reading = self.readings[var]
        if isinstance(binding, relax.MatchCast) and isinstance(reading, Node) and has_shape(var):
            shape = self.builder.emit(hide(relax.ShapeExpr(_formulas(reading.shape))))
            self.builder.match_cast(shape, relax.ShapeType(binding.ty.shape.values))
        if var in self.exported:
            results = list(map(self._typed, nodes_of(reading), getattr(var.ty, "fields", [var.ty])))
            result = results[0] if isinstance(reading, Node) else relax.Tuple(results)
            self.planner.set_var_remap(var, self.builder.emit(result))
        return True

    def _typed(self, node: Node, wanted: Any) -> Expr:
        """An output with the names that Relax has for its extents. A `match_cast` would give it
        those too, but Relax's simplifier then substitutes them for one another without end.
        """
        if not isinstance(wanted.shape, relax.ShapeExpr):
            return self.export(node)
        self.types.setdefault(self._plan.tensor(node), wanted)
        result = self.export(node)
        is_same = tvm_ffi.structural_equal(result.ty.shape, wanted.shape)
        return result if is_same else self.builder.emit(relax.op.reshape(result, wanted.shape))

    def write(self, tensor: Tensor, operands: Sequence[Expr]) -> Expr:
        if not isinstance(tensor, Step):
            if tensor.array is None:
                return self.planner.visit_expr(tensor.args[0])
            return relax.const(np.asarray(tensor.array, order="C"), DTYPE)
        shape = _formulas(tensor.layer.shapes(tensor.tensors)[0])
        result = self.types.get(tensor, relax.TensorType(shape, DTYPE))
        return self.builder.emit(relax.call_dps_packed(self.kernel(tensor), operands, result))


def _formulas(shape: Shape) -> list[Expr]:
    return [extent_expr(n) for n in shape]
