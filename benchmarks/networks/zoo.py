"""Exports a network to ONNX, with an input and its float64 answers: NAME BATCH FOLDER [dynamic].

Ultralytics' package is under the AGPL. It is only run here, to export its makers' own graphs.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import nn

from .cases import NETWORKS


class Calling(nn.Module):
    """A model behind a function that picks the tensors to export."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x):
        return self.call(self.model, x)


class UNet(nn.Module):
    def __init__(self, widths=(32, 64, 128, 256, 512), classes=2):
        super().__init__()

        def block(before, after):
            layers = (
                [nn.Conv2d(n, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
                for n in (before, after)
            )
            return nn.Sequential(*(layer for three in layers for layer in three))

        inner = widths[-2::-1]
        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in inner)
        self.merge = nn.ModuleList(block(2 * n, n) for n in inner)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x):
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def calibrated(model, batch, run=None):
    """Seeded weights would let the activations die out, so BatchNorm takes a batch's statistics."""
    for layer in model.eval().modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None
            layer.train()
    (run or model)(batch)
    return model.eval()


def noise(size):
    return torch.rand(4, 3, size, size)


def for_export(model, *, is_dynamic):
    """One of Ultralytics' models."""
    head = model.fuse(verbose=False).model[-1]
    head.export, head.format, head.dynamic = True, "onnx", is_dynamic
    for layer in model.modules():
        layer.forward = getattr(layer, "forward_split", layer.forward)
    return model


def yolo(name, size):
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": tempfile.gettempdir()}
    from ultralytics.nn.tasks import DetectionModel

    model = calibrated(DetectionModel(f"{name}.yaml", verbose=False), noise(size))
    return for_export(model, is_dynamic=True)


def ssdlite(name, size):
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    heads = Calling(model, lambda m, x: tuple(m.head(list(m.backbone(x).values())).values()))
    return calibrated(heads, noise(size))


def detr(name, size):
    from transformers import DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", attn_implementation="eager"
    )
    return Calling(model, lambda m, x: m(x, return_dict=False)[:2])


def trained(name, size):
    import timm

    return timm.create_model(f"{name}.a1_in1k", pretrained=True)


def classifier(name, size):
    return calibrated(torchvision.models.get_model(name), noise(size))


MAKERS = {"yolo": yolo, "ssdlite": ssdlite, "detr": detr, "resnet": trained}
MAKERS["unet"] = lambda name, size: calibrated(UNet(), noise(size))


@torch.no_grad()
def export(name, batch, folder, is_dynamic):
    torch.manual_seed(0)
    make = next((make for start, make in MAKERS.items() if name.startswith(start)), classifier)
    size = NETWORKS[name]
    model, x = make(name, size).eval(), torch.rand(batch, 3, size, size)
    axes = {"x": {0: "batch", 2: "height", 3: "width"}} if is_dynamic else None
    folder.mkdir(parents=True, exist_ok=True)
    options = {"input_names": ["x"], "opset_version": 17, "dynamic_axes": axes}
    torch.onnx.export(model, (x,), folder / "model.onnx", dynamo=False, **options)
    answers = model.eval().double()(x.double())
    answers = answers if isinstance(answers, tuple) else (answers,)
    np.savez(folder / "answers.npz", *(answer.numpy() for answer in answers))
    np.save(folder / "x.npy", x.numpy())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    export(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), "dynamic" in sys.argv[4:])
