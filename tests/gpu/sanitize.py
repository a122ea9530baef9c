"""python -m tests.gpu.sanitize: runs each operator under each of compute-sanitizer's tools."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

TOOLS = "memcheck", "racecheck", "synccheck", "initcheck"


def exercise():
    """With TVM's tensors, of which each is an allocation of its own."""
    sys.modules["torch"] = None  # TVM would import it, which is slow under a sanitizer
    import tvm

    import tvm_vision_ops as tvo
    from tests import inputs

    def call(function, *args, **keywords):
        on_gpu = (
            tvm.runtime.tensor(a, tvm.cuda(0)) if isinstance(a, np.ndarray) else a for a in args
        )
        function(*on_gpu, **keywords)

    rng = np.random.default_rng(0)
    for n in (1, 33, 5000):
        data, counts, indices = inputs.rows(rng, 2, n)
        boxes, scores = data[..., 2:].copy(), rng.random((2, 3, n), dtype="float32")
        call(tvo.nms, boxes[0], scores[0, 0], 0.5)
        call(tvo.all_class_nms, boxes, scores, 20, 0.5, 0.1)
        call(tvo.combined_nms, boxes, scores.reshape(2, n, 3), 20, 50, 0.5, 0.1)
        call(tvo.get_valid_counts, data, 0.5)
        call(tvo.non_max_suppression, data, counts, indices, 30, soft_nms_sigma=0.5)
        call(tvo.conv2d_hessian, np.ones((1, 2, n, 9), "float32"), 3, padding=1)
        rows = rng.integers(n, size=3 * n)
        triple = np.ones(3 * n, "float32"), rows, np.minimum(np.arange(n + 1) ** 2, 3 * n)
        triple = tuple(tvm.runtime.tensor(array, tvm.cuda(0)) for array in triple)
        for flag in (False, True):
            call(tvo.gather, data[0], rows, sort=flag)
            call(tvo.sparse_dot, triple, data[0], transpose_a=flag, shape=(n, n))
        for dtype in ("uint8", "float32"):
            for size in ((2, 1), (3, n // 3 + 1)):
                call(tvo.resize_area, np.ones((2, 9, n, 3), dtype), size)
        for shape in ((3, n, 1), (1, n, 40)):
            call(tvo.cumsum, np.ones(shape, "float32"), 1)
    tvm.cuda(0).sync()


def sanitize(tool):
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "5"]
    command += [sys.executable, "-c", "from tests.gpu.sanitize import exercise; exercise()"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(tool, done.stdout, flush=True)
    return done.returncode


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        sys.exit(any(list(pool.map(sanitize, TOOLS))))
