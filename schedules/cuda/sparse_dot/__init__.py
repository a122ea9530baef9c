"""sparse_dot, by merge path: every block, and every team in it, gets as many rows plus non-zeros.

A team is the lanes that share a row's columns: one for a vector, and up to a warp.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir, strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.host import Target
from tvm_vision_ops.ops.sparse_dot import BAD_COLUMN, BAD_INDPTR, Product, SparseDot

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
    with reporting(ValueError, BAD_INDPTR, BAD_COLUMN) as errors:
        slices = Slices(product.matrix, product.width, errors)
        flips_dense, flips_result = (
            flips and not product.is_vector
            for flips in (operator.flips_dense, operator.flips_result)
        )
        if flips_dense:
            x = _like(x)
            transpose(x, product.x)
        if flips_result:
            out = _like(out)
        if operator.scatters:
            fill(out, 0)
        (products.scatter if operator.scatters else products.gather)(slices, x, out)
        if flips_result:
            transpose(product.out, out)


def _like(array: Memory) -> Memory:
    return ir.scratch((array.size, array.dtype))[0].reshape(*array.shape)
