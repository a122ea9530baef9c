"""Exports a case to ONNX, with frames and onnxruntime's answers: CASE FOLDER.

Only DETR has trained weights. The others' are seeded, with thresholds chosen so that a picture has
many detections. Less contrast then gives one, and none.
"""

import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import torch
import torchvision

from ..networks import zoo
from . import heads

SIZE, OTHER_SIZE = (480, 640), (352, 288)
FAINT = 0.2  # a contrast
CANDIDATES, DETECTIONS = 300, 40  # in the picture: before a YOLO's NMS, and after any other's


def picture(size, seed=0, contrast=1):
    coarse = torch.rand(1, 3, 24, 24, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(0.5 + (coarse - 0.5) * contrast, size, mode="bilinear")


def calibrated(model, run=None):
    batch = torch.cat([picture(SIZE, 0, contrast) for contrast in (FAINT, FAINT, 1)])
    return zoo.calibrated(model, batch, run)


def ultralytics(name, flags):
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": tempfile.gettempdir()}
    from ultralytics import YOLO
    from ultralytics.engine.exporter import NMSModel

    if name in ("yolox", "yolov5-anchored"):
        return calibrated(heads.yolo(name)), None
    detector = YOLO(f"{name}.yaml", verbose=False)
    if name.startswith("yolov10"):
        detector.model.end2end = True  # its head then ends in a top-k, and needs no NMS
    model = zoo.for_export(calibrated(detector.model), is_dynamic="dynamic" in flags)
    model.task, model.names = detector.task, dict.fromkeys(range(model.model[-1].nc))
    if "nms" not in flags:
        return model, None

    def scores(contrast):
        head = model(picture(SIZE, contrast=contrast))
        return (head[0] if isinstance(head, tuple) else head)[0, 4 : 4 + len(model.names)].amax(0)

    least = max(scores(1).topk(CANDIDATES).values[-2:].mean(), scores(FAINT).max() * 1.01)
    rules = {"conf": least.item(), "iou": 0.45, "max_det": 300}
    options = {"dynamic": "dynamic" in flags, "batch": 1, "format": "onnx", "opset": 18}
    wrapped = NMSModel(model, SimpleNamespace(agnostic_nms=False, **rules, **options))
    return wrapped, lambda results: np.count_nonzero(results[0][..., 4])


def from_torchvision(name, flags):
    sides = {} if name.startswith("ssd") else {"min_size": SIZE[0], "max_size": SIZE[1]}
    model = torchvision.models.get_model(name, weights_backbone=None, **sides)
    calibrated(model, lambda x: model.backbone(model.transform.normalize(x)))
    owner = getattr(model, "roi_heads", model)
    owner.score_thresh = 0
    scores = model(picture(SIZE))[0]["scores"]
    owner.score_thresh = scores[:DETECTIONS][-2:].mean().item()
    return zoo.Calling(model, lambda m, x: tuple(m([x[0]])[0].values())), lambda r: len(r[0])


def rtdetr(name, flags):
    from transformers import RTDetrConfig, RTDetrForObjectDetection, RTDetrResNetConfig

    widths = [64, 128, 256, 512]  # those of its smallest published form
    layers = {"depths": [2] * 4, "hidden_sizes": widths, "layer_type": "basic"}
    backbone = RTDetrResNetConfig(out_indices=[2, 3, 4], **layers)
    config = RTDetrConfig(
        backbone_config=backbone,
        freeze_backbone_batch_norms=False,
        encoder_in_channels=widths[1:],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=80,
    )
    model = RTDetrForObjectDetection(config)
    return calibrated(zoo.Calling(model, lambda m, x: m(x, return_dict=False)[:2])), None


MAKERS = {"yolo": ultralytics, "rtdetr": rtdetr, "detr": lambda name, _: (zoo.detr(name, 0), None)}


def quantise(path):
    from onnxruntime import quantization

    batches = ({"x": picture(SIZE, seed).numpy()} for seed in range(4))
    reader = SimpleNamespace(get_next=partial(next, batches, None))
    quantization.quantize_static(path, path, reader, op_types_to_quantize=["Conv"])


def faded(count):
    """Frames with one detection and with none, where a bisection of the contrast finds them."""
    low, high, found = 2 * FAINT - 1, 1, {}  # whose middle is tried first
    for _ in range(12):
        contrast = (low + high) / 2
        candidate = picture(SIZE, contrast=contrast).numpy()
        found.setdefault(number := count(candidate), candidate)
        low, high = (low, contrast) if number else (contrast, high)
        if {0, 1} <= found.keys():
            break
    return [found[number] for number in (1, 0) if number in found]


@torch.no_grad()
def export(case, folder):
    torch.manual_seed(0)
    name, *flags = case.split("+")
    make = next((make for key, make in MAKERS.items() if name.startswith(key)), from_torchvision)
    (model, count), path = make(name, flags), folder / "model.onnx"
    folder.mkdir(parents=True, exist_ok=True)
    axes = {"x": {0: "batch", 2: "height", 3: "width"}} if "dynamic" in flags else None
    options = {"dynamo": "dynamo" in flags, "dynamic_axes": axes, "external_data": False}
    x = picture(SIZE)
    torch.onnx.export(model.eval(), (x,), path, input_names=["x"], opset_version=18, **options)
    if "qdq" in flags:
        quantise(path)
    session = onnxruntime.InferenceSession(path)
    frames = [x.numpy()]
    if count:
        frames += faded(lambda frame: count(session.run(None, {"x": frame})))
    if axes:
        frames.append(torch.cat([picture(OTHER_SIZE, n) for n in range(1 if count else 2)]).numpy())
    for number, frame in enumerate(frames):
        answers = session.run(None, {"x": frame})
        np.savez(folder / f"{number}.npz", frame, *answers)
        print(case, frame.shape, count(answers) if count else "raw")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    export(sys.argv[1], Path(sys.argv[2]))
