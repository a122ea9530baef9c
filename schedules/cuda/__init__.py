"""CUDA schedules. Importing this package registers them."""

from . import nms, scan, valid_counts

__all__ = ["nms", "scan", "valid_counts"]
