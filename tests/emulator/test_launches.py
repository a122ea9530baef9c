"""What a call asks of the driver: how many launches, how much copying, and on which stream."""

import contextlib

import inputs
import numpy as np
import pytest

import emulator
import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat

f32 = np.float32


@pytest.fixture
def cost(device):
    def launches_and_downloaded_bytes(function, *args):
        args = [device.upload(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        before = [emulator.counter(name) for name in ("launches", "downloaded_bytes")]
        function(*args)
        return emulator.counter("launches") - before[0], emulator.counter(
            "downloaded_bytes"
        ) - before[1]

    return launches_and_downloaded_bytes


@pytest.mark.parametrize(
    ("shape", "axis", "launches"),
    [
        ((0, 9), 1, 0),
        ((1, 1), 1, 1),
        ((5_000, 33), 1, 1),
        ((3, 4_096), 1, 1),
        ((1, 300_000), 1, 2),
        ((20, 10_000), 1, 2),
        ((50_000, 3), 0, 2),
        ((100, 2_000), 0, 1),
        ((4_000, 40), 0, 3),
    ],
    ids=str,
)
def test_a_scan_takes_at_most_three_launches(cost, shape, axis, launches):
    assert cost(tvo.cumsum, np.ones(shape, "int32"), axis) == (launches, 0)


@pytest.mark.parametrize(("batch", "boxes", "launches"), [(1, 1, 1), (40, 1000, 1), (2, 70_000, 2)])
def test_get_valid_counts_takes_at_most_two(cost, batch, boxes, launches):
    assert cost(tvo.get_valid_counts, np.ones((batch, boxes, 6), f32)) == (launches, 0)


@pytest.mark.parametrize(("batch", "classes", "n"), [(1, 1, 5), (3, 7, 1500)])
def test_nms_launches_depend_on_no_size_and_only_a_count_comes_back(cost, batch, classes, n, rng):
    boxes, scores = inputs.boxes(rng, n, batch), rng.random((batch, classes, n), dtype=f32)
    assert cost(tvo.nms, boxes[0], scores[0, 0], 0.5) == (3, 8)
    assert cost(tvo.all_class_nms, boxes, scores, 20, 0.5) == (5, 8)
    assert cost(tvo.combined_nms, boxes, scores.reshape(batch, n, -1), 9, 60, 0.5, 0.1) == (3, 0)
    assert cost(tvo.non_max_suppression, *inputs.rows(rng, batch, n)) == (4, 0)


def test_a_stream_lasts_for_its_block_alone(device):
    x = device.upload(np.ones(9, "int32"))
    for context, stream in ((compat.using_stream(0, 1234), 1234), (contextlib.nullcontext(), 0)):
        with context:
            tvo.cumsum(x)
        assert emulator.counter("last_stream") == stream


@pytest.mark.parametrize("shape", [(9, 900, 3), (4, 4, 3), (9, 9000, 1)], ids=str)
def test_a_resize_takes_one_launch(cost, shape):
    assert cost(tvo.resize_area, np.ones(shape, "uint8"), (2, 3)) == (1, 0)
