"""TVM's own operators around a detector, under `enable()` and beside their stock answers."""

import numpy as np
import pytest
from interfaces import build_enabled, build_stock, stock_ops
from models import assert_close

from tvm_vision_ops.core.workload import Observer
from tvm_vision_ops.ir import compat

op, f32 = stock_ops(), np.float32
ORDER = {"is_ascend": False} if compat.HAS_RELAY else {"descending": True}


def normal(rng, *shape):
    return rng.standard_normal(shape, "float32")


def regions(rng):
    corners = rng.uniform(-4, 16, (7, 2))
    rois = np.hstack([rng.integers(2, size=(7, 1)), corners, corners + rng.uniform(0, 20, (7, 2))])
    return normal(rng, 2, 5, 9, 11), f32(rois)


def line(rng):
    return [f32(rng.integers(9, size=(3, 20, 2)))]


def grid(rng):
    return normal(rng, 2, 3, 5, 6), normal(rng, 2, 2, 4, 5)


# name: (the kernel that it becomes, its inputs, the call)
CASES = {
    "topk": ("topk", line, lambda x: op.topk(x, 4, 1)),
    "topk of indices": ("topk", line, lambda x: op.topk(x, 1, 0, "indices", dtype="int64")),
    "argsort": ("argsort", line, lambda x: op.argsort(x, 1, **ORDER)),
    "sort": ("argsort", line, lambda x: op.sort(x, 1)),
    "roi_align": ("roi_align", regions, lambda *x: op.vision.roi_align(*x, (3, 2), 0.5)),
    "max": ("roi_align", regions, lambda *x: op.vision.roi_align(*x, (3, 2), 0.5, mode="max")),
    "roi_pool": ("roi_pool", regions, lambda *x: op.vision.roi_pool(*x, (3, 2), 0.5)),
    "grid_sample": (
        "grid_sample",
        grid,
        lambda *x: op.image.grid_sample(*x, padding_mode="border"),
    ),
    "cubic": (
        "resize",
        lambda rng: grid(rng)[:1],
        lambda x: op.image.resize2d(x, (9, 4), method="cubic"),
    ),
}
if compat.HAS_RELAY:
    RULES = {"feature_stride": 16, "threshold": 0.6, "rpn_pre_nms_top_n": 90, "rpn_min_size": 12}
    RULES |= {"scales": (2.0, 5.0), "ratios": (0.5, 2.0), "rpn_post_nms_top_n": 70}

    def anchors(rng):
        return (
            rng.random((2, 8, 6, 7), "float32"),
            normal(rng, 2, 16, 6, 7) / 2,
            f32([[96, 112, 1], [70, 90, 1.5]]),
        )

    def ssd(scores, deltas, features):
        priors = op.vision.multibox_prior(features, (0.2, 0.5), (1.0, 2.0, 0.5), clip=True)
        rows, count = op.vision.multibox_transform_loc(scores, deltas, priors, threshold=0.6)
        places = op.reshape(op.const(np.arange(80, dtype="int32")), (1, 80, 1))
        is_kept = places < op.reshape(count, (2, 1, 1))  # stock leaves the others unwritten
        return op.Tuple([op.where(is_kept, rows, op.const(0.0)), count, priors])

    CASES |= {
        "argwhere": ("get_valid_counts", lambda rng: [line(rng)[0] // 6], op.argwhere),
        "proposal": (
            "proposal",
            anchors,
            lambda *x: op.vision.proposal(*x, iou_loss=False, **RULES),
        ),
        "corners": ("proposal", anchors, lambda *x: op.vision.proposal(*x, iou_loss=True, **RULES)),
        "multibox": (
            "multibox_transform_loc",
            lambda rng: (
                rng.random((2, 4, 80), "float32"),
                normal(rng, 2, 320),
                normal(rng, 2, 1, 4, 5),
            ),
            ssd,
        ),
        "crop_and_resize": (
            "crop_and_resize",
            lambda rng: (
                normal(rng, 2, 7, 6, 3),
                f32(rng.uniform(-0.2, 1.2, (5, 4))),
                np.int32([0, 1, 1, 0, 1]),
            ),
            lambda *x: op.image.crop_and_resize(*x, (3, 4), "NHWC", "bilinear", 0.25),
        ),
        "deformable": (
            "deform_conv2d",
            lambda rng: (
                normal(rng, 1, 4, 5, 6),
                normal(rng, 1, 36, 5, 6),
                normal(rng, 3, 4, 3, 3),
            ),
            lambda *x: op.nn.deformable_conv2d(
                *x, padding=(1, 1), deformable_groups=2, channels=3, kernel_size=(3, 3)
            ),
        ),
    }
else:
    CASES |= {
        "multibox": (
            "softmax",
            lambda rng: (normal(rng, 2, 4, 80), normal(rng, 2, 320), normal(rng, 1, 80, 4)),
            lambda *x: op.vision.multibox_transform_loc(*x, threshold=0.2, keep_background=False),
        ),
        "nonzero": ("get_valid_counts", lambda rng: [line(rng)[0] // 6], op.nonzero),
        "aligned": ("roi_align", regions, lambda *x: op.vision.roi_align(*x, (3, 2), 0.5, 2, True)),
    }


def reference(name, call, arrays):
    """Stock TVM's answer, where it has one."""
    if name in ("argwhere", "nonzero"):
        return [
            np.int32(np.argwhere(*arrays)) if compat.HAS_RELAY else np.int64(np.nonzero(*arrays))
        ]
    is_by_image = CASES[name][0] == "proposal"  # stock strays in memory on a batch
    images = [[x[n : n + 1] for x in arrays] for n in (0, 1)] if is_by_image else [arrays]
    run = build_stock(call, [(x.shape, x.dtype.name) for x in images[0]], "llvm")
    if not is_by_image:
        return run(*arrays)
    return [np.vstack([run(*image)[0] + f32([n, 0, 0, 0, 0]) for n, image in enumerate(images)])]


class Kernels(Observer, list):
    def lowered(self, workload, args):
        self.append(workload.operator.name)
        return compat.sequence([])


@pytest.mark.parametrize("name", CASES)
def test_tvms_operator_is_taken_over(name, device, rng):
    kernel, make_inputs, call = CASES[name]
    if kernel == "softmax" and device.name != "cpu":
        pytest.skip("a network's layers are planned only for a CPU")
    arrays = make_inputs(rng)
    is_dynamic = kernel == "get_valid_counts"
    types = [((None,) * x.ndim if is_dynamic else x.shape, x.dtype.name) for x in arrays]
    with Kernels().watching() as kernels:
        results = build_enabled(call, types, device.target)(*arrays)
    assert kernel in kernels
    assert_close(results, reference(name, call, arrays), 1e-4)
