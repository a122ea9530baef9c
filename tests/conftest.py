"""`--device` says where the operators run. docs/testing.md describes each folder."""

import gc
import os
import re
import sys
from pathlib import Path

# Before TVM loads. Three threads divide nothing evenly, and idle ones must not hog a small machine.
os.environ.setdefault("TVM_NUM_THREADS", "3")
os.environ.setdefault("TVM_THREAD_POOL_SPIN_COUNT", "100")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's: each core has a worker already
os.environ.setdefault("MKL_NUM_THREADS", "1")  # torch's
os.environ["TOPHUB_LOCATION"] = "NONE"
os.environ.setdefault("TVO_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "kernels"))

import devices
import numpy as np
import pytest

FOR_RELAX = "test_relax", "test_meta_schedule", "test_torch"
FOR_RELAY = "test_relay", "test_autotvm", "test_relay_frontends"
# Each of these builds for seconds, and has a near relative that CI runs.
LONG = (
    r"field_cases.py::test_nms\[(te|rela[xy])-(?!nms)|depend_on_the_data\[top k[, ]"
    r"|test_top_k_breaks.*(double|int64)|test_knobs.*\[(combined|batched)_nms"
    r"|test_demo.*hessians|test_tune.py::test_a_(fleet|function|model_without)"
    r"|test_a_yolo_head\[.*yolov5|test_tree.*narrow_class|test_demo.*cuda"
    r"|node-(resize_(?!upsample_scales_nearest-)|attention_(?!4d-)|sce_)\S*-inputs"
)
# The tests that run only with --thorough, by their names, for each device and host. Both TVMs get
# the same kernels and ONNX rules, and 0.19 is the slower to build them. So it keeps the tests of
# its own graphs and operators, each interface, and ONNX's node tests.
THOROUGH = {
    ("cpu", "relax"): LONG,
    ("cpu", "relay"): (
        rf"{LONG}|plain-llvm|avx2\]|definition|test_bounds|test_tree|test_compute.*no_extern"
        r"|operators/(?!.*(relay|enabled|tvms_|each_interface))|corpus.*\[(dtype|seeded\S*dynamic)-"
        r"|depend_on_the_data\[(?!mask|top k\]|slice\]|pad\]|concat|a branch)|test_top_k_breaks"
        r"|test_a_killed_run|test_detect.*(terminal|bad_file|library|runtime)|test_tables"
        r"|never_depends|no_kernel_strays|aarch64|tuned_compiled_and|test_onnx.py::test_node_test"
        r"|test_exports.*(True-dynamo|ssdlite)"
        # These expand into the plain nodes that the other node tests cover.
        r"|node-(attention_(?!4d(-inputs)?\])|sce_(?!mean\])|causal|nllloss_NCd|groupedmatmul|unpack)"
        r"|node-layer_normalization_[34]d|seeded\S*-[1-9]\]"
    ),
    ("emulator", "relay"): r"^(?!.*(relay|enabled|tvms_))",
    ("emulator", "relax"): (
        rf"{LONG}|test_nvcc.*(float64|float16|int)|each_interface\[static|test_knobs.*all_class"
        r"|equals_onnxruntime_merged|shortlists_cannot_fill|test_single_images|count_is_clamped"
        r"|test_static_shapes_and_constants|nms.py::test_other_precisions"
    ),
}
# `make test`: each operator through each interface, and a little of each other part.
QUICK = (
    r"each_interface|test_nms\[\w+-nms|test_indices|test_tensorflow_format"
    r"|shared_or_by_class|test_ranks|frame_becomes|products_overflow"
    r"|test_tvms_operator.*static|taken_over\[topk\]|test_patches|test_records|test_guards"
    r"|test_compute.*resize_area"
    r"|networks/test_model.py::(?!test_bench)|corpus.*(static-0|written-loop-for)\]"
)


def pytest_addoption(parser):
    parser.addoption("--device", choices=devices.FOLDERS, default="cpu")
    parser.addoption(
        "--thorough", action="store_true", help="also the tests that CI has no time for"
    )
    parser.addoption("--part", choices=("quick", "rest"), help="of the tests; by default both")
    parser.addoption("--frameworks", action="store_true", help="run tests/frameworks instead")


def pytest_configure(config):
    if config.getoption("frameworks"):
        sys.modules["triton"] = None  # its LLVM clashes with TVM 0.19's, and with TensorFlow's
    devices.select(config.getoption("device"), config.getoption("thorough"))


def pytest_ignore_collect(collection_path, config):
    from tvm_vision_ops.ir import compat

    is_foreign = collection_path.stem in (FOR_RELAX if compat.HAS_RELAY else FOR_RELAY)
    folder, wanted = collection_path.parent.name, devices.FOLDERS[devices.current.name]
    wanted = ["frameworks"] if config.getoption("frameworks") else wanted
    return is_foreign or (collection_path.match("test_*.py") and folder not in wanted) or None


def pytest_collection_modifyitems(config, items):
    from tvm_vision_ops.ir import compat

    pattern = THOROUGH.get((devices.current.name, compat.GRAPH_LEVEL))

    def is_thorough(item):
        return item.get_closest_marker("thorough") or (pattern and re.search(pattern, item.nodeid))

    if not config.getoption("thorough"):
        items[:] = [item for item in items if not is_thorough(item)]
    if part := config.getoption("part"):
        items[:] = [i for i in items if bool(re.search(QUICK, i.nodeid)) == (part == "quick")]
    if devices.current.name == "emulator":
        items[:] = [item for item in items if not item.get_closest_marker("large")]


def pytest_collection_finish():
    """Or the garbage collector spends a tenth of the time on the modules and the corpus."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_generate_tests(metafunc):
    """`api` is each interface, with symbolic shapes. `kernels` is each distinct code generated."""
    import interfaces

    for name, choices in (("api", interfaces.PUBLIC), ("kernels", interfaces.KERNELS)):
        if name in metafunc.fixturenames and not _is_parametrized(metafunc, name):
            metafunc.parametrize(name, choices, ids=str)


def _is_parametrized(metafunc, name):
    return any(name in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))


@pytest.fixture
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.fixture(autouse=True)
def device(request):
    """The chosen device. On the emulator, each test has an order of threads of its own."""
    devices.current.begin(request.node.name)
    return devices.current
