"""Every array function as a guest in someone else's process."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from reference import assert_same

import tvm_vision_ops as tvo
from tvm_vision_ops import arrays
from tvm_vision_ops.arrays import kernels
from tvm_vision_ops.core import registry
from tvm_vision_ops.tuning.examples import example

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

# The shape of each operator's main tensor, from a number that grows it, and its options.
SHAPES = {
    "nms": lambda n: ((9 * n,), {}),
    "batched_nms": lambda n: ((9 * n,), {}),
    "all_class_nms": lambda n: ((1, 9, 5 * n), {"score_threshold": 1e-3}),
    "combined_nms": lambda n: ((1, 9 * n, 9), {"score_threshold": 1e-3}),
    "yolo_nms": lambda n: ((1, 13, 9 * n), {"score_threshold": 1e-3}),
    "get_valid_counts": lambda n: ((1, 20 * n, 6), {"score_threshold": 0.1}),
    "non_max_suppression": lambda n: ((2, 4 * n, 6), {}),
    "cumsum": lambda n: ((150 * n,), {}),
    "cumprod": lambda n: ((150 * n,), {}),
    "resize_area": lambda n: ((1, n, 37, 3), {"size": (n // 3 + 1, 11)}),
    "sparse_dot": lambda n: ((5 * n, 99, 5), {}),
    "gather": lambda n: ((99, 5), {"lookups": 99 * n}),
    "hessian": lambda n: ((9 * n, 21), {}),
    "conv2d_hessian": lambda n: ((1, n, 3, 17), {}),
    "topk": lambda n: ((3, 90 * n), {"k": 7}),
    "argsort": lambda n: ((3, 9 * n), {}),
    "nms_rotated": lambda n: ((9 * n,), {}),
    "box_iou": lambda n: ((n, 50), {}),
    "box_iou_rotated": lambda n: ((n, 50), {}),
    "roi_align": lambda n: ((n, 1, 9, 9, 9), {}),
    "grid_sample": lambda n: ((1, 3, n, 19), {}),
    "deform_conv2d": lambda n: ((1, 5, n, 9), {}),
    "resize": lambda n: ((1, n, 37, 3), {"size": (n // 3 + 1, 11)}),
    "letterbox": lambda n: ((1, n, 37, 3), {"size": (n // 3 + 1, 11)}),
}


def calls(n):
    return [example(name, SHAPES[name](n)[0], **SHAPES[name](n)[1]) for name in registry.PUBLIC]


def run_all(batch):
    return [arrays.run(*call, None) for call in batch]


def assert_all_same(actual, expected):
    for name, result, wanted in zip(registry.PUBLIC, actual, expected, strict=True):
        assert_same(result, wanted, name)


def compile_anew():
    return tvo.cumprod(np.int8([2, 3]), reverse=False, dtype="int16").tolist()


def run_large():
    return run_all(calls(500))


def test_a_result_never_depends_on_an_earlier_call():
    """Scratch memory is reused, so the calls in between leave NaN and other sizes in it."""
    batches = {n: calls(n) for n in (1, 30, 500)}
    expected = {n: run_all(batch) for n, batch in batches.items()}
    for n in (30, 1, 500, 1):
        tvo.hessian(np.full((4000, 300), np.nan, "float32"))
        for operator, args in calls(n + 7):
            is_real = [getattr(arg, "dtype", None) == "float32" for arg in args]
            if operator.name == "roi_align":
                is_real[1] = False  # an image index of NaN is an error
            pairs = zip(args, is_real, strict=True)
            arrays.run(
                operator, [arg * np.float32("nan") if real else arg for arg, real in pairs], None
            )
        assert_all_same(run_all(batches[n]), expected[n])


def test_from_several_threads():
    batches = [calls(n) for n in (3, 400, 500)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run_all, batches * 4))
    for result, batch in zip(results, batches * 4, strict=True):
        assert_all_same(result, run_all(batch))


def test_in_a_child_that_is_forked_while_another_thread_compiles():
    def compile_slowly():
        with kernels._compiling:
            has_begun.set()
            time.sleep(0.3)

    expected, has_begun = run_large(), threading.Event()
    threading.Thread(target=compile_slowly).start()
    has_begun.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results = pool.apply_async(run_large).get(timeout=100)
        assert pool.apply_async(compile_anew).get(timeout=100) == [2, 6]
    for result, wanted in zip(
        results, expected, strict=True
    ):  # a Hessian's sums follow the threads
        for pair in zip(
            *(r if isinstance(r, tuple) else (r,) for r in (result, wanted)), strict=True
        ):
            np.testing.assert_allclose(*pair, rtol=0, atol=1e-5)


def test_memory_does_not_grow_in_100_000_calls():
    batches, process = [calls(n) for n in (1, 2, 5)], psutil.Process()
    malformed = (
        (np.ones(3, "float32"), np.int32([0, 1, 99]), np.int32([0, 3])),
        np.ones(5, "float32"),
    )

    def rounds(count):
        for i in range(count):
            run_all(batches[i % 3])
            if i % 5 == 0:
                with pytest.raises(ValueError, match="out of range"):
                    tvo.sparse_dot(*malformed)

    rounds(300)
    resident = process.memory_info().rss
    rounds(100_000 // len(registry.PUBLIC) + 1)
    assert process.memory_info().rss - resident < 2 << 20
