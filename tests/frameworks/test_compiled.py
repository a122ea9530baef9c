"""The array functions inside `torch.compile` and `torch.export`."""

import pytest
import torch
from test_autograd import CALLS

import tvm_vision_ops as tvo


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def scene(rng, count):
    corners = torch.tensor(rng.random((count, 2), dtype="float32")) * 50
    return torch.cat([corners, corners + 10], 1), torch.tensor(rng.random(count, dtype="float32"))


@pytest.mark.parametrize("name", [name for name in CALLS if name != "X @ S"])  # no sparse tensors
def test_results_and_gradients_are_the_eager_ones(name, rng):
    shape, function = CALLS[name]
    x = torch.tensor(rng.random(shape), requires_grad=True)
    given, wanted = compiled(function)(x), function(x)
    assert torch.equal(given, wanted)
    gradients = (torch.autograd.grad(y.square().sum(), x)[0] for y in (given, wanted))
    assert torch.equal(*gradients)


def best_boxes(boxes, scores):
    return boxes[tvo.nms(boxes * 2, scores, 0.5)]


def test_trimmed_results_of_any_length(rng):
    function = compiled(best_boxes, dynamic=True)
    for count in (300, 41, 2):
        arrays = scene(rng, count)
        assert torch.equal(function(*arrays), best_boxes(*arrays))


def test_several_results_and_out(rng):
    def function(boxes, scores):
        out = torch.empty_like(scores)
        tvo.cumsum(scores, out=out)
        picks = tvo.all_class_nms(boxes[None], scores[None, None], 5, 0.5, 0.1)
        return out, picks, *tvo.combined_nms(boxes[None], scores[None, :, None], 5, 9, 0.5, 0.1)

    arrays = scene(rng, 50)
    torch.testing.assert_close(compiled(function)(*arrays), function(*arrays), rtol=0, atol=0)


def test_the_default_backend_and_export(rng):
    class Model(torch.nn.Module):
        def forward(self, boxes, scores):
            return best_boxes(boxes, scores)

    example, arrays = scene(rng, 60), scene(rng, 60)
    exported = torch.export.export(Model(), example).module()
    for function in (torch.compile(Model(), fullgraph=True), exported):
        assert torch.equal(function(*arrays), best_boxes(*arrays))
