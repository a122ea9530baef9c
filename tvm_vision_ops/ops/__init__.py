"""What each operator means: its arguments, shapes, checks, and a definition for any target.

The functions here carry each operator's public signature and documentation. They only pair an
`Operator` with its arguments; the four interfaces wrap them and do something with the pair.
"""

from .all_class_nms import all_class_nms
from .classic_nms import non_max_suppression
from .combined_nms import combined_nms
from .gather import gather
from .hessian import conv2d_hessian, hessian
from .nms import batched_nms, nms
from .resize_area import resize_area
from .scan import cumprod, cumsum
from .sparse_dot import sparse_dot
from .valid_counts import get_valid_counts

__all__ = [
    "all_class_nms",
    "batched_nms",
    "combined_nms",
    "conv2d_hessian",
    "cumprod",
    "cumsum",
    "gather",
    "get_valid_counts",
    "hessian",
    "nms",
    "non_max_suppression",
    "resize_area",
    "sparse_dot",
]
