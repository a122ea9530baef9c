"""What the kernel cache saves a second process: python -m benchmarks.caching [MODEL.onnx ...]."""

import os
import subprocess
import sys
import tempfile

from .report import table

TIMED = """
import sys, time
import numpy as np
import tvm_vision_ops as tvo

start = time.perf_counter()
if sys.argv[1] == "batched_nms":
    tvo.batched_nms(np.float32([[0, 0, 1, 1]]), np.float32([1]), np.int64([0]), 0.5)
else:
    model = tvo.compile(sys.argv[1])
    model(*(np.zeros(*spec) for spec in model.inputs.values()))
print(time.perf_counter() - start)
"""


def seconds(subject, folder):
    """Until the first result, in a new process."""
    environment = os.environ | {"TVO_CACHE_DIR": folder, "TOPHUB_LOCATION": "NONE"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles a package's source
    return float(subprocess.check_output([sys.executable, "-c", TIMED, subject], env=environment))


def main(*models):
    rows = []
    for subject in ("batched_nms", *models):
        with tempfile.TemporaryDirectory() as folder:
            off, first, second = (seconds(subject, place) for place in ("", folder, folder))
        times = [f"{each:.3f}" for each in (off, first, second)]
        rows.append([os.path.basename(subject), *times, f"{first / second:.0f}x"])
    print(table(["first result", "no cache, s", "first process, s", "second, s", "speed-up"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
