"""Relax's importer of `torch.export` programs, extended to NMS and boolean masks."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from tvm import relax
from tvm.relax.frontend.torch.exported_program_translator import ExportedProgramImporter

from .... import ir, ops
from ....importers.errors import naming
from ....ir import compat
from ....ir.compat import Expr
from ....ops.sampling.deform_conv import from_torchvision
from ....ops.sampling.grid_sample import PADDINGS
from ....ops.sampling.roi_align import RoiAlign
from ..nodes import make_node
from .dynamic import Dynamic
from .finishing import finish
from .shapes import dtype_of, is_tensor


def from_exported_program(program: Any) -> Any:
    """An IRModule, with its weights bound. Its function returns a tuple, as with TVM's importer."""
    if not isinstance(program, torch.export.ExportedProgram):
        raise TypeError(f"program must come from torch.export.export: {type(program)}")
    module = _Importer().from_exported_program(
        program.run_decompositions(), False, False, False, None
    )
    return finish(module)


class _Importer(ExportedProgramImporter):
    @functools.cached_property
    def graph(self) -> Dynamic:
        return Dynamic(self.block_builder)

    def _check_unsupported_func_type(self, nodes: Any) -> None:
        for node in (node for node in nodes if node.op == "call_function"):
            with naming(node.name, node.target):
                if node.target.__name__ not in self.convert_map:
                    raise NotImplementedError("TVM has no converter for it")

    def create_convert_map(self) -> dict[str, Callable[[Any], Any]]:
        stock = super().create_convert_map()
        return {
            name: functools.partial(self._convert, stock.get(name)) for name in stock | _CONVERTERS
        }

    def _convert(self, stock: Any, node: Any) -> Any:
        with naming(node.name, node.target):
            own, arguments = _CONVERTERS.get(node.target.__name__), self.retrieve_args(node)
            result = own and own(self.graph, node, *arguments)
            result = stock(node) if result is None else result
            if isinstance(result, relax.Call):
                result = self.block_builder.normalize(result)
            return self.graph.shaped(result) if is_tensor(result) else result


def _integer(number: Any) -> ir.Index:
    """The value of a size as the importer holds it."""
    return number if isinstance(number, int) else ir.Value(number)


