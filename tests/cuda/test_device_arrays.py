"""What the array functions accept and refuse on a CUDA device."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import inputs
import numpy as np
import pytest
import reference
from reference import assert_same

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat

f32 = np.float32


@pytest.fixture
def scene(rng, device):
    boxes, scores = inputs.clustered(rng, 300).astype(f32), rng.random(300, dtype=f32)
    return device.upload(boxes), device.upload(scores), reference.nms(boxes, scores, 0.5)


def test_tvms_arrays_come_back_as_such(device):
    result = tvo.cumsum(compat.tensor_array(np.ones(5, "int32"), device.handle))
    assert isinstance(result, compat.TensorArray) and result.device == device.handle
    assert result.numpy().tolist() == [1, 2, 3, 4, 5]


@pytest.mark.skipif(compat.HAS_RELAY, reason="TVM 0.19 has no strided tensors")
def test_a_strided_tensor_of_tvms_is_refused(device):
    import tvm_ffi

    whole = compat.tensor_array(np.ones(8, f32), device.handle)

    class Strided:
        def __dlpack__(self, **_):
            return capsule

    capsule = whole.__dlpack__()
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    fields = (ctypes.POINTER(ctypes.c_int64) * 5).from_address(
        get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    )
    fields[3][0], fields[4][0] = 4, 2  # a DLTensor's shape and strides
    with pytest.raises(ValueError, match="must be contiguous"):
        tvo.cumsum(tvm_ffi.from_dlpack(Strided()))


def test_a_new_thread_may_call(device):
    x = device.upload(np.ones(5, "int32"))
    out = tvo.cumsum(x)
    tvo.cumsum(x, out=out)  # so that the library's pool has all that the next call needs
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tvo.cumsum, x, out=out, reverse=True).result()
    assert device.download(out).tolist() == [5, 4, 3, 2, 1]


def test_numbers_may_be_arrays_on_either_side(scene, device):
    boxes, scores, kept = scene
    result = tvo.nms(boxes, scores, device.upload(f32([0.5])), max_output=np.array([7]))
    assert_same(device.download(result), kept[:7])


def test_out(device, rng):
    x = rng.integers(9, size=(300, 200))
    given, out = device.upload(x), device.upload(x)
    for destination in (out, given):
        assert tvo.cumsum(given, 0, out=destination) is destination
        assert_same(device.download(destination), x.cumsum(0))


def test_a_small_result_does_not_hold_on_to_its_padding(device):
    n = 140_000
    scores = np.zeros(n, f32)
    scores[5] = 1
    boxes, scores = map(device.upload, (np.ones((n, 4), f32), scores))
    kept = tvo.nms(boxes, scores, 0.5, score_threshold=0.5)
    assert device.download(kept).tolist() == [5]
    assert getattr(kept, "_base", None) is None


def test_new_sizes_and_numbers_compile_nothing(scene, device, monkeypatch):
    tvo.nms(*scene[:2], 0.5)
    monkeypatch.delattr(compat, "build_module")
    boxes, scores = map(device.upload, (inputs.identical(None, 9).astype(f32), np.ones(9, f32)))
    assert device.download(tvo.nms(boxes, scores, 0.3, max_output=5)).tolist() == [0]


def test_a_mistake_names_its_argument(scene, device):
    boxes, scores, _ = scene
    tvo.nms(boxes, scores, 0.5)  # once compiled, it is the kernel that notices a wrong extent

    def ones(*shape, dtype=f32):
        return device.upload(np.ones(shape, dtype))

    mistakes = [
        ("scores must be an array on CUDA", lambda: tvo.nms(boxes, np.ones(300, f32), 0.5)),
        ("scores must be an array on CUDA", lambda: tvo.nms(boxes, None, 0.5)),
        (
            "scores must be a numeric array on the CPU",
            lambda: tvo.nms(np.ones((3, 4)), scores, 0.5),
        ),
        ("scores and boxes disagree", lambda: tvo.nms(boxes, ones(7), 0.5)),
        ("boxes must have shape", lambda: tvo.nms(ones(300, 5), scores, 0.5)),
        ("boxes must be float", lambda: tvo.nms(ones(300, 4, dtype="int32"), scores, 0.5)),
        ("iou_threshold must have one element", lambda: tvo.nms(boxes, scores, ones(2))),
        ("out must be an array on CUDA", lambda: tvo.cumsum(scores, out=np.ones(300, f32))),
        ("out must be .*300", lambda: tvo.cumsum(scores, out=ones(299))),
        ("out is only for", lambda: tvo.nms(boxes, scores, 0.5, out=ones(300))),
    ]
    for message, call in mistakes:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
