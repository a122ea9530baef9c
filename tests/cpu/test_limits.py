"""The edges of the machine: its features, its memory, 32-bit extents, and Ctrl-C."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import tvm
from interfaces import graph_module, stock_ops
from models import parse

import tvm_vision_ops as tvo
from tvm_vision_ops import hosts
from tvm_vision_ops.arrays import growing, kernels
from tvm_vision_ops.core import machine, strategy
from tvm_vision_ops.ir import compat


@pytest.mark.parametrize("cpu", ["generic", "skylake-avx512"])
def test_the_target_has_the_features_of_the_machine(cpu):
    target = machine.target_for(cpu, {"AVX2": True, "FMA3": True, "AVX512F": False})
    features = set(tvm.target.codegen.llvm_get_cpu_features(target))
    assert {"avx2", "fma"} <= features and not any("avx512" in name for name in features)


SHORT_OF_MEMORY = """
import resource, numpy as np, psutil, pytest, tvm_vision_ops as tvo
from tvm_vision_ops import hosts
boxes, scores = np.zeros((1, 1 << 23, 4), "float32"), np.ones((1, 2, 1 << 23), "float32")
def call(size, limit):
    return tvo.all_class_nms(boxes[:, :size], scores[..., :size], limit, 0.5)
call(99, 9)
room = psutil.Process().memory_info().vms + (40 << 20)
resource.setrlimit(resource.RLIMIT_AS, (room, room))
with pytest.raises(MemoryError, match="scratch"):
    call(None, 9)
assert len(call(99, 9)) == 18
"""


def test_scratch_that_does_not_fit_raises():
    done = subprocess.run([sys.executable, "-c", SHORT_OF_MEMORY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("kept", [1, 3, 4, 24, 25, 200])
def test_all_class_nms_makes_room_as_it_needs_it(kept, monkeypatch):
    boxes = (np.float32([0, 0, 1, 1]) + 2 * np.arange(200, dtype="float32")[:, None])[None]
    scores = np.zeros((1, 5, 200), "float32")
    scores[0, 1, :2], scores[0, 3, :kept] = 1, 1
    expected, limits = tvo.all_class_nms(boxes, scores, None, 0.5, 0.5), []
    monkeypatch.setattr(growing, "ROWS_AT_FIRST", 10)
    run = growing.run
    monkeypatch.setattr(growing, "run", lambda *call: limits.append(call[1][2]) or run(*call))
    np.testing.assert_array_equal(tvo.all_class_nms(boxes, scores, None, 0.5, 0.5), expected)
    assert len(expected) == 2 + kept and min(limits[-1], 200) <= growing.GROWTH * max(kept, 2)


def test_a_new_max_total_needs_no_new_kernel():
    boxes, scores = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.ones((1, 2, 2), "float32")
    tvo.combined_nms(boxes, scores, 9, 1, 0.5, 0.5)
    before = len(kernels._compiled)
    for total in (0, 3, 7):
        *_, classes, counts = tvo.combined_nms(boxes, scores, 9, total, 0.5, 0.5)
        assert (classes.shape, counts[0]) == ((1, total), min(total, 4))
    assert len(kernels._compiled) == before


@pytest.mark.skipif(not compat.HAS_RELAY, reason="Relax's extents are int64")
@pytest.mark.parametrize("size", [2**31, 2**32 + 5])
def test_a_dynamic_extent_past_int32_is_refused(size):
    module = graph_module(lambda x: tvo.relay.cumsum(x, dtype="int8"), [((None,), "int8")])
    run = hosts.current().models.function(tvo.compile(module)._library, tvm.cpu())
    with pytest.raises(ValueError, match="under 2\\^31"):
        run(tvm.nd.empty([size], "int8"))
    assert run(tvm.nd.array(np.int8([1, 2]))).numpy().tolist() == [1, 3]


def test_an_extent_of_zero_is_not_dynamic():
    module = tvo.from_onnx(parse("(float[n,4] x) => (float y)", "y = Relu(x)"), {"x": (0, 4)})
    assert hosts.current().models.inputs_of(module)["x"].shape == (0, 4)


def test_ctrl_c_inside_a_callback_of_tvms(monkeypatch):
    module = graph_module(lambda x: stock_ops().cumsum(x, 0), [((9,), "float32")])
    monkeypatch.setattr(strategy, "kernel", lambda *_: signal.raise_signal(signal.SIGINT))
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tvo.compile(module)
    assert signal.signal(signal.SIGINT, former) is signal.default_int_handler
