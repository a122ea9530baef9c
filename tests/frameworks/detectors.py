"""Post-processing as exporters meet it, and frames with many, one and no detections."""

import numpy as np
import torch
import torchvision
from torchvision.ops import batched_nms, nms


class Nms(torch.nn.Module):
    def forward(self, boxes, scores):
        return nms(boxes, scores, 0.5)


class BatchedNms(torch.nn.Module):
    def forward(self, boxes, scores, labels):
        return batched_nms(boxes, scores, labels, 0.5)


class MaskedNms(torch.nn.Module):
    def forward(self, boxes, scores):
        passes = scores > 0.5
        boxes, scores = boxes[passes], scores[passes]
        kept = nms(boxes, scores, 0.5)[:20]
        return boxes[kept], scores[kept]


class BestClass(torch.nn.Module):
    def forward(self, head):
        boxes, (scores, labels) = head[0, :4].T, head[0, 4:].T.max(1)
        passes = (scores > 0.5) & (boxes[:, 2] > 0)
        boxes, scores, labels = boxes[passes], scores[passes], labels[passes]
        kept = batched_nms(boxes.cumsum(1), scores, labels, 0.5)[:50]
        return boxes[kept], scores[kept], labels[kept]


class BestFew(torch.nn.Module):
    def forward(self, boxes, scores):
        passed = scores[scores > 0.5]
        count = torch.min(torch.stack([torch._shape_as_tensor(passed)[0], torch.tensor(10)]))
        return passed.topk(count)


class PaddedHead(torch.nn.Module):
    """[1, 4 + classes, n] to 30 rows of (corners, score, class)."""

    def forward(self, head):
        rows = head[0].T
        centres, sizes = rows[:, :2], rows[:, 2:4]
        scores, labels = rows[:, 4:].max(1)
        passes = scores > 0.5
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)[passes]
        scores, labels = scores[passes], labels[passes].float()
        kept = nms(corners + labels[:, None] * 4096, scores, 0.5)[:30]
        found = torch.cat([corners[kept], scores[kept, None], labels[kept, None]], 1)
        return torch.nn.functional.pad(found, (0, 0, 0, 30 - found.shape[0]))[None]


def frame(rng, count, passing):
    """Boxes, scores of which `passing` are above 0.5, and labels."""
    centres, sizes = rng.uniform(50, 250, (count, 2)), rng.uniform(40, 90, (count, 2))
    scores = rng.uniform(-0.2, 0.5, count)
    scores[rng.permutation(count)[:passing]] += 0.7
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return boxes.astype("float32"), scores.astype("float32"), rng.integers(3, size=count)


def head(rng, count, passing):
    boxes, scores, labels = frame(rng, count, passing)
    by_class = np.where(labels == np.arange(3)[:, None], scores, -1)
    numbers = (boxes[:, :2] + boxes[:, 2:]).T / 2, (boxes[:, 2:] - boxes[:, :2]).T, by_class
    return (np.vstack(numbers)[None].astype("float32"),)


def ssdlite():
    """Random weights. Without calibrated statistics, every image would give the same scores."""
    torch.manual_seed(0)
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights=None,
        weights_backbone=None,
        num_classes=3,
        topk_candidates=50,
        detections_per_img=20,
    )
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        images = torch.stack([picture(seed) for seed in range(8)])
        model.head(list(model.backbone(model.transform(images)[0].tensors).values()))
    return model.eval()


def picture(seed):
    coarse = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(coarse, (320, 320), mode="bilinear")[0]
