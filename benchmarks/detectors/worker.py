"""Compiles one export, checks it on each frame, and times it beside onnxruntime: FOLDER."""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import tvm_vision_ops as tvo
from tvm_vision_ops.cli.bench import median_seconds
from tvm_vision_ops.core import cpus

ROUNDS, TOLERANCE = 3, 1e-3


def share_wrong(results, answers):
    """Of the rows of the first output, each with its rows of the other outputs of that length.

    Detections of nearly equal scores may change places, so rows are paired by distance.
    """
    if [x.shape for x in results] != [x.shape for x in answers]:
        return 1.0
    if not answers[0].size:
        return 0.0
    scales = [np.abs(x).max(initial=0) or 1 for x in answers]
    leading = min(answers[0].shape[:-1], answers[0].shape[:2], key=len)
    listed = [x.shape[: len(leading)] == leading for x in answers]
    for result, answer, scale, is_listed in zip(results, answers, scales, listed, strict=True):
        if not is_listed and np.abs(result - answer).max() > TOLERANCE * scale:
            return 1.0

    def rows(outputs):
        parts = zip(outputs, scales, listed, strict=True)
        return np.hstack([x.reshape(np.prod(leading), -1) / n for x, n, kept in parts if kept])

    are_far = cdist(rows(results), rows(answers), "chebyshev") > TOLERANCE
    return float(are_far[linear_sum_assignment(are_far)].mean())


def main(folder):
    os.environ["TVO_CACHE_DIR"] = ""
    frames = [list(np.load(path).values()) for path in sorted(folder.glob("?.npz"))]
    start, x = time.perf_counter(), frames[0][0]
    model = tvo.compile(folder / "model.onnx")
    model(x)
    seconds, wrong = time.perf_counter() - start, []
    for frame, *answers in frames:
        results = model(frame)
        wrong.append(share_wrong(results if isinstance(results, tuple) else [results], answers))
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = cpus.cores()
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    runs = lambda: model(x), lambda: session.run(None, {"x": x})
    rounds = [list(map(median_seconds, runs)) for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(json.dumps({"compile": seconds, "wrong": wrong, "ours": ours, "onnxruntime": theirs}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
