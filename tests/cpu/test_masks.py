"""The recorder on imported language models: padding, dynamic lengths, and the weights' names."""

import numpy as np
import onnx
import pytest
import tvm
from models import parse
from reference import assert_hessian

import tvm_vision_ops as tvo

rng = np.random.default_rng(0)
WEIGHTS = {name: rng.standard_normal((8, 8), dtype="float32") for name in ("a.w", "b.w", "c.w")}
MASK = np.int64([[1, 1, 1, 1, 0], [0, 0, 1, 1, 1], [1, 0, 0, 0, 0]])


def imported(mask_name, batch="b", tokens="t"):
    """The second layer has its tokens flattened sequence first, and the third has one of each."""
    model = parse(
        f"(float[{batch},{tokens},8] x, int64[{batch},{tokens}] {mask_name}) => (float y, float z)",
        """flat = Constant<value_ints=[-1, 8]>() zero = Constant<value_int=0>()
        h = MatMul(x, "a.w") r = Relu(h) s = Transpose<perm=[1, 0, 2]>(r) f = Reshape(s, flat)
        y = Gemm<transB=1>(f, "b.w") first = Gather<axis=1>(r, zero) z = MatMul(first, "c.w")""",
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in WEIGHTS.items())
    return tvo.from_onnx(model)


def assert_recorded(recorder, batches):
    hidden = [np.maximum(x.astype(float) @ WEIGHTS["a.w"], 0) for x, _ in batches]
    inputs = {
        "a.w": [x[mask > 0] for x, mask in batches],
        "b.w": [h[mask > 0] for h, (_, mask) in zip(hidden, batches, strict=True)],
        "c.w": [h[:, 0] for h in hidden],
    }
    hessians = recorder.result()
    assert set(hessians) == set(inputs)
    for name, parts in inputs.items():
        x = np.concatenate(parts).astype(float)
        assert hessians.rows[name] == len(x)
        assert_hessian(hessians[name], 2 * x.T @ x / len(x))


def batches():
    return [(rng.standard_normal((*m.shape, 8), dtype="float32"), m) for m in (MASK, MASK[:2, :4])]


def test_the_attention_mask_is_used_unasked():
    recorder, given = tvo.HessianRecorder(imported("attention_mask")), batches()
    recorder.record(given, progress=False)
    with pytest.raises(ValueError, match="0 for padding"):
        recorder.update((given[0][0], MASK - 1))
    assert_recorded(recorder, given)
    np.testing.assert_array_equal(recorder.weight("b.w"), WEIGHTS["b.w"])


def test_a_mask_may_come_with_the_batch():
    module = tvm.ir.load_json(tvm.ir.save_json(imported("other", 3, 5)))
    recorder, (batch, _) = tvo.HessianRecorder(module), batches()
    recorder.update(batch)
    recorder.update(batch, mask=MASK)
    with pytest.raises(ValueError, match="no layer has a row"):
        recorder.update(batch, mask=MASK[:, 1:])
    assert_recorded(recorder, [(batch[0], np.ones_like(MASK)), batch])
    with pytest.raises(ValueError, match="inputs are"):
        tvo.HessianRecorder(module, mask="absent")
