"""Exports the trained DETR with a YOLO's kind of head, for the README's picture: PATH."""

import json
import sys

import onnx
import torch

from ..networks import zoo


def head(model, x):
    """[1, 4 + classes, queries], with the boxes in pixels."""
    logits, boxes = model(x, return_dict=False)[:2]
    pixels = torch.tensor(SIZE[::-1] * 2)
    return torch.cat([boxes * pixels, logits.softmax(2)[..., :-1]], 2).transpose(1, 2)


SIZE, detr = (480, 640), zoo.detr("detr", 0).model.eval()
torch.onnx.export(
    zoo.Calling(detr, head).eval(), (torch.zeros(1, 3, *SIZE),), sys.argv[1], dynamo=False
)
exported = onnx.load(sys.argv[1])
onnx.helper.set_model_props(exported, {"id2label": json.dumps(detr.config.id2label)})
onnx.save(exported, sys.argv[1])
