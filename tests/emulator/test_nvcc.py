"""Every kernel compiles with nvcc, and keeps its variables in registers.

These run beside the emulator because it is what gives TVM 0.19 a CUDA code generator.
"""

import nvcc
import pytest
import tvm

import tvm_vision_ops as tvo
from benchmarks.building import as_list, symbolic
from tvm_vision_ops.ir import compat

_ = None  # a symbolic extent


def classic(**options):
    return lambda tensor: tvo.te.non_max_suppression(
        tensor(_, _, 6), tensor(_, dtype="int32"), tensor(_, _, dtype="int32"), **options
    )


def csr(tensor):
    return tensor(_), tensor(_, dtype="int32"), tensor(_, dtype="int64")


CALLS = {
    "cumsum": lambda tensor: tvo.te.cumsum(tensor(_, _, _), 1),
    "cumsum of all": lambda tensor: tvo.te.cumsum(tensor(_), exclusive=True, reverse=True),
    "cumprod": lambda tensor: tvo.te.cumprod(tensor(_, _), 0),
    "get_valid_counts": lambda tensor: tvo.te.get_valid_counts(tensor(_, _, _), tensor(1)),
    "nms": lambda tensor: tvo.te.nms(tensor(_, 4), tensor(_), tensor(1)),
    "batched_nms": lambda tensor: tvo.te.batched_nms(
        tensor(_, 4), tensor(_), tensor(_, dtype="int64"), 0.5
    ),
    "all_class_nms": lambda tensor: tvo.te.all_class_nms(tensor(_, _, 4), tensor(_, _, _), 9, 0.5),
    "combined_nms": lambda tensor: tvo.te.combined_nms(
        tensor(_, _, _, 4), tensor(_, _, _), 9, 99, 0.5, 0.1
    ),
    "classic": classic(return_indices=False, top_k=99),
    "soft": classic(soft_nms_sigma=0.5),
    "gather": lambda tensor: tvo.te.gather(tensor(_, _), tensor(_, dtype="int64"), sort=True),
    "sparse_dot": lambda tensor: tvo.te.sparse_dot(tensor(_, _), csr(tensor), transpose_b=True),
    "scatter": lambda tensor: tvo.te.sparse_dot(tensor(_, _), csr(tensor), shape=(999, 999)),
    "hessian": lambda tensor: tvo.te.hessian(tensor(_, _)),
    "conv2d_hessian": lambda tensor: tvo.te.conv2d_hessian(tensor(_, _, _, _), 3, groups=2),
    "resize_area": lambda tensor: tvo.te.resize_area(tensor(_, _, _, _), (99, 999)),
    "frames": lambda tensor: tvo.te.resize_area(
        tensor(_, _, _, 3), (99, 999), mode="adaptive", out_layout="NCHW", mean=(1, 2, 3)
    ),
}
KERNELS = [(name, dtype) for name in CALLS for dtype in ("float32", "float64")]
FLOAT32_CALLS = {
    "topk": lambda tensor: tvo.te.topk(tensor(_, _), 5),
    "nms_rotated": lambda tensor: tvo.te.nms_rotated(tensor(_, 5), tensor(_), 0.5),
    "box_iou_rotated": lambda tensor: tvo.te.box_iou_rotated(tensor(_, 5), tensor(_, 5)),
    "roi_align": lambda tensor: tvo.te.roi_align(tensor(_, _, _, _), tensor(_, 5), 7),
    "grid_sample": lambda tensor: tvo.te.grid_sample(tensor(_, _, _, _), tensor(_, _, _, 2)),
    "deform_conv2d": lambda tensor: tvo.te.deform_conv2d(*(tensor(_, _, _, _) for __ in range(3))),
    "letterbox": lambda tensor: tvo.te.letterbox(tensor(_, _, 3), 99, mode="cubic", antialias=True),
}
CALLS |= FLOAT32_CALLS
KERNELS += [(name, "float32") for name in FLOAT32_CALLS]
KERNELS += [(name, "float16") for name in ("cumsum", "get_valid_counts", "classic")]
KERNELS += [("cumsum", "int64"), ("cumsum of all", "bool"), ("cumprod", "int8")]
KERNELS += [("resize_area", dtype) for dtype in ("uint8", "uint16", "int32", "float16")]
KERNELS += [("frames", "uint8"), ("gather", "uint8"), ("gather", "float16")]


@pytest.mark.parametrize(("name", "precision"), KERNELS)
def test_compiles_without_spills(name, precision, device):
    inputs = []

    def tensor(*shape, dtype=precision):
        inputs.append(tvm.te.placeholder(symbolic(shape), dtype))
        return inputs[-1]

    with device.target:
        outputs = as_list(CALLS[name](tensor))
        function = tvm.te.create_prim_func([*inputs, *outputs]).with_attr("global_symbol", "run")
        build = tvm.build if compat.HAS_RELAY else compat.tir.build
        module = build(tvm.IRModule({"run": function}), target=device.target)
    assert not nvcc.complaints(nvcc.source_of(module), *nvcc.NO_SPILLS)


def test_a_spill_is_noticed():
    source = """__global__ void kernel(int* x) {
      int table[500];
      for (int i = 0; i < 500; ++i) table[i] = x[i];
      *x = table[x[500]];
    }"""
    assert not nvcc.complaints(source)
    assert "ocal memory" in nvcc.complaints(source, *nvcc.NO_SPILLS)
