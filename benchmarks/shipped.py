"""Writes schedules/tuned/CPU.log for this machine: records for all sizes, tuned on several.

A record is kept only if it slows none of its sizes down. Name operators to tune only those again.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import tvm_vision_ops as tvo
from tvm_vision_ops import arrays, ops
from tvm_vision_ops.core import records, strategy
from tvm_vision_ops.core.machine import host_target
from tvm_vision_ops.tuning.examples import example

from . import scenes

FOLDER = Path(__file__).parent.parent / "schedules" / "tuned"
FRAMES = [(1, 96, 130, 3), (1, 480, 640, 3), (1, 1080, 1920, 3), (2, 1500, 2000, 1)]
SIZES = [(32, 40), (240, 320), (416, 416), (200, 301)]
# Rows whose length is a power of two compete for the same sets of the cache.
PLANES = [(90, 200), (700, 900), (2000, 3000), (256, 256), (2048, 1024)]
MATRICES = [(3000, 800, 200_000), (50_000, 50_000, 600_000), (300, 300, 3000)]


def resizes(dtype):
    return [example("resize_area", x, dtype, size=s) for x, s in zip(FRAMES, SIZES, strict=True)]


def products(widths):
    pairs = zip(MATRICES * len(widths), [w for w in widths for _ in MATRICES], strict=True)
    return [example("sparse_dot", (*shape, width), nonzeros=n) for (*shape, n), width in pairs]


def heads(name, shapes):
    return [example(name, shape, score_threshold=t) for shape in shapes for t in (0.2, 0.005)]


def suites():
    rng = np.random.default_rng(1)
    crowds = [scenes.clustered_boxes(rng, n, n // 60, 800, (20, 250)) for n in (700, 1400)]
    for name, crowded in (
        ("nms", [ops.nms(boxes, scores, 0.5) for boxes, scores, _ in crowds]),
        ("batched_nms", [ops.batched_nms(*crowd, 0.5) for crowd in crowds]),
    ):
        yield [example(name, (n,)) for n in (300, 1200, 5000, 50_000)] + crowded
    yield heads("all_class_nms", [(1, 80, 8400), (1, 20, 2000)])
    yield heads("combined_nms", [(1, 8400, 80), (4, 2000, 20)])
    yield [example("get_valid_counts", (*s, 6)) for s in ((1, 2000), (1, 9000), (8, 60_000))]
    yield [example("cumsum", (n,), axis=0) for n in (5000, 40_000, 300_000, 1 << 23)]
    for axis in (0, 1):
        yield [example("cumsum", shape, axis=axis) for shape in PLANES]
    yield from map(resizes, ("uint8", "float32"))
    yield from map(products, ([1], [8, 96]))
    tables = (2000, 16, 5000), (100_000, 64, 20_000), (4_000_000, 8, 300_000), (50_000, 768, 2000)
    yield [example("gather", tuple(shape), lookups=n) for *shape, n in tables]
    yield [example("hessian", shape) for shape in ((20_000, 48), (3000, 400), (1000, 1500))]
    yield [example("conv2d_hessian", shape) for shape in ((2, 40, 40, 48), (8, 12, 12, 200))]


def main(names):
    path = FOLDER / f"{host_target().attrs['mcpu']}.log"
    others = records.read(path) if names and path.exists() else []
    kept = [entry for entry in others if entry.workload.operator.name not in names]
    strategy.load_packs()
    records.shipped.clear()  # so that the schedules' own values are the default
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "all.log")
        for calls in suites():
            if not names or calls[0][0].name in names:
                tvo.tune(partial(run_all, calls), records=log, any_size=True, trials=24)
        kept += [entry for entry in records.read(log) if entry.config and not entry.is_trial]
    path.write_bytes(b"".join(entry.encode() for entry in kept))


def run_all(calls):
    return [arrays.run(*call, None) for call in calls]


main(sys.argv[1:])
