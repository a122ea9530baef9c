"""roi_align, grid_sample and deform_conv2d.

A tap is the same for all channels. So `blocks` transposes a block of channels to channels-last,
where a tap is a few vector loads, and transposes the results back.
"""

from . import deform_conv, grid_sample, roi_align  # noqa: F401 (they register themselves)
