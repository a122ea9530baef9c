"""SciPy's, CuPy's and torch's sparse matrices, as the triples that `sparse_dot` takes."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .. import ops
from . import dynamo
from .runner import run


def _unpack(name: str, matrix: Any) -> tuple[tuple[Any, Any, Any], tuple[int, ...], bool] | None:
    """For a sparse matrix: the triple and shape of a CSR one, and whether that is its transpose."""
    if type(matrix) is np.ndarray:
        return None
    if isinstance(layout := getattr(matrix, "format", None), str):
        parts = (matrix.data, matrix.indices, matrix.indptr) if layout in ("csr", "csc") else None
    elif (layout := str(getattr(matrix, "layout", "")).removeprefix("torch.")) == "sparse_csr":
        parts = matrix.values(), matrix.col_indices(), matrix.crow_indices()
    elif layout == "sparse_csc":
        parts = matrix.values(), matrix.row_indices(), matrix.ccol_indices()
    elif layout.startswith("sparse"):
        parts = None
    else:
        return None
    shape, is_transposed = tuple(matrix.shape), layout.endswith("csc")
    if parts is None or len(shape) != 2:
        raise TypeError(f"{name} must be a CSR or CSC matrix with two axes: {layout} {shape}")
    return parts, shape[::-1] if is_transposed else shape, is_transposed


@functools.wraps(ops.sparse_dot)
def sparse_dot(
    a: Any,
    b: Any,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    shape: Any = None,
    out: Any = None,
) -> Any:
    if dynamo.is_dynamo_tracing():
        options = {"transpose_a": transpose_a, "transpose_b": transpose_b, "shape": shape}
        return dynamo.traced().whole("sparse_dot", a, b, out=out, **options)
    if unpacked := _unpack("a", a):
        a, shape, flips = unpacked
        transpose_a = bool(transpose_a) != flips
    elif unpacked := _unpack("b", b):
        b, shape, flips = unpacked
        transpose_b = bool(transpose_b) != flips
    call = ops.sparse_dot.describe(
        a, b, transpose_a=transpose_a, transpose_b=transpose_b, shape=shape
    )
    return run(*call, out)
