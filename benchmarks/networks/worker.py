"""One contender's process: python -m benchmarks.networks.worker NAME FOLDER LIBRARY THREADS [avx2].

It prints its error and its memory, and then a time for each line that it reads. With the name
`compile`, it writes the library and prints the seconds to the first result.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np

TURN_SECONDS = 0.25


def onnxruntime(model, library, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    yield
    session = onnxruntime.InferenceSession(model, options)
    yield lambda x: session.run(None, {"x": x})


def openvino(model, library, threads):
    import openvino

    yield
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
    yield lambda x: request.infer([x], share_inputs=True, share_outputs=True).to_tuple()


def ours(model, library, threads):
    from tvm_vision_ops import load

    yield
    yield load(library)


def kilobytes(field):
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def compile_library(model, x, library, is_avx2):
    import tvm_vision_ops as tvo

    os.environ["TVO_CACHE_DIR"] = ""
    start = time.perf_counter()
    compiled = tvo.compile(model, target="llvm -mcpu=haswell" if is_avx2 else None)
    compiled(x)
    print(time.perf_counter() - start)
    compiled.save(library)


def main(name, folder, library, threads, *flags):
    os.environ["TVM_NUM_THREADS"] = threads
    model, x = f"{folder}/model.onnx", np.load(f"{folder}/x.npy")
    if name == "compile":
        return compile_library(model, x, library, "avx2" in flags)
    stages = {"onnxruntime": onnxruntime, "OpenVINO": openvino}.get(name, ours)(
        model, library, int(threads)
    )
    next(stages)  # the imports do not count towards the memory
    before, run = kilobytes("VmRSS"), next(stages)
    Path("/proc/self/clear_refs").write_text("5")  # nor does the peak while it loads
    for _ in range(3):
        results = run(x)
    megabytes = (kilobytes("VmHWM") - before) / 1024
    with np.load(f"{folder}/answers.npz") as answers:
        pairs = zip(
            [results] if isinstance(results, np.ndarray) else results, answers.values(), strict=True
        )
        error = max(float(abs(a - b).max() / abs(b).max()) for a, b in pairs)
    print(json.dumps([error, megabytes]), flush=True)
    for _ in sys.stdin:
        times = []
        while sum(times) < TURN_SECONDS or len(times) < 2:
            start = time.perf_counter()
            run(x)
            times.append(time.perf_counter() - start)
        print(statistics.median(times[1:]), flush=True)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
