"""Compiles each detector on each host, checks it, and times it beside onnxruntime."""

import argparse
import json
import os
import subprocess
from pathlib import Path

from ..report import table
from .cases import CASES

ROOT = Path(__file__).parents[2]
HOSTS = ["relax", "relay"]
SPEED_UP_GOAL, COMPILE_GOAL, FRAME_GOAL = 1.5, 90, 2


def run(environment, module, *words):
    """What the module prints last."""
    python = ROOT / ".venv" / environment / "bin" / "python"
    command = [python, "-m", f"{__package__}.{module}", *words]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{module} {words} failed in {environment}:\n{done.stderr}")
    return done.stdout.splitlines()[-1]


def exported(case):
    if not (folder := ROOT / "build" / "detectors" / case).joinpath("0.npz").exists():
        run("peers", "zoo", case, folder)
    return folder


def row(case, host):
    result = json.loads(run(host, "worker", exported(case)))
    return [
        case,
        host,
        *(f"{result[name] * 1e3:.0f}" for name in ("ours", "onnxruntime")),
        f"{result['onnxruntime'] / result['ours']:.2f}x",
        f"{result['compile']:.0f}",
        " / ".join(f"{share:.1%}" for share in result["wrong"]),
    ]


def frames(hosts):
    folder, environments = exported("yolov8n"), dict.fromkeys(("onnxruntime", "openvino"), "peers")
    for name in [*environments, *hosts]:
        print(name, run(environments.get(name, name), "frames", name, folder), flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detectors", description=__doc__)
    parser.add_argument("--cases", nargs="*", default=CASES)
    parser.add_argument("--hosts", nargs="+", choices=HOSTS, default=HOSTS)
    options = parser.parse_args()
    os.environ["TOPHUB_LOCATION"] = "NONE"
    if not options.cases:
        print(f"From a 1080p frame to boxes (goal {FRAME_GOAL}x)")
        return frames(options.hosts)
    goals = f"speed-up (goal {SPEED_UP_GOAL}x)", f"compile, s (goal {COMPILE_GOAL})"
    print(table(["case", "host", "ms", "onnxruntime", *goals, "rows that differ, by frame"], []))
    for case in options.cases:
        for host in options.hosts:
            print(table(row(case, host), []).splitlines()[0], flush=True)
    return None


main()
