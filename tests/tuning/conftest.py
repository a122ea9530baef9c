import numpy as np
import pytest

from tvm_vision_ops.arrays import kernels
from tvm_vision_ops.core import knobs, records
from tvm_vision_ops.core.operands import Spec
from tvm_vision_ops.core.workload import Workload, clear_caches


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records.log"


@pytest.fixture
def write_record(path, device):
    """Appends the record that `tune` would have written for a call on arrays."""

    def write(call, config, target=device.target):
        operator, args = call
        specs = [Spec(a.shape, a.dtype.name) if isinstance(a, np.ndarray) else a for a in args]
        entry = records.Entry(Workload.of(operator, specs, target), config, 1e-3, {"ratio": 0.5})
        records.append(path, entry)
        return entry

    return write


@pytest.fixture
def values_read(monkeypatch):
    """The latest value that each knob had in a kernel that was emitted."""
    seen, read = {}, knobs.Knob.__call__

    def spy(knob):
        seen[knob.name] = read(knob)
        return seen[knob.name]

    monkeypatch.setattr(knobs.Knob, "__call__", spy)
    monkeypatch.setattr(kernels, "_compiled", {})
    monkeypatch.setenv("TVO_CACHE_DIR", "")
    clear_caches()
    yield seen
    clear_caches()
