"""Whole runs. Those that judge a choice use `planted`, whose knobs differ tenfold."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import interfaces
import numpy as np
import psutil
import pytest
import scipy.sparse
from tvm import rpc
from tvm.rpc.tracker import Tracker

import tvm_vision_ops as tvo
from tvm_vision_ops.core import records
from tvm_vision_ops.ir import compat
from tvm_vision_ops.tuning import tasks

GRAPH = getattr(tvo, compat.GRAPH_LEVEL)


@pytest.fixture
def command(tmp_path, path):
    """Starts the command line on cumprod, with the planted schedule installed."""
    pack = tmp_path / "planted-0.dist-info"
    pack.mkdir()
    (pack / "METADATA").write_text("Name: planted\nVersion: 0\n")
    (pack / "entry_points.txt").write_text("[tvm_vision_ops.schedules]\nplanted = planted\n")
    env = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{Path(__file__).parent}"}

    def start(*options):
        words = "tune", "cumprod", "--shape", "500", "--records", path, "--timeout", "8", *options
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-m", "tvm_vision_ops", *words], env=env, **pipes)

    return start


def finish(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out, err


def lines(path):
    """(is it a trial, its config, its notes)"""
    rows = [
        (r[0] == "#", json.loads(r.removeprefix("# trial "))) for r in path.read_text().splitlines()
    ]
    return [(t, {k: v for k, _, v in r["config"]["entity"]}, r["tvo"]) for t, r in rows]


def assert_only_the_faults_failed(path):
    *trials, (is_trial, config, _) = lines(path)
    assert len({str(config) for _, config, _ in trials}) == len(trials) == 5
    assert all(("error" in notes) == ("planted.fault" in config) for _, config, notes in trials)
    assert any("wrong answer" in notes.get("error", "") for _, _, notes in trials)
    assert (is_trial, config) == (False, {"planted.waste": 1})


def test_a_killed_run_resumes_and_bad_candidates_cost_only_their_trials(command, path):
    process = command("--trials", "5")
    while not (path.exists() and path.read_text().count("\n") >= 2):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    for own in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            own.kill()
    process.communicate()
    finished = path.read_text()
    path.write_text(finished + finished[:70])

    out, err = finish(command("--trials", "5"))
    assert path.read_text().startswith(finished)
    assert err.count("passed over") == 1
    assert "5/5" in err
    assert "5 (3 failed)  planted.waste=1" in out
    assert_only_the_faults_failed(path)

    settled = path.read_text()
    assert finish(command("--trials", "5"))[0] == out
    assert path.read_text() == settled


def test_a_fleet_behind_a_tracker(command, path):
    tracker = Tracker(host="127.0.0.1", port=19190, port_end=19290, silent=True)
    address = {"key": "board", "tracker_addr": ("127.0.0.1", tracker.port), "silent": True}
    servers = [rpc.Server("127.0.0.1", 19300, 19400, **address) for _ in range(2)]
    try:
        while len(rpc.connect_tracker("127.0.0.1", tracker.port).summary()["server_info"]) < 2:
            time.sleep(0.1)
        finish(command("--trials", "5", "--tracker", f"127.0.0.1:{tracker.port}/board"))
        assert_only_the_faults_failed(path)
        with pytest.raises(ConnectionError, match="no device with the key 'other'"):
            remote = "127.0.0.1", tracker.port, "other"
            tvo.tune(lambda: tvo.cumsum(np.ones(3)), records=path.with_name("x"), tracker=remote)
    finally:
        for process in (*servers, tracker):
            process.terminate()


def test_the_default_stays_if_nothing_beats_it(command, path):
    out, _ = finish(command("--trials", "1", "--start", "planted.waste=400"))
    assert [line[:2] for line in lines(path)] == [(True, {"planted.waste": 400}), (False, {})]
    assert "1.00x" in out


def detector(extent):
    def make(boxes, logits):
        return GRAPH.nms(boxes, interfaces.stock_ops().sigmoid(logits), 0.5, max_output=20)

    return interfaces.graph_module(make, [((extent, 4), "float32"), ((extent,), "float32")])


@pytest.mark.parametrize("extent", [300, None])
def test_a_model_is_measured_on_the_tensors_that_reach_the_operator(extent, device, rng):
    boxes, logits = rng.random((300, 4), "float32"), rng.random(300, "float32")
    found = tasks.of_model(detector(extent), device.target, None, [boxes, logits])
    ((workload, [sample]),) = found.items()
    assert workload.extents == (extent, extent)
    np.testing.assert_array_equal(sample.inputs[0], boxes)
    np.testing.assert_allclose(sample.inputs[1], 1 / (1 + np.exp(-logits)), rtol=1e-5)


def test_a_model_without_inputs_gets_generated_ones(path, values_read):
    (result,) = tvo.tune(detector(None), records=path, trials=2, progress=False)
    assert (result.trials, result.failures) == (2, 0)
    assert 0 < result.seconds <= result.default_seconds
    assert records.read(path)[-1].workload == result.workload


def test_a_function_of_several_calls_is_tuned_for_any_size(path, rng):
    matrix = scipy.sparse.random_array((50, 40), density=0.2, format="csr", rng=0)

    def calls():
        for size in (20, 33):
            tvo.resize_area(np.ones((size, 40), "uint8"), (size // 3, 7))
            tvo.sparse_dot(matrix, np.ones(50), transpose_a=True)

    results = tvo.tune(calls, records=path, trials=1, any_size=True, progress=False)
    assert [set(result.workload.extents) for result in results] == [{None}, {None}]
    assert [result.failures for result in results] == [0, 0]


@pytest.mark.parametrize(
    ("mod", "options", "message"),
    [
        ("model.onnx", {}, "IRModule or a function"),
        (list, {}, "nothing to tune"),
        (list, {"trials": 0}, "trials must be positive"),
        (list, {"start": {"cpu.scan.block": 7}}, "does not exist"),
        (list, {"inputs": [1]}, "for a module"),
    ],
)
def test_mistakes_are_named(mod, options, message, path):
    with pytest.raises(ValueError, match=message):
        tvo.tune(mod, records=path, **options)
