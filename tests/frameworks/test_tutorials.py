"""Each tutorial checks its own result."""

import subprocess
import sys
from pathlib import Path

import pytest

from tvm_vision_ops.ir import compat

EVERY = sorted((Path(__file__).parents[2] / "tutorials").glob("*.py"))
HERE = [script for script in EVERY if ("relay" in script.name) == compat.HAS_RELAY]


@pytest.mark.parametrize("script", HERE, ids=lambda script: script.stem)
def test_it_runs(script, tmp_path):
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, timeout=900)
