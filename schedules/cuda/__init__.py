"""CUDA schedules. Importing this package registers them."""

from . import checked, gather, hessian, nms, resize, roi_align, scan, sparse_dot, valid_counts

__all__ = [
    "checked",
    "gather",
    "hessian",
    "nms",
    "resize",
    "roi_align",
    "scan",
    "sparse_dot",
    "valid_counts",
]
