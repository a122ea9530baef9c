"""What tuning costs and gains on single shapes, and how it compares with an exhaustive search."""

import math
import tempfile
import time
from functools import partial
from pathlib import Path

import tvm_vision_ops as tvo
from tvm_vision_ops import arrays
from tvm_vision_ops.core import records
from tvm_vision_ops.core.machine import host_target
from tvm_vision_ops.hosts.measuring import candidates
from tvm_vision_ops.tuning.examples import example

from .report import table

CASES = [
    ("nms", (12_000,), {}),
    ("batched_nms", (2500,), {}),
    ("combined_nms", (1, 8400, 80), {"score_threshold": 0.01}),
    ("get_valid_counts", (1, 5000, 6), {}),
    ("cumsum", (600, 1500), {"axis": 0}),
    ("resize_area", (1, 600, 800, 3), {"dtype": "uint8", "size": (150, 333)}),
    ("sparse_dot", (4096, 1024, 1), {"nonzeros": 400_000}),
    ("gather", (200_000, 32), {}),
    ("conv2d_hessian", (4, 20, 20, 96), {}),
]
SEARCHED = CASES[5]  # its space is small enough to try whole


def tune(case, path, **options):
    name, shape, settings = case
    call, start = partial(arrays.run, *example(name, shape, **settings), None), time.perf_counter()
    (result,) = tvo.tune(call, records=path, progress=False, **options)
    return result, time.perf_counter() - start


def main(folder):
    rows = []
    for case in CASES:
        result, seconds = tune(case, folder / "gains.log")
        times = (f"{t * 1e6:,.1f}" for t in (result.default_seconds, result.seconds))
        gain = f"{result.default_seconds / result.seconds:.2f}x"
        rows.append([str(result.workload), *times, gain, f"{seconds:.0f}"])
    print(table(["kernel", "default, µs", "tuned, µs", "speed-up", "tuning, s"], rows), flush=True)

    best, _ = tune(SEARCHED, folder / "all.log", trials=10**6)
    trials = [entry for entry in records.read(folder / "all.log") if entry.is_trial]
    worst = max(trials, key=lambda entry: entry.notes["ratio"])
    space = candidates.space(best.workload, host_target())
    start = {name: worst.config.get(name, values[0]) for name, values in space.items()}
    found, _ = tune(SEARCHED, folder / "poor.log", start=start)
    own = [entry.notes["ratio"] for entry in records.read(folder / "poor.log") if entry.is_trial]
    configs = math.prod(map(len, space.values()))
    ratios = [result.seconds / result.default_seconds for result in (best, found)]
    print(f"\n{best.workload} has {configs} configs. Their times, over the default's:")
    print(f"the worst {worst.notes['ratio']:.2f}, and the best {ratios[0]:.2f}.")
    print(f"From the worst, {found.trials} trials reach {min(own):.2f}, and keep {ratios[1]:.2f}.")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
