"""A mistake gets an error that names the argument."""

import subprocess
import sys

import numpy as np
import pytest
import tvm
from interfaces import ARRAYS, GRAPH, STATIC_ENABLED, STATIC_GRAPH, STATIC_TE, TE

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


BOXES, SCORES, DATA = ones(5, 4), ones(5), ones(2, 5, 6)
CLASSIC = DATA, ones(2, dtype="int32"), ones(2, 5, dtype="int32")
CSR = ones(5), ones(5, dtype="int32"), np.int32([0, 2, 5])
BAD_SIZES = [(0, 2), (2, -1), (10**6, 10**6), (2**70, 1), (2.5, 2), 2, (2, 2, 2), (ones(1), 2)]
BAD_RESIZE_OPTIONS = [
    ("layout", "NWHC"),
    ("out_layout", "nchw"),
    ("mode", "linear"),
    ("out_dtype", "bool"),
    ("mean", (1, 2)),
    ("mean", "grey"),
    ("std", 0),
    ("std", float("inf")),
]

# (operator, arguments, keywords, what the message must name)
MISTAKES = [
    ("nms", (ones(5), SCORES, 0.5), {}, "boxes"),
    ("nms", (ones(5, 5), SCORES, 0.5), {}, "boxes"),
    ("nms", (ones(5, 4, dtype="int32"), SCORES, 0.5), {}, "boxes"),
    ("nms", (BOXES, ones(6), 0.5), {}, "scores"),
    ("nms", (BOXES, None, 0.5), {}, "scores"),
    ("nms", (BOXES, SCORES, None), {}, "iou_threshold"),
    ("nms", (BOXES, SCORES, "0.5"), {}, "iou_threshold"),
    ("nms", (BOXES, SCORES, float("nan")), {}, "iou_threshold"),
    ("nms", (BOXES, SCORES, 45), {}, "iou_threshold is a fraction"),
    ("non_max_suppression", CLASSIC, {"iou_threshold": 45.0}, "iou_threshold is a fraction"),
    ("yolo_nms", (ones(1, 8400, 84), "yolov8"), {}, "transposed"),
    ("yolo_nms", (ones(1, 85, 2520), "yolov5"), {}, "transposed"),
    ("resize_area", (ones(2, 3, 48, 64), (9, 9)), {}, "channels-first"),
    ("resize_area", (ones(9, 9, 3, dtype="uint8"), (2, 2)), {"mean": 0.48, "std": 0.22}, "units"),
    ("nms", (BOXES, SCORES, ones(2)), {}, "iou_threshold"),
    ("nms", (BOXES, SCORES, 0.5), {"max_output": 2.5}, "max_output"),
    ("nms", (BOXES, SCORES, 0.5), {"max_output": -1}, "max_output"),
    ("batched_nms", (BOXES, SCORES, ones(4, dtype="int64"), 0.5), {}, "class_ids"),
    ("all_class_nms", (ones(1, 5, 4), ones(2, 3, 5)), {}, "scores"),
    ("all_class_nms", (ones(1, 5, 4), ones(1, 3, 5)), {"output_format": "tf"}, "output_format"),
    ("combined_nms", (ones(1, 5, 2, 4), ones(1, 5, 3), 9, 9, 0.5, 0.1), {}, "boxes"),
    ("combined_nms", (ones(1, 5, 4), ones(1, 5, 3), 9, -1, 0.5, 0.1), {}, "max_total"),
    *(("resize_area", (DATA, size), {}, "size") for size in BAD_SIZES),
    ("resize_area", (SCORES, (2, 2)), {}, "x"),
    ("resize_area", (ones(0, 5), (2, 2)), {}, "x"),
    ("resize_area", (ones(5, 5, dtype="int64"), (2, 2)), {}, "x"),
    *(("resize_area", (DATA, (2, 2)), {name: bad}, name) for name, bad in BAD_RESIZE_OPTIONS),
    ("resize_area", (DATA, (2, 2)), {"mode": "adaptive", "align_corners": True}, "align_corners"),
    ("sparse_dot", (BOXES, BOXES), {}, "CSR"),
    ("sparse_dot", (CSR, DATA), {}, "dense"),
    ("sparse_dot", ((ones(4), *CSR[1:]), BOXES), {}, "indices"),
    ("sparse_dot", (CSR, BOXES), {"transpose_a": True}, "shape"),
    ("sparse_dot", (CSR, BOXES), {"shape": (9, 5)}, "shape"),
    ("sparse_dot", (CSR, BOXES), {"shape": (2, 6)}, "disagree"),
    ("gather", (BOXES, SCORES), {}, "indices"),
    ("gather", (BOXES, CSR[1]), {"mode": "nan"}, "mode"),
    ("gather", (BOXES, CSR[1]), {"sort": "yes"}, "sort"),
    ("gather", (BOXES, CSR[1]), {"out_dtype": "int32"}, "out_dtype"),
    ("hessian", (ones(5, 5, dtype="int32"),), {}, "x"),
    ("conv2d_hessian", (DATA, 1), {}, "x"),
    ("conv2d_hessian", (DATA[None], 3), {}, "kernel_size"),
    ("conv2d_hessian", (DATA[None], (1, 1, 1)), {}, "kernel_size"),
    ("conv2d_hessian", (DATA[None], 1), {"groups": 4}, "groups"),
    ("conv2d_hessian", (DATA[None], 1), {"stride": 0}, "stride"),
    ("conv2d_hessian", (DATA[None], 1), {"padding": "same"}, "padding"),
    ("conv2d_hessian", (DATA[None], 1), {"layout": "HWCN"}, "layout"),
    ("get_valid_counts", (BOXES,), {}, "data"),
    ("get_valid_counts", (DATA,), {"score_index": 6}, "score_index"),
    ("get_valid_counts", (DATA,), {"score_index": -1}, "score_index"),
    ("get_valid_counts", (DATA,), {"id_index": 6}, "id_index"),
    ("non_max_suppression", CLASSIC, {"coord_start": 3}, "coord_start"),
    ("non_max_suppression", (DATA, ones(3, dtype="int32"), CLASSIC[2]), {}, "valid_count"),
    ("non_max_suppression", (DATA, ones(2), CLASSIC[2]), {}, "valid_count"),
    ("non_max_suppression", (*CLASSIC[:2], ones(2, 4, dtype="int32")), {}, "indices"),
    ("non_max_suppression", (*CLASSIC[:2], None), {}, "indices"),
    ("cumsum", (BOXES, 2), {}, "axis"),
    ("cumsum", (BOXES, 0.5), {}, "axis"),
    ("cumsum", (BOXES,), {"dtype": "complex64"}, "dtype"),
    ("cumprod", (BOXES,), {"dtype": "nonsense"}, "dtype"),
]


