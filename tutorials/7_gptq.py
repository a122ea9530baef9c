"""Quantises ResNet-18 to 4 bits with GPTQ, and plots each layer's error: 7_gptq.py [PICTURE].

It needs requirements/frameworks.txt, and downloads timm's weights (Apache-2.0).
"""

import sys

import huggingface_hub
import matplotlib.pyplot as plt
import numpy as np
import safetensors.torch
import scipy.linalg
import skimage.data
import torch
import torchvision
from tvm.relax.frontend.torch import from_exported_program

import tvm_vision_ops as tvo

SIDE, BATCH, LEVELS = 96, 16, 15
rng = np.random.default_rng(0)


def batches(photographs, count):
    """Random crops, as the network takes them."""

    def crop():
        photograph = photographs[rng.integers(len(photographs))]
        side = rng.integers(SIDE, min(photograph.shape[:2]))
        y, x = (rng.integers(n - side) for n in photograph.shape[:2])
        square = photograph[y : y + side, x : x + side]
        return tvo.resize_area(square, (SIDE, SIDE), out_layout="CHW", mean=(124, 116, 104), std=58)

    return [np.stack([crop() for _ in range(BATCH)]) for _ in range(count)]


def grid_of(weight):
    """A function that rounds a column to each output's 16 levels."""
    low, high = weight.min(1, keepdims=True).clip(max=0), weight.max(1, keepdims=True).clip(0)
    scale = np.maximum((high - low) / LEVELS, 1e-8)
    zero = np.rint(-low / scale)
    return lambda columns: scale * (np.clip(np.rint(columns / scale) + zero, 0, LEVELS) - zero)


def gptq(weight, hessian, block=128):
    """Rounds a column at a time, and lets the later ones make up for the error."""
    to_grid, result, errors = grid_of(weight), np.empty(weight.shape), np.empty(weight.shape)
    damped = hessian + 0.01 * hessian.diagonal().mean() * np.eye(len(hessian))
    # The Cholesky factor of the inverse is the inverse of the factor taken from the last row up.
    lower = scipy.linalg.inv(np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]).T
    for start in range(0, len(hessian), block):
        owed = errors[:, :start] @ lower[start : start + block, :start].T
        for j, earlier in enumerate(owed.T, start):
            column = weight[:, j] - earlier - errors[:, start:j] @ lower[j, start:j]
            result[:, j] = to_grid(column[:, None])[:, 0]
            errors[:, j] = (column - result[:, j]) / lower[j, j]
    return result


def output_error(weight, quantised, hessian):
    """|X (W - Q)ᵀ| / |X Wᵀ|, for the inputs X that gave `hessian`."""
    lost, whole = (np.vdot(w @ hessian, w) for w in (weight - quantised, weight))
    return 100 * np.sqrt(lost / whole)


network = torchvision.models.resnet18().eval()
weights = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
network.load_state_dict(safetensors.torch.load_file(weights))
program = torch.export.export(network, (torch.zeros(BATCH, 3, SIDE, SIDE),))
module = from_exported_program(program, keep_params_as_input=True)

# Real calibration takes a few hundred pictures of the model's own task. These come with skimage.
seen = [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.immunohistochemistry()]
unseen = [skimage.data.chelsea(), skimage.data.rocket()]
recorder = tvo.HessianRecorder(module)
calibration = recorder.record(batches(seen, 8))
held_out = tvo.HessianRecorder(module).record(batches(unseen, 2))

errors = {"round to nearest": [], "GPTQ": []}
for name in recorder.layers:
    weight = recorder.weight(name)
    for method, quantised in zip(
        errors, (grid_of(weight)(weight), gptq(weight, calibration[name])), strict=True
    ):
        errors[method].append(output_error(weight, quantised, held_out[name]))

labels = [name.removeprefix("p_").removesuffix("_weight") for name in recorder.layers]
_, axes = plt.subplots(figsize=(8, 4), layout="constrained")
for method, percentages in errors.items():
    axes.plot(labels, percentages, "o-", label=method)
    print(f"{method}: mean output error {np.mean(percentages):.1f}%")
axes.set(ylabel="held-out error, %", ylim=0, title="ResNet-18 at 4 bits")
axes.tick_params("x", rotation=90)
axes.legend()
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "gptq.png")
assert np.mean(errors["GPTQ"]) < 0.8 * np.mean(errors["round to nearest"])
