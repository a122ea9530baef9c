"""Torch's operators that read at positions from the data."""

import torch
import torchvision
from torch.nn import functional

ROWS, COLUMNS = torch.tensor([[1], [-1]]), torch.tensor([-2, 0, 3])
SAMPLERS = {
    "bilinear": lambda x, at: functional.grid_sample(x, at, "bilinear", "zeros", False),
    "nearest": lambda x, at: functional.grid_sample(x, at, "nearest", "border", True),
    "bicubic": lambda x, at: functional.grid_sample(x, at, "bicubic", "reflection", False),
    "small boxes": lambda x, at: torchvision.ops.roi_align(
        x, functional.pad(at.reshape(-1, 2, 2).abs().cumsum(1).flatten(1), (1, 0)), 2, 0.5, -1, True
    ),
    "deformable": lambda x, at: torchvision.ops.deform_conv2d(
        x, torch.cat([x, -x], 1), x[..., :1, :3], x[0, 0, 0, :2], padding=(0, 1), mask=x.abs()
    ),
    "adjacent indices": lambda x, at: x[:, :, ROWS, COLUMNS],
    "separate indices": lambda x, at: x[:, ROWS, :, COLUMNS],
}


class Sampler(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.function = SAMPLERS[name]

    def forward(self, x, at):
        return self.function(x, at)


def inputs(rng):
    shapes = (2, 3, 5, 6), (2, 4, 3, 2)
    return tuple(torch.from_numpy(rng.normal(size=shape).astype("float32")) for shape in shapes)
