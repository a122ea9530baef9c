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
    rank = 2 if answers[0].ndim == 3 else 1  # of the axes that number the rows
    listed = [x.shape[:rank] == answers[0].shape[:rank] for x in answers]
    scales = [np.abs(x).max(initial=0) or 1 for x in answers]
    for result, answer, scale, is_listed in zip(results, answers, scales, listed, strict=True):
        if not is_listed and np.abs(result - answer).max() > TOLERANCE * scale:
            return 1.0
    counts = [np.prod(outputs[0].shape[:rank]) for outputs in (results, answers)]
    if not min(counts):
        return float(max(counts) > 0)

    def rows(outputs, count):
        parts = zip(outputs, scales, listed, strict=True)
        return np.hstack([x.reshape(count, -1) / n for x, n, is_listed in parts if is_listed])

    are_near = cdist(*map(rows, (results, answers), counts), "chebyshev") <= TOLERANCE
    return float(1 - are_near[linear_sum_assignment(are_near, maximize=True)].sum() / max(counts))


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
