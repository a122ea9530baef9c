"""Runs each contender in a process of its own, with equal threads, and prints Markdown tables."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import psutil

from .report import fastest_peer, report
from .suites import SUITES

ROOT = Path(__file__).parent.parent

# name: (environment, class)
PEERS = {
    "onnxruntime": ("peers", "peers:OnnxRuntime"),
    "numpy": ("peers", "peers:NumPy"),
    "openvino": ("peers", "peers:OpenVino"),
    "torch": ("peers", "peers:Torch"),
    "powerboxes": ("powerboxes", "peers:PowerBoxes"),
    "powerboxes-rtree": ("powerboxes", "peers:PowerBoxesRTree"),
    "scipy": ("peers", "peers:SciPy"),
    "opencv": ("peers", "peers:OpenCv"),
    "tensorflow": ("peers", "peers:TensorFlow"),
    "stock-relax": ("relax", "in_tvm:Stock"),
    "stock-relay": ("relay", "in_tvm:Stock"),
}
OURS = {
    "arrays": ("relax", "in_tvm:Arrays"),
    "static, by rows": ("relax", "variants:StaticByRows"),
    "static, by non-zeros": ("relax", "variants:StaticByNonZeros"),
    "sorted": ("relax", "variants:Sorted"),
    "unsorted": ("relax", "variants:Unsorted"),
    "te": ("relax", "in_tvm:Te"),
    "relax": ("relax", "in_tvm:Graph"),
    "relay": ("relay", "in_tvm:Graph"),
    "symbolic-relax": ("relax", "in_tvm:Symbolic"),
    "symbolic-relay": ("relay", "in_tvm:Symbolic"),
    "enabled-relax": ("relax", "in_tvm:Enabled"),
    "enabled-relay": ("relay", "in_tvm:Enabled"),
}
# Shown beside the peers, but not ranked with them: they compute something else.
REFERENCES = {"pillow": ("peers", "peers:Pillow"), "pic-scale": ("peers", "peers:PicScale")}
CONTENDERS = PEERS | REFERENCES | OURS | {"copy": ("peers", "peers:Copy")}
# Later rounds time only the array functions, and peers within this factor of the best on some case.
CLOSE = 1.5


def measure(contender, suite, answers, options):
    environment, cls = CONTENDERS[contender]
    python = ROOT / ".venv" / environment / "bin" / "python"
    command = [python, "-m", "benchmarks.worker", f"benchmarks.{cls}", suite, answers, options.only]
    threads = dict.fromkeys(("TVM_NUM_THREADS", "OMP_NUM_THREADS"), str(options.threads))
    env = os.environ | threads | {"OPENBLAS_NUM_THREADS": str(options.threads)}
    env |= {"BENCHMARK_CPU": options.cpu} if options.cpu else {}
    if "hessian" in suite:  # so that OpenBLAS picks its best kernels
        env = {k: v for k, v in env.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{contender} failed with status {done.returncode}:\n{done.stderr}")
    return dict(map(json.loads, done.stdout.splitlines()))


def is_close(times, peer):
    cases = times.get(peer, {})
    return any(t and t < CLOSE * fastest_peer(times, PEERS, case) for case, t in cases.items())


def race(suite, options):
    """{contender: {case: the best round's median seconds, or None for a wrong answer}}"""
    times = {}
    contenders = list(dict.fromkeys([SUITES[suite].reference, *options.contenders]))
    with tempfile.TemporaryDirectory() as answers:
        for _ in range(options.rounds):
            for contender in contenders:
                best = times.setdefault(contender, {})
                for case, seconds in measure(contender, suite, answers, options).items():
                    best[case] = seconds and min(seconds, best.get(case) or seconds)
            contenders = ["arrays", *(peer for peer in PEERS if is_close(times, peer))]
    return {contender: cases for contender, cases in times.items() if cases}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--only", default="", help="only the cases whose names contain this")
    parser.add_argument("--threads", type=int, default=psutil.cpu_count(logical=False))
    parser.add_argument("--cpu", help="an -mcpu for all that TVM compiles, such as haswell")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.contenders = [*options.contenders, "arrays"]
    for name in options.suites:
        times = race(name, options)
        if wrong := [(c, k) for c in OURS for k, t in times.get(c, {}).items() if t is None]:
            raise SystemExit(f"wrong answers: {wrong}")
        if times:
            (folder := ROOT / "build" / "bench").mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.json").write_text(json.dumps({"times": times, "peers": list(PEERS)}))
            report(name, SUITES[name], times, PEERS, OURS, REFERENCES)


main()
