"""Torch tensors that require a gradient."""

import pytest
import torch

import tvm_vision_ops as tvo

MATRIX = torch.tensor([[1.0, 0, 2], [0, 0, 0], [0, 3, 4], [5, 0, 0]]).double().to_sparse_csr()
# Copies, since Dynamo fails on a view of a sparse tensor.
TRIPLE = MATRIX.values().clone(), MATRIX.col_indices().clone(), MATRIX.crow_indices().clone()
ROWS = torch.tensor([[3, 0], [-1, 3]])
CALLS = {
    "cumsum": ((3, 4), lambda x: tvo.cumsum(x, 1, exclusive=True)),
    "flat cumsum": ((3, 4), lambda x: tvo.cumsum(x, reverse=True)),
    "gather": ((5, 2), lambda x: tvo.gather(x, ROWS)),
    "skipping gather": ((5, 2), lambda x: tvo.gather(x.T.contiguous().T, ROWS, mode="skip")),
    "resize": ((2, 5, 3, 2), lambda x: tvo.resize_area(x, (3, 4), out_layout="CHW", std=(2, 3))),
    "adaptive": ((2, 5, 3), lambda x: tvo.resize_area(x, (3, 2), layout="CHW", mode="adaptive")),
    "S @ X": ((3, 2), lambda x: tvo.sparse_dot(TRIPLE, x)),
    "X @ S": ((2, 4), lambda x: tvo.sparse_dot(x, MATRIX)),
    "S @ X.T": ((2, 3), lambda x: tvo.sparse_dot(TRIPLE, x, transpose_b=True)),
}


@pytest.mark.parametrize("name", CALLS)
def test_gradients_match_finite_differences(name, rng):
    shape, function = CALLS[name]
    assert torch.autograd.gradcheck(function, torch.tensor(rng.random(shape), requires_grad=True))


def test_a_float_result_without_a_gradient_is_refused():
    x = torch.rand(5, 4, requires_grad=True)
    for call in (
        lambda: tvo.cumprod(x),
        lambda: tvo.hessian(x),
        lambda: tvo.resize_area(x, (2, 2), align_corners=True),
        lambda: tvo.cumsum(x, 0, out=torch.empty(5, 4)),
        lambda: tvo.cumsum(x.detach(), 0, out=x),
        lambda: tvo.sparse_dot((x[:, 0], *TRIPLE[1:]), torch.ones(3)),
    ):
        with pytest.raises(RuntimeError, match="requires a gradient"):
            call()
    with torch.no_grad():
        assert not tvo.hessian(x).requires_grad
    assert tvo.nms(x, x[:, 0], 1.0).tolist() == x[:, 0].argsort(descending=True).tolist()


def test_overwriting_a_saved_tensor_is_noticed():
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    tvo.cumsum(saved.numpy(), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_hessian_asks_for_the_layout_of_a_tensor():
    with pytest.raises(ValueError, match="layout"):
        tvo.conv2d_hessian(torch.ones(1, 3, 3, 3), 1)
