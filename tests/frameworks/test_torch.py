"""Against torch itself, and with its tensors."""

import detectors
import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import samplers
import torch
import torchvision
from models import assert_close, compile_module
from reference import assert_hessian
from torch.nn import functional
from tvm.relax.frontend.torch import from_exported_program

import tvm_vision_ops as tvo


def test_resnet18_equals_hooks_with_unfold():
    network = torchvision.models.resnet18().eval()
    weights = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    network.load_state_dict(safetensors.torch.load_file(weights))
    images = torch.randn(6, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    program = torch.export.export(network, (images[:2],))
    recorder = tvo.HessianRecorder(from_exported_program(program, keep_params_as_input=True))
    hessians, checked = recorder.record(images.split(2)), []

    def check(name, layer, x):
        if isinstance(layer, torch.nn.Conv2d):
            x = functional.unfold(x, layer.kernel_size, 1, layer.padding, layer.stride).mT
        rows, name = x.flatten(0, -2).double(), f"p_{name.replace('.', '_')}_weight"
        assert hessians.rows[name] == len(rows)
        assert_hessian(hessians[name], (2 * rows.T @ rows / len(rows)).numpy(), 1e-5)
        checked.append(name)

    for name, layer in network.named_modules():
        if isinstance(layer, (torch.nn.Conv2d, torch.nn.Linear)):
            layer.register_forward_pre_hook(lambda layer, x, name=name: check(name, layer, *x))
    with torch.no_grad():
        network(images)
    assert checked == recorder.layers and len(checked) == 21 and not recorder.passed_over
    np.testing.assert_array_equal(recorder.weight("p_fc_weight"), network.fc.weight.detach())


@pytest.mark.parametrize("size", [(100, 77), (300, 400), (1, 1), (240, 500)], ids=str)
def test_the_adaptive_resize(size):
    x = torch.rand(2, 3, 241, 333, generator=torch.Generator().manual_seed(0))
    resized = tvo.resize_area(x, size, layout="NCHW", mode="adaptive")
    torch.testing.assert_close(
        resized, functional.interpolate(x.double(), size, mode="area").float()
    )


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc], ids=str)
def test_sparse_tensors_and_tables(layout, rng):
    dense, x = (torch.tensor(rng.integers(4, size=s) // 3 * 1.0) for s in ((70, 90), (90, 5)))
    matrix = dense.to_sparse(layout=layout)
    assert torch.equal(tvo.sparse_dot(matrix, x), dense @ x)
    assert torch.equal(tvo.sparse_dot(x.T, matrix, transpose_b=True), x.T @ dense.T)
    assert torch.equal(tvo.gather(dense.T, torch.tensor([3, -1])), dense.T[[3, -1]])


class Lambda(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def assert_like_torch(module, frames, is_dynamic=False):
    example = tuple(map(torch.from_numpy, frames[0]))
    shapes = torch.export.ShapesCollection()
    for tensor in example * is_dynamic:
        shapes[tensor] = {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(module, example, dynamic_shapes=shapes if is_dynamic else None)
    run = compile_module(tvo.from_exported_program(program))
    for frame in frames:
        expected = module(*map(torch.from_numpy, frame))
        expected = [expected] if isinstance(expected, torch.Tensor) else expected
        assert_close(run(*frame), [tensor.numpy() for tensor in expected])


PROGRAMS = {
    "nms": Lambda(lambda b, s, _: detectors.nms(b, s, 0.5)),
    "batched_nms": detectors.BatchedNms(),
    "masked nms": Lambda(lambda b, s, _: detectors.MaskedNms()(b, s)),
    "a mask of rows": Lambda(lambda b, s, _: b[s > 0.5] * 2),
    "a mask of columns": Lambda(lambda b, s, _: b.T[:, s > 0.5]),
    "a mask of elements": Lambda(lambda b, s, _: (b[b > 200], b.masked_select(s[:, None] > 0.5))),
    "nonzero": Lambda(lambda b, s, _: ((b > 200).nonzero(), torch.where(s > 0.5)[0])),
    "reductions": Lambda(lambda _, s, __: (s[s > 0.5].prod(), s[s > 0.9].sum(), s[s > 0.5].mean())),
    "any and all": Lambda(
        lambda b, s, _: ((b[s > 0.5] > 99).any(0), (b[s > 0.5] > 99).all(), s.any())
    ),
    "negative indices": Lambda(lambda b, _, c: b[c - 2]),
    "top k": Lambda(lambda _, s, __: tuple(s[s > 0.5].topk(torch.sym_min(5, s[s > 0.5].shape[0])))),
}


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_exported_programs(name, is_dynamic, rng):
    sizes = [(200, 120), (200, 1), (200, 0)] + [(37, 9)] * is_dynamic
    assert_like_torch(PROGRAMS[name], [detectors.frame(rng, *size) for size in sizes], is_dynamic)


def test_an_exported_head(rng):
    assert_like_torch(detectors.PaddedHead(), [detectors.head(rng, 200, n) for n in (120, 1, 0)])


@pytest.mark.parametrize("dtype", ["uint8", "bool", "int32", "float32"])
def test_cumsum_widens_as_in_torch(dtype):
    module = Lambda(lambda x: (x.cumsum(0), x.cumsum(-1, dtype=torch.float64)))
    assert_like_torch(module, [(np.array([200, 100, 50]).astype(dtype),)])


def test_a_node_that_cannot_be_imported_is_named():
    program = torch.export.export(Lambda(torch.lgamma), (torch.ones(2, 2),))
    with pytest.raises(ValueError, match=r"cannot import node 'lgamma' \(aten.lgamma.default\)"):
        tvo.from_exported_program(program)


@pytest.mark.parametrize("name", samplers.SAMPLERS)
def test_sampling(name, rng):
    model, tensors = samplers.Sampler(name), samplers.inputs(rng)
    run = compile_module(tvo.from_exported_program(torch.export.export(model, tensors)))
    assert_close(run(*(x.numpy() for x in tensors)), [model(*tensors).numpy()], 1e-5)
