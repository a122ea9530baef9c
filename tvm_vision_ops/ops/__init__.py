"""What each operator means: its arguments, shapes, checks, and a definition for any target.

The functions here carry each operator's public signature and documentation. They only pair an
`Operator` with its arguments; each interface wraps them, and does something with the pair.
"""

from . import argsort, checked, layers, roi_align  # noqa: F401 (these have no public functions)
from .detection.all_class import all_class_nms as all_class_nms
from .detection.classic import non_max_suppression as non_max_suppression
from .detection.combined import combined_nms as combined_nms
from .detection.plain import batched_nms as batched_nms
from .detection.plain import nms as nms
from .detection.valid_counts import get_valid_counts as get_valid_counts
from .detection.yolo import yolo_nms as yolo_nms
from .gather import gather as gather
from .hessian import conv2d_hessian as conv2d_hessian
from .hessian import hessian as hessian
from .resizing.area import resize_area as resize_area
from .scan import cumprod as cumprod
from .scan import cumsum as cumsum
from .sparse_dot import sparse_dot as sparse_dot
