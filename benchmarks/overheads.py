"""What an array call costs apart from its work: python -m benchmarks.overheads."""

import os
import time
from functools import partial

import numpy as np

import tvm_vision_ops as tvo

from . import scenes
from .worker import median_seconds


def calls(n):
    """A call of each operator on `n` boxes."""
    boxes, scores, owner = scenes.clustered_boxes(np.random.default_rng(0), n, n, 100, (5, 9))
    rows = np.column_stack([owner, scores, boxes]).astype("float32")[None]
    order = np.arange(n, dtype="int32")[None]
    return {
        "cumsum": (scores,),
        "get_valid_counts": (rows, 0.5),
        "nms": (boxes, scores, 0.5),
        "batched_nms": (boxes, scores, owner, 0.5),
        "all_class_nms": (boxes[None], scores[None, None], 100, 0.5, 0.1),
        "combined_nms": (boxes[None], scores.reshape(1, n, 1), 100, 100, 0.5, 0.1),
        "non_max_suppression": (rows, np.int32([n]), order),
    }


def main():
    os.environ["TVO_CACHE_DIR"] = ""
    print("| operator | first call, s | later calls on 4 boxes, µs |\n| --- | --- | --- |")
    for name, arguments in calls(4).items():
        call, start = partial(getattr(tvo, name), *arguments), time.perf_counter()
        call()
        print(f"| {name} | {time.perf_counter() - start:.1f} | {median_seconds(call) * 1e6:.1f} |")
    rng = np.random.default_rng(0)
    boxes, scores, _ = scenes.clustered_boxes(rng, 10**6, 10**7, 100_000, (5, 30))
    seconds = median_seconds(partial(tvo.nms, boxes, scores, 0.5))
    print(f"\nnms of a million sparse boxes: {seconds * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
