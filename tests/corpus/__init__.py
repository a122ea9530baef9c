"""Small ONNX models with known results. What they show to be right is what `from_onnx` accepts."""

import functools
from pathlib import Path

from . import dtypes, node_tests, seeded, written

OUTCOMES = Path(__file__).with_name("outcomes.json")


@functools.cache
def cases():
    sources = {"node": node_tests, "dtype": dtypes, "seeded": seeded, "written": written}
    return {f"{kind}-{c.name}": c for kind, source in sources.items() for c in source.cases()}
