"""What each operator means: its arguments, shapes, checks, and a definition for any target.

The functions here carry each operator's public signature and documentation. They only pair an
`Operator` with its arguments; each interface wraps them, and does something with the pair.
"""

from . import checked, layers  # noqa: F401 (these have no public functions)
from .detection import multibox, proposal  # noqa: F401
from .detection.all_class import all_class_nms as all_class_nms
from .detection.classic import non_max_suppression as non_max_suppression
from .detection.combined import combined_nms as combined_nms
from .detection.iou import box_iou as box_iou
from .detection.iou import box_iou_rotated as box_iou_rotated
from .detection.plain import batched_nms as batched_nms
from .detection.plain import nms as nms
from .detection.plain import nms_rotated as nms_rotated
from .detection.valid_counts import get_valid_counts as get_valid_counts
from .detection.yolo import yolo_nms as yolo_nms
from .gather import gather as gather
from .hessian import conv2d_hessian as conv2d_hessian
from .hessian import hessian as hessian
from .resizing import frames  # noqa: F401
from .resizing.area import resize_area as resize_area
from .resizing.interpolation import letterbox as letterbox
from .resizing.interpolation import resize as resize
from .sampling import roi_pool  # noqa: F401
from .sampling.deform_conv import deform_conv2d as deform_conv2d
from .sampling.grid_sample import grid_sample as grid_sample
from .sampling.roi_align import roi_align as roi_align
from .scan import cumprod as cumprod
from .scan import cumsum as cumsum
from .sorting import argsort as argsort
from .sorting import topk as topk
from .sparse_dot import sparse_dot as sparse_dot
