"""Draws docs/networks.png from the times that `python -m benchmarks.networks` leaves in build/."""

import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[2]
BARS = {
    "onnxruntime": ("onnxruntime", "#b0b0b0"),
    "OpenVINO": ("OpenVINO", "#e69f00"),
    "relax": ("tvm_vision_ops on Relax", "#0072b2"),
    "relay": ("tvm_vision_ops on Relay", "#56b4e9"),
}

runs = json.loads((ROOT / "build" / "bench" / "networks.json").read_text())
times = [{name: statistics.median(run[name]["times"]) for name in BARS} for run in runs.values()]
_, axes = plt.subplots(figsize=(8, 5.6), layout="constrained")
for place, (name, (label, colour)) in enumerate(BARS.items()):
    rows = [row + (place - 1.5) * 0.21 for row in range(len(times))]
    shares = [own[name] / min(own["onnxruntime"], own["OpenVINO"]) for own in times]
    bars = axes.barh(rows, shares, 0.2, color=colour, label=label)
    axes.bar_label(bars, [f"{own[name] * 1e3:.1f} ms" for own in times], padding=2, fontsize=6.5)
axes.set(xlim=(0, 1.8), xlabel="time on two cores, over the faster peer's; shorter is faster")
axes.set_yticks(range(len(runs)), runs)
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, fontsize=8)
plt.savefig(ROOT / "docs" / "networks.png", dpi=110)
