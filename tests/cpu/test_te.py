import inputs
import numpy as np
import pytest
import reference
import tvm
from interfaces import AVX2
from reference import assert_same
from tvm import te

import tvm_vision_ops as tvo
from tvm_vision_ops.core.machine import host_target
from tvm_vision_ops.ir import compat

AARCH64 = {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mattr": ["+neon"]}


def build(tensors, target):
    target = tvm.target.Target(target)
    if compat.HAS_RELAY:
        return tvm.build(te.create_schedule(tensors[-1].op), tensors, target)
    return compat.tir.build(te.create_prim_func(tensors), target)


def assembly(module):
    return module.get_source("asm") if compat.HAS_RELAY else module.inspect_source("asm")


@pytest.mark.parametrize("n", [3, 2000])
def test_composes_with_te_compute(n, rng):
    centres, logits = te.placeholder((n, 2)), te.placeholder((n,))
    boxes = te.compute((n, 4), lambda i, j: centres[i, j % 2] + (j // 2 * 30).astype("float32"))
    scores = te.compute((n,), lambda i: logits[i] * 2)
    with host_target():
        kept, count = tvo.te.nms(boxes, scores, 0.3, max_output=3)
        picked = te.compute((3,), lambda i: te.if_then_else(i < count[0], scores[kept[i]], 0.0))
        running = tvo.te.cumsum(picked)
    result = te.compute((3,), lambda i: running[i] + 1)

    given = rng.integers(500, size=(n, 2)).astype("float32"), rng.permutation(n).astype("float32")
    out = compat.tensor_array(np.zeros(3, "float32"))
    build([centres, logits, result], host_target())(*map(compat.tensor_array, given), out)
    best = reference.nms(np.hstack([given[0], given[0] + 30]), given[1], 0.3)[:3]
    assert_same(out.numpy(), np.cumsum(given[1][best] * 2) + 1)


def test_32_bit_symbolic_extents_and_a_tensor_used_twice(rng):
    n = te.var("n", "int32")
    boxes, scores = te.placeholder((n, 4)), te.placeholder((n,))
    kept, count = tvo.te.batched_nms(boxes, scores, scores, 0.5, target="llvm")
    given = inputs.clustered(rng, 99).astype("float32"), rng.integers(3, size=99).astype("float32")
    out = [compat.tensor_array(np.zeros(size, "int64")) for size in (99, 1)]
    build([boxes, scores, kept, count], "llvm")(*map(compat.tensor_array, given), *out)
    assert_same(out[0].numpy()[: out[1].numpy()[0]], reference.batched_nms(*given, given[1], 0.5))


def every_kind_of_kernel():
    data, counts = te.placeholder((2, 5000, 6), "float16"), te.placeholder((2,), "int32")
    boxes, scores = te.placeholder((1, 5000, 4)), te.placeholder((1, 5000, 9), "float64")
    yield [data, tvo.te.cumsum(data)]
    yield [data, tvo.te.cumprod(data, 1)]
    yield [data, *tvo.te.get_valid_counts(data)]
    soft = {"soft_nms_sigma": 0.5, "return_indices": False}
    yield [data, counts, tvo.te.non_max_suppression(data, counts, None, **soft)]
    yield [boxes, scores, *tvo.te.combined_nms(boxes, scores, 9, 9, 0.5, 0.1)]
    table, rows = te.placeholder((500, 24)), te.placeholder((900,), "int32")
    yield [table, rows, tvo.te.gather(table, rows, sort=True)]
    yield [table, tvo.te.hessian(table)]
    triple = te.placeholder((900,)), rows, te.placeholder((501,), "int64")
    yield [table, *triple, tvo.te.sparse_dot(triple, table)]
    image = te.placeholder((70, 500, 3), "uint8")
    yield [image, tvo.te.resize_area(image, (30, 99), out_layout="CHW", mean=1)]


def test_compiles_for_aarch64_with_neon():
    with tvm.target.Target(AARCH64):
        for tensors in every_kind_of_kernel():
            code = assembly(build(tensors, AARCH64))
            assert ".4s" in code or ".2d" in code


@pytest.mark.parametrize(
    ("target", "present", "absent"),
    [({"kind": "llvm", "mcpu": "skylake-avx512"}, "vpcompressd", "-"), (AVX2, "ymm", "zmm")],
    ids=["avx512", "avx2"],
)
def test_vector_instructions_follow_the_target(target, present, absent):
    data = te.placeholder((1, 5000, 6))
    code = assembly(build([data, *tvo.te.get_valid_counts(data, target=target)], target))
    assert present in code and (absent == "-" or absent not in code)
