"""The heads of YOLOv5 and YOLOX, which no maintained package has, for Ultralytics' YOLOv5 body."""

import torch
from torch import nn

CLASSES, STRIDES = 80, (8, 16, 32)


def cells(level):
    """The (x, y) of each, as [height, width, 2]."""
    y, x = torch.meshgrid(*map(torch.arange, level.shape[2:4]), indexing="ij")
    return torch.stack([x, y], 2).float()


class Anchored(nn.Module):
    """YOLOv5's: three anchors in each cell."""

    def __init__(self, widths):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(n, 3 * (5 + CLASSES), 1) for n in widths)
        self.register_buffer("anchors", torch.tensor([[1.2, 1.6], [2, 3.8], [4.1, 2.9]]))

    def forward(self, levels):
        def decoded(layer, level, stride):
            batch, _, height, width = level.shape
            raw = layer(level).view(batch, 3, -1, height, width).permute(0, 1, 3, 4, 2)
            centre, size, scores = raw.sigmoid().split((2, 2, 1 + CLASSES), 4)
            centre = (centre * 2 + cells(level) - 0.5) * stride
            size = (size * 2) ** 2 * self.anchors.view(3, 1, 1, 2) * stride
            return torch.cat([centre, size, scores], 4).view(batch, -1, 5 + CLASSES)

        return torch.cat(list(map(decoded, self.layers, levels, STRIDES)), 1)


class Decoupled(nn.Module):
    """YOLOX's: a branch for the classes and one for the box, which is left undecoded."""

    def __init__(self, widths, width=64):
        from ultralytics.nn.modules import Conv

        super().__init__()

        def branches(outputs):
            return nn.ModuleList(
                nn.Sequential(
                    Conv(width, width, 3), Conv(width, width, 3), nn.Conv2d(width, outputs, 1)
                )
                for _ in widths
            )

        self.stems = nn.ModuleList(Conv(n, width) for n in widths)
        self.boxes, self.classes = branches(5), branches(CLASSES)

    def forward(self, levels):
        def rows(stem, boxes, classes, level):
            box, objectness = boxes(level := stem(level)).split((4, 1), 1)
            return torch.cat([box, objectness.sigmoid(), classes(level).sigmoid()], 1).flatten(2)

        return torch.cat(
            list(map(rows, self.stems, self.boxes, self.classes, levels)), 2
        ).transpose(1, 2)


def yolo(name):
    """`yolov5-anchored`, or `yolox`, which also begins by moving pixels into channels."""
    from ultralytics.nn.modules import Focus
    from ultralytics.nn.tasks import DetectionModel

    layers = (model := DetectionModel("yolov5n.yaml", verbose=False)).model
    widths = [branch[0].conv.in_channels for branch in layers[-1].cv2]
    changes = {len(layers) - 1: (Decoupled if name == "yolox" else Anchored)(widths)}
    if name == "yolox":
        changes[0] = Focus(3, layers[0].conv.out_channels, 3)
    for place, layer in changes.items():
        layer.f, layer.i = layers[place].f, place  # its inputs and its number
        layers[place] = layer
    return model
