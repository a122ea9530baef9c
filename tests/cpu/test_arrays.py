"""What the array functions accept, return and refuse."""

import os
import subprocess
import sys

import inputs
import numpy as np
import psutil
import pytest
import reference
from reference import assert_same

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat

f32 = np.float32


@pytest.fixture
def scene(rng):
    boxes, scores = inputs.clustered(rng, 300).astype(f32), rng.random(300, dtype=f32)
    return boxes, scores, reference.nms(boxes, scores, 0.5)


def at_offset(array, offset):
    moved = np.empty(array.nbytes + offset, "uint8")[offset:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        read_only,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: at_offset(a, 4),
        lambda a: at_offset(a, 1),
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: a.view(np.memmap),
        np.ndarray.tolist,
    ],
    ids=[
        "read-only",
        "fortran",
        "strided",
        "reversed",
        "offset",
        "unaligned",
        "swapped",
        "subclass",
        "list",
    ],
)
def test_awkward_arrays_just_work(disguise, scene):
    boxes, scores, kept = scene
    assert_same(tvo.nms(disguise(boxes), disguise(scores), 0.5), kept)


def test_tvms_arrays_come_back_as_such(scene):
    boxes, scores, kept = scene
    result = tvo.nms(compat.tensor_array(boxes), compat.tensor_array(scores), 0.5)
    assert isinstance(result, compat.TensorArray)
    assert_same(result.numpy(), kept)


class Foreign:
    """An array of some other library, known only through the array API."""

    def __init__(self, array):
        self.array = np.from_dlpack(array)
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    from_dlpack = classmethod(lambda cls, array: cls(array))
    __array_namespace__ = classmethod(lambda cls: cls)


def test_any_dlpack_array_comes_back_as_such(scene):
    boxes, scores, kept = scene
    assert_same(tvo.nms(Foreign(boxes), Foreign(scores), 0.5).array, kept)


def test_numbers_may_be_arrays(scene):
    boxes, scores, kept = scene
    assert_same(tvo.nms(boxes, scores, np.array([0.5]), max_output=np.uint8(7)), kept[:7])
    assert_same(tvo.nms(boxes, scores, f32(0.5), max_output=2**70), kept)


def test_out(rng):
    x = rng.integers(9, size=(300, 200))
    for out in (np.empty_like(x), np.empty((200, 300), x.dtype).T, compat.tensor_array(x)):
        assert tvo.cumsum(x, 1, out=out) is out
        assert_same(out if isinstance(out, np.ndarray) else out.numpy(), x.cumsum(1))
    expected = x.cumsum(1)
    assert_same(tvo.cumsum(x, 1, out=x), expected)


def test_a_recycled_result_is_never_one_still_in_use():
    x = np.ones(1 << 20, "int64")
    view = tvo.cumsum(x)[::2]
    for factor in range(2, 8):
        assert tvo.cumsum(x * factor)[-1] == factor << 20
    assert_same(view, np.arange(1, 1 << 20, 2))


def test_new_sizes_and_numbers_compile_nothing(scene, monkeypatch):
    boxes, scores, _ = scene
    tvo.nms(boxes, scores, 0.5)
    monkeypatch.delattr(compat, "build")
    kept = tvo.nms(boxes[:77], scores[:77], 0.3, max_output=5)
    assert_same(kept, reference.nms(boxes[:77], scores[:77], 0.3, None, 5))


def test_a_number_is_checked_even_if_an_equal_one_was_accepted(scene):
    boxes, scores, kept = scene
    assert_same(tvo.nms(boxes, scores, 0.5, max_output=2), kept[:2])
    with pytest.raises(TypeError, match="max_output"):
        tvo.nms(boxes, scores, 0.5, max_output=2.0)


@pytest.mark.parametrize("chosen", [None, "1"])
def test_every_core_unless_the_user_chose(chosen):
    program = """
import os, numpy, tvm
before = dict(os.environ)
import tvm_vision_ops
assert os.environ == before
tvm_vision_ops.cumsum(numpy.ones(3))
print(tvm.runtime.num_threads())"""
    env = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    env |= {"TVM_NUM_THREADS": chosen} if chosen else {}
    threads = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    cores = min(psutil.cpu_count(logical=False), len(os.sched_getaffinity(0)))
    assert int(threads) == int(chosen or cores)
