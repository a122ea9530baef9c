"""One contender's process: python -m benchmarks.worker CLASS SUITE ANSWERS [FILTER].

Prints a line of JSON for each case: its median time, or that its answer was wrong. The first
contender to run a case stores its answer in the folder ANSWERS.
"""

import json
import pkgutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from .irregular import TOLERANCES
from .peers import OnnxRuntime
from .suites import SUITES

SECONDS_PER_CASE = 0.3


def median_seconds(run):
    times, deadline = [], time.perf_counter() + SECONDS_PER_CASE
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def exact_resize(x, size, layout):
    """In float64, as differences of the running integral along each axis."""
    first = 0 if x.ndim == 2 else x.ndim - (2 if layout.endswith("HW") else 3)
    for axis, count in enumerate(size, first):
        x = np.moveaxis(x, axis, -1)
        edges = np.linspace(0, x.shape[-1], count + 1)
        whole = np.minimum(edges.astype(int), x.shape[-1] - 1)
        integral = x.cumsum(-1, dtype="float64")[..., whole] - x[..., whole] * (whole + 1 - edges)
        x = np.moveaxis(np.diff(integral) / edges[1], -1, axis)
    return x


def exact_roi_align(x, rois, *options):
    """In float64, since a float32 peer rounds the positions as much as we do, and otherwise."""
    run, read = OnnxRuntime().roi_align(x.astype(float), rois.astype(float), *options)
    return read(run())


def is_greedy(boxes, scores, threshold, kept, disputed):
    """Whether float64 clipping agrees on the disputed boxes. OpenVINO misses a few overlaps."""
    from tests.reference import rotated_iou

    def is_suppressed(box):
        better = boxes[kept[scores[kept] > scores[box]]].astype(float)
        return any(rotated_iou(boxes[box].astype(float), other) > threshold for other in better)

    return all(is_suppressed(box) != (box in kept) for box in disputed)


def is_right(case, arguments, answer, path, *, is_ours):
    """Peers get loose bounds, so that they stay in the race."""
    arrays = list(answer) if isinstance(answer, (tuple, list)) else [answer]
    if case.operator == "cumsum" and arrays[0].dtype.kind == "f":
        exact = arguments[0].cumsum(arguments[1], dtype="float64")
        # NumPy's own sum of 16M float32 is off by a percent.
        return np.allclose(
            arrays[0], exact, rtol=2 * np.finfo(arrays[0].dtype).eps if is_ours else 0.05
        )
    if not path.exists():
        np.savez(path, *arrays)
    with np.load(path) as expected:
        if case.operator == "sparse_dot" or "hessian" in case.operator:
            return np.abs(arrays[0] - expected["arr_0"]).max() < 1e-4 * np.abs(arrays[0]).max()
        if case.operator == "nms_rotated":
            disputed = np.setxor1d(arrays[0], expected["arr_0"])
            is_close = len(disputed) <= len(arrays[0]) / 100
            return is_close and (not is_ours or is_greedy(*arguments, arrays[0], disputed))
        if case.operator == "roi_align" and is_ours:
            return (
                np.abs(arrays[0] - exact_roi_align(*arguments)).max() <= TOLERANCES["roi_align"][0]
            )
        if bounds := TOLERANCES.get(case.operator):
            return np.abs(arrays[0] - expected["arr_0"]).max() <= bounds[not is_ours]
        if case.operator == "resize_area":
            dtype = arguments[0].dtype
            if is_ours:  # the first answer, a peer's, is itself off by a level or by its drift
                error = arrays[0] - exact_resize(*arguments)
                return np.abs(error).max() <= (
                    10 * np.finfo(dtype).eps if dtype.kind == "f" else 0.5 + 1e-6
                )
            error = arrays[0].astype("float64") - expected["arr_0"]
            return np.abs(error).max() <= (5e-4 if dtype.kind == "f" else np.iinfo(dtype).max / 255)
        return all(np.array_equal(*pair) for pair in zip(arrays, expected.values(), strict=True))


def main(contender_class, suite, answers, only=""):
    contender = pkgutil.resolve_name(contender_class)()
    is_ours = "peers" not in contender_class and "Stock" not in contender_class
    for number, case in enumerate(SUITES[suite].cases):
        if only not in case.name:
            continue
        if case.traffic and hasattr(contender, "move"):
            print(json.dumps([case.name, median_seconds(contender.move(case.traffic))]))
        if not (prepare := getattr(contender, case.operator, None)):
            continue
        arguments = case.arguments()
        if not (prepared := prepare(*arguments)):
            continue
        run, read = prepared
        answer, path = read(run()), Path(answers, f"{suite}-{number}.npz")
        right = getattr(contender, "is_approximate", False) or is_right(
            case, arguments, answer, path, is_ours=is_ours
        )
        print(json.dumps([case.name, median_seconds(run) if right else None]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