def _on_sizes(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def convert(graph: Dynamic, node: Any, a: Any, b: Any) -> Any:
        if all(isinstance(n, int) or compat.is_integer_expr(n) for n in (a, b)):
            return ir.as_value(combine(_integer(a), _integer(b))).expr
        return None

    return convert


def _cumsum(graph: Dynamic, node: Any, x: Expr, axis: int) -> Expr:
    return make_node(ops.cumsum(x, axis, dtype=node.meta["val"].dtype))


def _any(graph: Dynamic, node: Any, x: Expr, axes: Any = None, keeps: bool = False) -> Expr:
    """TVM's own takes a maximum, which is true of no elements."""
    flags = relax.op.astype(relax.op.astype(x, "bool"), ir.INDEX)
    found = relax.op.astype(relax.op.sum(flags, axes, keeps), "bool")
    return relax.op.astype(found, "uint8") if dtype_of(x) == "uint8" else found


def _index(graph: Dynamic, node: Any, x: Expr, indices: list[Any]) -> Expr:
    """A mask stands for the coordinates at which it holds. Negative indices count from the end."""
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1:
        ((axis, index),) = given
        if dtype_of(index) == "bool":
            return graph.compress(x, index, axis)
        return graph.take(x, index, axis)
    if any(dtype_of(index) == "bool" for _, index in given):
        raise NotImplementedError("a mask cannot be combined with other indices")
    shape, axes = graph.of(x), [axis for axis, _ in given]
    others = [axis for axis in range(len(shape)) if axis not in axes]
    rows = relax.const(0, ir.INDEX)
    for axis, index in given:  # TVM's own would read stray memory for a negative one
        places = ops.gather(graph.arange(0, shape[axis], 1, ir.INDEX), index)
        scaled = relax.op.multiply(rows, graph.tensor(shape[axis], ir.INDEX))
        terms = graph.aligned([graph.shaped(scaled), graph.shaped(make_node(places))])
        rows = graph.shaped(relax.op.add(*terms))
    are_adjacent = axes == list(range(axes[0], axes[-1] + 1))
    first = axes[0] if are_adjacent else 0
    table = graph.transposed(x, [*others[:first], *axes, *others[first:]])
    kept = [shape[axis] for axis in others]
    count = math.prod(shape[axis] for axis in axes)
    return graph.take(graph.reshape(table, [*kept[:first], count, *kept[first:]]), rows, first)


def _grid_sample(graph: Dynamic, node: Any, x: Expr, grid: Expr, *options: Any) -> Expr:
    mode = ("bilinear", "nearest", "bicubic")[options[0]]
    named = {"padding_mode": PADDINGS[options[1]], "align_corners": options[2]}
    return make_node(ops.grid_sample(graph.shaped(x), graph.shaped(grid), mode=mode, **named))


def _deform_conv2d(graph: Dynamic, node: Any, *arguments: Any) -> Expr:
    return make_node(from_torchvision(*arguments))


def _roi_align(graph: Dynamic, node: Any, x: Expr, rois: Expr, *options: Any) -> Expr:
    scale, height, width, ratio, is_aligned = options
    kernel = RoiAlign(height, width, scale, max(ratio, 0), is_aligned, "avg")
    return graph.channels_last(kernel, x, graph.shaped(rois), None)


def _masked_select(graph: Dynamic, node: Any, x: Expr, mask: Expr) -> Expr:
    x = graph.expand(x, graph.of(mask))
    return graph.compress(x, graph.expand(mask, graph.of(x)), 0)


def _slice(graph: Dynamic, node: Any, x: Expr, axis: int = 0, *bounds: Any) -> Expr:
    given = (*bounds, None, None, None)[:3]
    start, end, step = (
        d if n is None else n for n, d in zip(given, (0, 2**63 - 1, 1), strict=True)
    )
    return graph.slice(x, {axis: (_integer(start), _integer(end), step)})


def _top_k(graph: Dynamic, node: Any, x: Expr, count: Any, axis: int = -1, *flags: bool) -> Expr:
    return relax.Tuple(graph.top(x, _integer(count), axis, largest=not flags or flags[0]))


def _pad(graph: Dynamic, node: Any, x: Expr, amounts: list[Any], value: float = 0) -> Expr:
    """The amounts come in pairs, from the last axis backwards."""
    every = [*map(_integer, amounts), *[0] * (2 * x.ty.ndim - len(amounts))]
    return graph.pad(x, every[-2::-2], every[::-2], relax.const(value, dtype_of(x)))


_CONVERTERS: dict[str, Callable[..., Any]] = {
    "nms.default": lambda graph, _, *arguments: graph.kept(ops.nms(*arguments)),
    **dict.fromkeys(("any.default", "any.dim", "any.dims"), _any),
    "constant_pad_nd.default": _pad,
    "cumsum.default": _cumsum,
    "deform_conv2d.default": _deform_conv2d,
    "grid_sampler_2d.default": _grid_sample,
    "index.Tensor": _index,
    "masked_select.default": _masked_select,
    "nonzero.default": lambda graph, _, x: relax.op.permute_dims(graph.nonzero(x)),
    "roi_align.default": _roi_align,
    "slice.Tensor": _slice,
    "topk.default": _top_k,
    "view.default": lambda graph, _, x, shape: graph.reshape(x, list(map(_integer, shape))),
    "sym_size.int": lambda graph, _, x, axis: ir.as_value(graph.of(x)[axis]).expr,
    "add": _on_sizes(operator.add),
    "sub": _on_sizes(operator.sub),
    "mul": _on_sizes(operator.mul),
    "sym_min": _on_sizes(ir.minimum),
    "sym_max": _on_sizes(ir.maximum),
}
