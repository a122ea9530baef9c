"""YOLOv8n from a 1080p BGR frame to boxes, for one contender: NAME FOLDER.

The first peer leaves its boxes in the folder, and each contender prints how many of its own match.
"""

import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

from ..networks import worker

HEIGHT, WIDTH = 480, 640
CANDIDATES, IOU, MOST = 300, 0.45, 100
THREADS = 2


def with_opencv(name, model, threshold):
    import cv2

    cv2.setNumThreads(THREADS)
    *_, network = getattr(worker, name)(model, None, THREADS)

    def detect(frame):
        scale = max(frame.shape[0] / HEIGHT, frame.shape[1] / WIDTH)
        inner = cv2.resize(frame, None, fx=1 / scale, fy=1 / scale)
        top = (HEIGHT - len(inner)) // 2
        padded = cv2.copyMakeBorder(inner, top, top, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
        head = network(cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True))[0][0]
        scores = head[4:].max(0)
        rows = head[:, passes := scores > threshold].T
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2 - (0, top), rows[:, 2:4]])
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores[passes], rows[:, 4:].argmax(1), 0, IOU)
        boxes[:, 2:] += boxes[:, :2]
        return np.clip(boxes[kept[:MOST]] * scale, 0, frame.shape[1::-1] * 2)

    return detect


def ours(model, threshold):
    import tvm_vision_ops as tvo

    module = tvo.prepend_letterbox(tvo.from_onnx(model), bgr=True)
    rules = {"score_threshold": threshold, "iou_threshold": IOU, "max_total": MOST}
    compiled = tvo.compile(tvo.append_nms(module, "yolov8", multi_label=False, **rules))

    def detect(frame):
        boxes, _, _, (count,) = compiled(frame)
        return boxes[0, :count]

    return detect


def main(name, folder):
    os.environ["TVM_NUM_THREADS"] = str(THREADS)
    model, picture = str(folder / "model.onnx"), np.load(folder / "0.npz")["arr_0"].copy()
    inner = np.uint8(picture[0, ::-1, 60:420] * 255).transpose(1, 2, 0)
    frame = inner.repeat(3, 0).repeat(3, 1)  # which any resize undoes exactly
    picture[:] = 114 / 255
    picture[0, ::-1, 60:420] = inner.transpose(2, 0, 1) / 255
    scores = onnxruntime.InferenceSession(model).run(None, {"x": picture})[0][0, 4:].max(0)
    threshold = float(np.sort(scores)[-CANDIDATES - 1 :][:2].mean())
    is_peer = hasattr(worker, name)
    detect = with_opencv(name, model, threshold) if is_peer else ours(model, threshold)
    boxes, times = detect(frame), []
    if name == "onnxruntime":
        np.save(folder / "boxes.npy", boxes)
    distances = np.abs(boxes[:, None] - np.load(folder / "boxes.npy")).max(2).min(1)
    while sum(times) < 3:
        start = time.perf_counter()
        detect(frame)
        times.append(time.perf_counter() - start)
    matches = f"{(distances < 0.1).sum()} of {len(boxes)} boxes match"
    print(f"{statistics.median(times) * 1e3:.1f} ms; {matches}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
