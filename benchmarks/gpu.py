"""Times the operators on a GPU beside torch, torchvision and CuPy, and prints Markdown tables."""

import argparse
import functools
import statistics
import time

import cupy
import cupyx.scipy.sparse
import numpy as np
import torch

from tvm_vision_ops.arrays.cuda.kernels import device_target

from . import gpu_peers, in_tvm
from .irregular import TOLERANCES
from .report import report
from .suites import GPU_SUITES

ROUNDS, SECONDS_PER_ROUND = 5, 0.02
MAX_ONE_BATCH_CANDIDATES = 150_000  # torchvision's memory grows with their square

PEERS = {
    "torch": (torch, gpu_peers.Torch()),
    "torch, one batch": (torch, gpu_peers.TorchInOneBatch()),
    "cupy": (cupy, gpu_peers.CuPy()),
}
OURS = "arrays", "arrays of cupy", "te", "relax"


def upload(library, args):
    def on_gpu(arg):
        if isinstance(arg, np.ndarray):
            return library.from_dlpack(cupy.asarray(arg))
        if not hasattr(arg, "indptr"):
            return arg
        if library is cupy:
            return cupyx.scipy.sparse.csr_matrix(arg)
        return torch.sparse_csr_tensor(*map(on_gpu, (arg.indptr, arg.indices, arg.data)), arg.shape)

    return [on_gpu(arg) for arg in args]


def download(result):
    arrays = result if isinstance(result, tuple) else [result]
    return [cupy.from_dlpack(array).get() for array in arrays]


def prepare(contender, operator, args):
    """The call to time and the reader of its result, or None if the contender has none."""
    if contender in ("te", "relax"):
        with device_target(0) as target:
            compiled = (in_tvm.Te if contender == "te" else in_tvm.Graph)(target)
            return getattr(compiled, operator)(*args)
    if contender in OURS:
        library = torch if contender == "arrays" else cupy
        return getattr(in_tvm.Arrays(), operator)(*upload(library, args))[0], download
    library, peer = PEERS[contender]
    if not hasattr(peer, operator):
        return None
    if contender == "torch, one batch" and (args[1] > args[-1]).sum() > MAX_ONE_BATCH_CANDIDATES:
        return None
    return functools.partial(getattr(peer, operator), *upload(library, args)), download


def seconds_per_call(run):
    """Of calls back to back: the longer of the host's time and the GPU's, unless a call waits."""

    def measure(calls):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            run()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    calls = int(SECONDS_PER_ROUND / measure(2)) + 1
    return statistics.median(measure(calls) for _ in range(ROUNDS))


def as_list(answer):
    return answer if isinstance(answer, (tuple, list)) else [answer]


def is_right(operator, answer, expected, *, strict):
    """A peer may differ a little: torchvision shifts coordinates, and fuses its arithmetic."""
    pairs = list(zip(as_list(answer), as_list(expected), strict=True))
    if operator == "cumsum" and pairs[0][1].dtype.kind == "f":
        return np.allclose(*pairs[0], rtol=2e-7 if strict else 1e-3, atol=0)
    if operator == "sparse_dot" or "hessian" in operator:
        return np.abs(np.subtract(*pairs[0])).max() < 1e-4 * np.abs(pairs[0][1]).max()
    if operator in TOLERANCES:
        return np.abs(np.subtract(*pairs[0])).max() <= TOLERANCES[operator][not strict]
    if operator == "resize_area" and (pairs[0][1].dtype.kind == "f" or not strict):
        given, wanted = (array.astype("float32") for array in pairs[0])
        if strict:
            return np.abs(given - wanted).max() < 10 * np.finfo(pairs[0][1].dtype).eps
        return np.isclose(given.mean(), wanted.mean(), rtol=1e-3)  # torch's windows are others
    if strict or "nms" not in operator:
        return all(np.array_equal(*pair) for pair in pairs)
    given, wanted = pairs[1 if operator == "combined_nms" else 0]
    return len(np.setxor1d(given, wanted)) <= wanted.size / 100


def race(suite, options):
    times, copies = {contender: {} for contender in options.contenders}, {}
    for case in suite.cases:
        if options.only not in case.name:
            continue
        args = case.arguments()
        expected = getattr(in_tvm.Arrays(), case.operator)(*args)[0]()
        if case.traffic:
            source, target = torch.ones(2, case.traffic // 256 * 32, device="cuda")
            copies[case.name] = seconds_per_call(functools.partial(target.copy_, source))
        for contender, results in times.items():
            if prepared := prepare(contender, case.operator, args):
                run, read = prepared
                right = is_right(case.operator, read(run()), expected, strict=contender in OURS)
                if contender in OURS and not right:
                    raise SystemExit(f"{contender} gives a wrong answer for {case.name}")
                results[case.name] = seconds_per_call(run) if right else None
    return times | {"copy": copies}


def main():
    everyone = [*OURS, *PEERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=GPU_SUITES, default=GPU_SUITES)
    parser.add_argument("--contenders", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--only", default="", help="only the cases whose names contain this")
    options = parser.parse_args()
    options.contenders = ["arrays", *options.contenders]
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}", f"CuPy {cupy.__version__}")
    for name in options.suites:
        times = race(GPU_SUITES[name], options)
        if times["arrays"]:
            report(name, GPU_SUITES[name], times, PEERS, OURS)


if __name__ == "__main__":
    main()
