"""CUDA schedules. Importing this package registers them."""

from . import gather, nms, resize, scan, sparse_dot, valid_counts

__all__ = ["gather", "nms", "resize", "scan", "sparse_dot", "valid_counts"]
