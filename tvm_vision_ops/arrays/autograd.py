"""Calls on torch tensors that require a gradient: each gets one, or is refused."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..core.interop import is_torch
from ..core.operator import Operator
from ..ops.gather import Gather
from ..ops.resizing.area import ResizeArea
from ..ops.resizing.images import IS_PLANAR, extents
from ..ops.scan import Cumsum
from ..ops.sparse_dot import SparseDot

Run = Callable[[Operator, Sequence[Any], Any], Any]
_ADVICE = "Detach it, or call under torch.no_grad()"


def is_tracked(args: Sequence[Any]) -> bool:
    for arg in args:
        if getattr(arg, "requires_grad", False) and is_torch(arg):
            return bool(sys.modules["torch"].is_grad_enabled())
    return False


def before_writing(out: Any) -> None:
    """As torch's own operators do, so that a backward pass notices if it needs what was there."""
    if is_tracked([out]):
        raise RuntimeError(f"out requires a gradient, which writing to it would spoil. {_ADVICE}")
    if is_torch(out):
        sys.modules["torch"].autograd.graph.increment_version(out)


def call(run: Run, operator: Operator, args: Sequence[Any], out: Any) -> Any:
    """Calls an operator on tracked `args`. Only the first can get a gradient."""
    torch = sys.modules["torch"]
    is_supported = type(operator) in _ADJOINTS and not getattr(operator, "align_corners", False)
    if is_supported and out is None and not is_tracked(args[1:]):
        return _function(torch).apply(run, operator, *args)
    if out is None:
        with torch.no_grad():
            results = run(operator, args, out)
        each = results if isinstance(results, tuple) else [results]
        if not any(is_torch(result) and result.is_floating_point() for result in each):
            return results
    raise RuntimeError(
        f"an input requires a gradient, and this call of {operator.name} gives none. {_ADVICE}"
    )


@functools.cache
def _function(torch: Any) -> Any:
    class Linear(torch.autograd.Function):
        """Each operator is linear in its first argument, but for a constant."""

        @staticmethod
        def forward(ctx: Any, run: Run, operator: Operator, x: Any, *rest: Any) -> Any:
            ctx.save_for_backward(*filter(is_torch, rest))
            ctx.call = run, operator, x.shape, x.dtype, rest
            return run(operator, (x, *rest), None)

        @staticmethod
        def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
            ctx.saved_tensors  # noqa: B018 (it raises if one has been overwritten)
            run, operator, shape, dtype, rest = ctx.call
            result = _ADJOINTS[type(operator)](run, operator, gradient, shape, *rest)
            return None, None, result.reshape(shape).to(dtype), *[None] * len(rest)

    return Linear


def _cumsum(run: Run, scan: Cumsum, gradient: Any, shape: Any) -> Any:
    return run(Cumsum.shared(scan.axis, None, scan.exclusive, not scan.reverse), [gradient], None)


def _gather(run: Run, gather: Gather, gradient: Any, shape: Any, indices: Any, *_: Any) -> Any:
    """Looking up each row's own number, from 1, applies the mode. Skipped rows go to 0."""
    torch = sys.modules["torch"]
    numbers = torch.arange(1, shape[0] + 1, device=gradient.device)
    rows = run(Gather.shared(gather.mode, None, None), (numbers, indices, None, None), None).ravel()
    sums = gradient.new_zeros((shape[0] + 1, *shape[1:]))
    return sums.index_add_(0, rows, gradient.reshape(len(rows), *shape[1:]))[1:]


def _resize_area(run: Run, resize: ResizeArea, gradient: Any, shape: Any, *size: int) -> Any:
    """The transpose of an exact resize is the resize back, times the ratio of the areas."""
    images, height, width, channels = extents(shape, resize.layout)
    if not IS_PLANAR[resize.out_layout] and len(shape) > 2:
        gradient = gradient.movedim(-1, -3)
    planes = gradient.reshape(images, channels, *size)
    planes = planes / planes.new_tensor(resize.std or [1]).reshape(-1, 1, 1)
    if resize.mode == "adaptive":
        like = planes.new_empty((images, channels, height, width))
        planes = sys.modules["torch"].ops.aten._adaptive_avg_pool2d_backward(planes, like)
    else:
        back = ResizeArea.shared("NCHW", False, "exact", None, "NCHW", None, None)
        planes = run(back, (planes, height, width), None) * (math.prod(size) / (height * width))
    return planes if IS_PLANAR[resize.layout] else planes.movedim(1, -1)


def _sparse_dot(run: Run, product: SparseDot, gradient: Any, shape: Any, *matrix: Any) -> Any:
    data, indices, indptr, rows, columns = matrix
    if rows is None:
        rows, columns = len(indptr) - 1, shape[-1 if product.flips_dense else 0]
    transposed = SparseDot.shared(not product.scatters, product.flips_result, product.flips_dense)
    return run(transposed, (gradient, data, indices, indptr, rows, columns), None)


_ADJOINTS: dict[type[Operator], Callable[..., Any]] = {
    Cumsum: _cumsum,
    Gather: _gather,
    ResizeArea: _resize_area,
    SparseDot: _sparse_dot,
}
