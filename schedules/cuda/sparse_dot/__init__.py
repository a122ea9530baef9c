"""sparse_dot, by merge path: every block, and every team in it, gets as many rows plus non-zeros.

A team is the lanes that share a row's columns: one for a vector, and up to a warp. Where the width
allows, a lane takes 16 bytes of columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.sparse_dot import BAD_COLUMN, BAD_INDPTR, Product, SparseDot

from .. import vectors
from ..block import fill
from ..errors import reporting
from ..transpose import transpose
from . import products
from .slices import Slices


@strategy.register(SparseDot, "cuda")
def schedule(
    operator: SparseDot, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    product = Product(operator, args, results[0])
    x = product.x.reshape(product.inner, product.width)
    out = product.out.reshape(product.length, product.width)
    flips_dense, flips_result = (
        flips and not product.is_vector for flips in (operator.flips_dense, operator.flips_result)
    )
    if flips_dense:
        x = _like(x)
        transpose(x, product.x)
    if flips_result:
        out = _like(out)
    if operator.scatters:
        fill(out, 0)
    most = vectors.MAX_BYTES * 8 // ir.bits_of(out.dtype)
    has_vectors = (product.width % most == 0) & (not operator.scatters)
    with reporting(ValueError, BAD_INDPTR, BAD_COLUMN) as errors:
        for per_lane in ir.cases([(has_vectors, most), (ir.TRUE, 1)]):
            panels = products.Panels(product.width, per_lane)
            slices = Slices(product.matrix, panels.lanes, errors)
            (products.scatter if operator.scatters else products.gather)(slices, panels, x, out)
        if flips_result:
            transpose(product.out, out)


def _like(array: Memory) -> Memory:
    return ir.scratch((array.size, array.dtype))[0].reshape(*array.shape)
