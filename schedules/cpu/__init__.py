"""CPU schedules, for any LLVM target. Importing this package registers them."""

from . import (
    argsort,
    gather,
    hessian,
    layers,
    nms,
    resize,
    roi_align,
    scan,
    sparse_dot,
    valid_counts,
)

__all__ = [
    "argsort",
    "gather",
    "hessian",
    "layers",
    "nms",
    "resize",
    "roi_align",
    "scan",
    "sparse_dot",
    "valid_counts",
]
