"""Read-only inputs between pages that may not be read: a stray load, or any store, would crash."""

import inputs
import numpy as np
import reference
from guards import guarded
from reference import assert_same

import tvm_vision_ops as tvo

f32 = np.float32


def check(function, *args, **keywords):
    for at_end in (True, False):
        placed = [guarded(a, at_end=at_end) if isinstance(a, np.ndarray) else a for a in args]
        assert_same(function(*placed, **keywords), function(*args, **keywords))


def test_no_operator_reads_past_its_inputs(rng):
    for n in (1, 15, 17, 1203, 11_111):
        data, counts, indices = inputs.rows(rng, 2, n)
        data[..., 2:][rng.random((2, n, 4)) < 0.1] = rng.choice([np.nan, np.inf, -np.inf])
        boxes, scores = np.ascontiguousarray(data[..., 2:]), rng.random((2, 3, n), dtype=f32)
        check(tvo.nms, boxes[0], scores[0, 0], 0.1)
        check(tvo.batched_nms, boxes[0], scores[0, 0], data[0, :, 0].astype("int64"), 0.5)
        check(tvo.all_class_nms, boxes, scores, 20, 0.5, 0.1)
        check(tvo.combined_nms, boxes, scores.reshape(2, n, 3), 20, 50, 0.5, 0.1)
        head = rng.random((2, n, 7), dtype=f32)
        check(tvo.yolo_nms, head, "yolov5")
        check(tvo.yolo_nms, head.reshape(2, 7, n), "yolov8")
        check(tvo.get_valid_counts, data, 0.5)
        check(tvo.non_max_suppression, data, counts + np.int32([-2 * n, 5]), indices)
        for axis in (0, 1):
            check(tvo.cumsum, scores[0], axis)
            check(tvo.cumsum, scores[0], axis, reverse=True)


def test_a_resize_keeps_within_its_arrays(rng):
    for dtype in ("uint8", "float32"):
        for shape in ((1, 1, 1), (4, 66, 3), (4, 70, 1), (6, 301, 4), (300, 9, 3)):
            x = (rng.random(shape) * 255).astype(dtype)
            for size in ((2, 33), (2, 35), (1, 1), (7, 400)):
                for layout in ("HWC", "CHW"):
                    expected = tvo.resize_area(x, size, out_layout=layout)
                    check(tvo.resize_area, x, size, out_layout=layout)
                    out = guarded(np.zeros_like(expected), at_end=True, is_output=True)
                    assert_same(tvo.resize_area(x, size, out_layout=layout, out=out), expected)


def test_samplers_and_sorts_keep_within_their_arrays(rng):
    def wild(*shape):
        """Mostly around the image, and sometimes anything."""
        special = rng.choice([np.nan, np.inf, -1e30, 3e9], shape)
        return f32(np.where(rng.random(shape) < 0.1, special, rng.normal(0, 1.5, shape)))

    for shape in ((1, 1, 1, 1), (2, 3, 40, 70), (1, 70, 5, 7)):
        x, (batch, channels, height, width) = rng.random(shape, dtype=f32), shape
        check(tvo.grid_sample, x, wild(batch, 9, 11, 2))
        check(tvo.roi_align, x, np.hstack([np.zeros((30, 1), f32), wild(30, 4) * 9]), 3)
        weight = rng.random((7, channels, 1, 2), dtype=f32)
        check(tvo.deform_conv2d, x, wild(batch, 4, height, width + 1), weight, padding=(0, 1))
        for size in ((3, 5), (50, 99)):
            check(
                tvo.letterbox, np.uint8(x.transpose(0, 2, 3, 1).copy() * 255), size, layout="NHWC"
            )
        check(tvo.topk, x.reshape(batch, -1), 1)
        check(tvo.argsort, x)
        check(tvo.box_iou_rotated, wild(channels, 5), wild(width, 5))


def test_lookups_keep_within_their_arrays(rng):
    def product(data, indices, indptr, x, **options):
        return tvo.sparse_dot((data, indices, indptr), x, shape=(41, 41), **options)

    for per_row in (1, 7, 45):
        indices = rng.permutation(np.arange(41 * per_row, dtype="int32") % 41)
        matrix = rng.random(len(indices), dtype=f32), indices, np.arange(42) * per_row
        for width in (1, 3, 16, 41, 130):
            x = rng.random((41, width), dtype=f32)
            check(product, *matrix, x)
            check(product, *matrix, x, transpose_a=True)
            check(product, *matrix, x.T.copy(), transpose_b=True)
            check(tvo.gather, x, indices, sort=per_row == 7)


def test_hessians_keep_within_their_arrays(rng):
    for shape in ((1, 1, 1, 2), (3, 11, 9, 18)):
        x = rng.random(shape, dtype=f32)
        check(tvo.hessian, x)
        check(tvo.conv2d_hessian, x, 3, padding=1)
        check(tvo.conv2d_hessian, x, 3, padding=1, groups=shape[3])
        check(tvo.conv2d_hessian, x, 1, layout="NCHW")


def test_a_scan_writes_no_further_than_out(rng):
    for shape in ((3, 17), (1203, 5)):
        x = rng.integers(9, size=shape)
        for axis in (0, 1):
            reference.assert_same(
                tvo.cumsum(x, axis, out=guarded(x, at_end=True, is_output=True)), x.cumsum(axis)
            )


def test_a_window_keeps_within_the_vector(rng):
    for columns, step in ((63, 1), (64, 1), (131, 2), (500, 6)):
        row = np.arange(columns, dtype="int32")[::-step][::-1]
        matrix = rng.random(9 * len(row), dtype=f32), np.tile(row, 9), np.arange(10) * len(row)
        check(lambda x, *triple: tvo.sparse_dot(triple, x), rng.random(columns, dtype=f32), *matrix)
