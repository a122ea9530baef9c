"""CUDA schedules. Importing this package registers them."""

from . import nms, resize, scan, valid_counts

__all__ = ["nms", "resize", "scan", "valid_counts"]