@pytest.mark.parametrize("api", [ARRAYS, STATIC_TE, STATIC_GRAPH], ids=str)
def test_the_argument_is_named(api):
    ARRAYS.nms(BOXES, SCORES, 0.5)  # once compiled, it is the kernel that notices a wrong extent
    for name, args, keywords, culprit in MISTAKES:
        with pytest.raises((TypeError, ValueError), match=culprit):
            getattr(api, name)(*args, **keywords)


def test_a_mask_is_not_ignored():
    x = np.ma.masked_equal([1, 2, 3], 2)
    with pytest.raises(TypeError, match="x has masked elements"):
        tvo.cumsum(x)
    with pytest.raises(TypeError, match="table has masked elements"):
        tvo.gather(x, [0])
    assert tvo.cumsum(x[::2]).tolist() == [1, 4]


@pytest.mark.parametrize("api", [TE, GRAPH], ids=str)
def test_symbolic_extents_are_checked_at_run_time(api):
    with pytest.raises(Exception, match="scores and boxes disagree"):
        api.nms(BOXES, ones(6), np.float32(0.5), max_output=np.int64(3))
    with pytest.raises(Exception, match="score_index 1 is not a column"):
        api.get_valid_counts(ones(2, 5, 1), np.float32(0))


def test_a_wrong_column_in_tvms_own_operator():
    with pytest.raises(Exception, match="score_index"):
        STATIC_ENABLED.get_valid_counts(DATA, 0.5, 0, 9)


@pytest.mark.parametrize(
    "out", [ones(5, 4, dtype="float64"), ones(20), np.broadcast_to(np.float32(0), (5, 4)), [0]]
)
def test_a_wrong_out(out):
    with pytest.raises(ValueError, match="out must be"):
        tvo.cumsum(BOXES, 0, out=out)


def test_too_many_boxes_are_refused():
    tensors = tvm.te.placeholder((2**30 + 1, 4)), tvm.te.placeholder((2**30 + 1,))
    with pytest.raises(ValueError, match=r"more than 2\^30 boxes"):
        tvo.te.nms(*tensors, 0.5, target="llvm")


def test_te_needs_a_target_that_it_can_serve():
    x = tvm.te.placeholder((5,))
    with pytest.raises(ValueError, match="target"):
        tvo.te.cumsum(x)
    with pytest.raises(NotImplementedError, match="no schedule for opencl"):
        tvo.te.cumsum(x, target="opencl")


def test_the_other_tvms_interface_says_which_to_use():
    with pytest.raises(AttributeError, match=f"use tvm_vision_ops.{compat.GRAPH_LEVEL}"):
        getattr(tvo, "relax" if compat.HAS_RELAY else "relay")


def test_another_tvm_is_refused_in_one_sentence():
    program = "import tvm; tvm.__version__ = '0.22.dev0'; import tvm_vision_ops"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.endswith("tvm_vision_ops supports TVM 0.19 and 0.27, not 0.22.dev0\n")


def test_a_size_that_no_memory_holds():
    with pytest.raises(MemoryError, match="size"):
        tvo.resize_area(ones(10**5, 1, 1, 3), (40_000, 40_000))
