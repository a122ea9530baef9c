"""The kernels that are kept on disk."""

import numpy as np
import pytest

from tvm_vision_ops import ir
from tvm_vision_ops.core import cache, machine
from tvm_vision_ops.ir import compat


@pytest.fixture
def fetch(monkeypatch, tmp_path):
    """Checks the kernel for a number, and tells whether it had to be built."""
    monkeypatch.setenv("TVO_CACHE_DIR", str(tmp_path / "kernels"))

    def fetch(number):
        vector, built = compat.buffer([3], "float32", "x"), []

        def build():
            built.append(body := ir.record(lambda: ir.argument(vector, "x").fill(number)))
            return compat.build_module([vector], body, "fill", machine.host_target())

        tensor = compat.tensor_array(np.zeros(3, "float32"))
        cache.library(number, build)["fill"](tensor)
        assert tensor.numpy().tolist() == [number] * 3
        return bool(built)

    return fetch


def test_each_kernel_is_built_once(fetch):
    assert [fetch(n) for n in (1, 2, 1, 2)] == [True, True, False, False]


def test_a_damaged_entry_is_built_again(fetch, tmp_path):
    fetch(1)
    (entry,) = tmp_path.glob("kernels/*")
    content = entry.read_bytes()
    entry.unlink()  # it is mapped
    entry.write_bytes(content[:1000])
    assert [fetch(1), fetch(1)] == [True, False]


def test_the_least_recently_used_make_room(fetch, tmp_path, monkeypatch):
    fetch(1)
    (entry,) = tmp_path.glob("kernels/*")
    monkeypatch.setattr(cache, "MAX_BYTES", entry.stat().st_size * 2.5)
    assert [fetch(n) for n in (2, 1, 3, 1, 2)] == [True, False, True, False, True]


def test_nothing_is_loaded_from_where_others_can_write(fetch, tmp_path):
    fetch(1)
    (tmp_path / "kernels").chmod(0o777)
    assert fetch(1)


@pytest.mark.parametrize("folder", ["", "/proc/no/such/place"])
def test_kernels_work_without_a_cache(fetch, monkeypatch, folder):
    monkeypatch.setenv("TVO_CACHE_DIR", folder)
    assert [fetch(1), fetch(1)] == [True, True]
