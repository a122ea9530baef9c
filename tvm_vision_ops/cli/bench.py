"""Compiles a model, and times it on this machine: whole, by step, and beside onnxruntime."""

from __future__ import annotations

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..core import cpus
from ..core.inputs import Inputs
from ..core.interop import Array
from ..core.operands import Spec, describe
from ..heads import FRAME
from ..hosts.layers.report import table
from . import models

SECONDS, MIN_RUNS = 1.0, 5
FULL_HD = Spec((1080, 1920, 3), "uint8")
IDLE_SECONDS = 0.3  # after which a runtime's threads have stopped spinning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models.add_compile_arguments(parser)


def run(options: argparse.Namespace) -> None:
    compiled = models.compiled(options)
    inputs = _generated(Inputs(compiled.inputs | ({FRAME: FULL_HD} if options.letterbox else {})))
    seconds, profile = median_seconds(lambda: compiled(**inputs)), compiled.profile(**inputs)
    rows = [
        (
            f"{own * 1e3:7.3f}",
            f"{own / sum(profile):5.1%}".rjust(6),
            " ".join(step.covers),
            step.result,
            step.owner,
        )
        for own, step in zip(profile, compiled.report(), strict=True)
    ]
    print(table([("     ms", " share", "covers", "result", "kernel"), *rows]))
    print(f"\ntvm_vision_ops: {seconds * 1e3:.3f} ms on {cpus.cores()} threads")
    is_comparable = not (options.letterbox or options.model.endswith(".json"))
    if importlib.util.find_spec("onnxruntime") and is_comparable:
        print(f"onnxruntime: {_beside_onnxruntime(options, inputs, compiled(**inputs), seconds)}")


def median_seconds(function: Callable[[], object]) -> float:
    time.sleep(IDLE_SECONDS)
    function()
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < MIN_RUNS:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _generated(inputs: Inputs) -> dict[str, Array]:
    """Floats are from 0 to 1. Integers are 0, which is a valid index."""
    rng = np.random.default_rng(0)
    for name, (shape, _) in inputs.items():
        if not all(isinstance(extent, int) for extent in shape):
            raise ValueError(f"{name} is {describe(shape)}: choose its size with --shape")
    shapes: Mapping[str, Any] = inputs
    return {
        name: np.asarray(rng.random(shape) * ("float" in dtype), dtype)
        for name, (shape, dtype) in shapes.items()
    }


def _beside_onnxruntime(
    options: argparse.Namespace, inputs: Mapping[str, Array], ours: Any, seconds: float
) -> str:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = cpus.cores(), 4
    try:
        session = onnxruntime.InferenceSession(options.model, settings)
        theirs = session.run(None, inputs)
    except Exception as error:  # its errors share no other base
        return f"it cannot run this model: {str(error).splitlines()[0]}"
    own = median_seconds(lambda: session.run(None, inputs))
    summary = f"{own * 1e3:.3f} ms, which is {own / seconds:.2f} times as long"
    if options.nms:
        return f"{summary}, without the NMS"
    pairs = zip(ours if isinstance(ours, tuple) else [ours], theirs, strict=True)
    difference = max(_difference(*pair) for pair in pairs)
    return f"{summary}. The outputs differ by {difference:.1e} of the largest"


def _difference(ours: Array, theirs: Array) -> float:
    if ours.shape != theirs.shape:
        return float("inf")
    a, b = ours.astype("float64"), theirs.astype("float64")
    return float(abs(a - b).max(initial=0) / (abs(b).max(initial=0) or 1))
