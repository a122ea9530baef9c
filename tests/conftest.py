import os

# Before TVM loads. Three threads divide nothing evenly, and idle ones must not hog a small machine.
os.environ.setdefault("TVM_NUM_THREADS", "3")
os.environ.setdefault("TVM_THREAD_POOL_SPIN_COUNT", "100")
os.environ.setdefault("TVM_BIND_THREADS", "0")
os.environ["TOPHUB_LOCATION"] = "NONE"

import interfaces
import numpy as np
import pytest

from tvm_vision_ops.ir import host

collect_ignore = ["test_relax.py" if host.HAS_RELAY else "test_relay.py"]


@pytest.fixture
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.fixture(params=interfaces.PUBLIC, ids=str)
def api(request):
    """Each interface, with symbolic shapes."""
    return request.param


@pytest.fixture(params=interfaces.KERNELS, ids=str)
def kernels(request):
    """Each set of instructions, and the plain definition."""
    return request.param
