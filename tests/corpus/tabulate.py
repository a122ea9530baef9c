"""python -m corpus.tabulate: runs the corpus with nothing refused, and writes down what is right.

That is this host's half of `tested.json` and of `outcomes.json`, and the table in the manual.
Arguments such as `-k resize` go to pytest: then the other cases keep their outcomes.
"""

import collections
import json
import os
import re
import sys
from pathlib import Path

import pytest

import corpus
from tvm_vision_ops.importers import tested
from tvm_vision_ops.ir import compat

ROOT = Path(__file__).parents[2]
MANUAL, MARK = ROOT / "docs" / "importing.md", "<!-- make onnx-table -->"
INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class Reports(dict):
    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.failed:
            self[report.nodeid.partition("[")[2][:-1]] = report


def features(report):
    uses = [value for key, value in report.user_properties if key == "uses"]
    return {(kind, feature) for kind, own in uses for feature in ("", *own)}


def update(path, own):
    whole = json.loads(path.read_text()) | {compat.GRAPH_LEVEL: own}
    path.write_text(json.dumps(whole, indent=1, sort_keys=True) + "\n")
    return whole


def described(features):
    """The dtypes of a node's first type. One that is rewritten has none of its own."""
    if features is None:
        return "no"
    pairs = [feature.split("=") for feature in features.split() if re.match(r"T1?=", feature)]
    dtypes = {dtype for _, dtype in pairs}
    floats = [name for name in ("bfloat16", "float16", "float32", "float64") if name in dtypes]
    short = [re.sub("loat", "", name) for name in floats]
    integers = ["integers"] if dtypes >= INTEGERS else sorted(dtypes & INTEGERS)
    return ", ".join(short + integers + sorted(dtypes & {"bool"})) or "yes"


def table(listed):
    rows = collections.defaultdict(list)
    for kind in sorted(listed["relax"] | listed["relay"]):
        rows[tuple(described(listed[name].get(kind)) for name in ("relax", "relay"))].append(kind)
    ordered = sorted(rows.items(), key=lambda row: -len(row[1]))
    lines = (f"| {', '.join(kinds)} | {' | '.join(support)} |" for support, kinds in ordered)
    return "\n".join(["| Nodes | Relax | Relay |", "| --- | --- | --- |", *lines])


def main():
    os.environ["TVO_TABULATING"], reports = "1", Reports()
    tests = str(ROOT / "tests" / "importers" / "test_corpus.py")
    pytest.main(
        [tests, "--quiet", "--tb=no", "-rN", "--numprocesses=auto", "--thorough", *sys.argv[1:]],
        [reports],
    )
    right = set().union(*(features(report) for report in reports.values() if report.passed))
    earlier = []
    if sys.argv[1:]:
        known = json.loads(tested.FILE.read_text())[compat.GRAPH_LEVEL]
        right |= {(kind, feature) for kind, own in known.items() for feature in ("", *own.split())}
        earlier = json.loads(corpus.OUTCOMES.read_text())[compat.GRAPH_LEVEL]["refused"]
    # A wrong case will be refused if it has a feature that no right one has.
    if wrong := [name for name, r in reports.items() if r.failed and features(r) <= right]:
        sys.exit(f"These are wrong, and would not be refused: {wrong}")
    kinds = collections.defaultdict(list)
    for kind, feature in sorted(right):
        kinds[kind].append(feature)
    listed = update(Path(tested.FILE), {kind: " ".join(own).strip() for kind, own in kinds.items()})
    failed = {name for name, report in reports.items() if not report.passed}
    refused = sorted(failed | (set(earlier) - reports.keys()))
    update(corpus.OUTCOMES, {"refused": refused})
    before, _, after = MANUAL.read_text().split(MARK)
    MANUAL.write_text(f"{before}{MARK}\n\n{table(listed)}\n\n{MARK}{after}")


if __name__ == "__main__":
    main()
