"""CPU schedules, for any LLVM target. Importing this package registers them."""

from . import gather, hessian, nms, resize, scan, sparse_dot, valid_counts

__all__ = ["gather", "hessian", "nms", "resize", "scan", "sparse_dot", "valid_counts"]
