"""roi_align, grid_sample and deform_conv2d."""

from . import deform_conv, grid_sample, roi_align  # noqa: F401 (they register themselves)
