"""What each operator means: its arguments, shapes, checks, and a definition for any target.

The functions here carry each operator's public signature and documentation. They only pair an
`Operator` with its arguments; the four interfaces wrap them and do something with the pair.
"""

from .all_class_nms import AllClassNms, all_class_nms
from .argsort import Argsort
from .checked import Checked
from .classic_nms import ClassicNms, non_max_suppression
from .combined_nms import CombinedNms, RegularNms, combined_nms
from .gather import Gather, gather
from .hessian import Conv2dHessian, Hessian, conv2d_hessian, hessian
from .layers import LAYERS
from .nms import BatchedNms, Nms, batched_nms, nms
from .operator import Operator
from .resize_area import ResizeArea, resize_area
from .roi_align import RoiAlign
from .scan import Cumprod, Cumsum, cumprod, cumsum
from .sparse_dot import SparseDot, sparse_dot
from .valid_counts import GetValidCounts, get_valid_counts
from .yolo_nms import YoloV5Nms, YoloV8Nms, yolo_nms

KINDS: dict[str, type[Operator]] = {
    kind.name: kind
    for kind in (
        Cumsum,
        Cumprod,
        GetValidCounts,
        ClassicNms,
        AllClassNms,
        Nms,
        BatchedNms,
        CombinedNms,
        RegularNms,
        YoloV5Nms,
        YoloV8Nms,
        ResizeArea,
        SparseDot,
        Gather,
        Argsort,
        RoiAlign,
        Checked,
        Hessian,
        Conv2dHessian,
        *LAYERS,
    )
}

__all__ = [
    "KINDS",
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
    "yolo_nms",
]
