import contextlib
import gc
import pickle
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import reference
import safetensors.numpy
import tvm
from interfaces import graph_module, stock_ops
from reference import assert_hessian

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat

f32 = np.float32
op = stock_ops()
matmul = op.nn.matmul if compat.HAS_RELAY else op.matmul
const = getattr(tvm, compat.GRAPH_LEVEL).const


def constants(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, dtype=f32) for shape in shapes]


KERNEL, FIRST, SECOND, LEFT = constants((3, 3, 2, 6), (24, 5), (24, 7), (3, 5))


def network(x, kernel, first):
    """A grouped convolution, two layers with one input, and a weight on the left."""
    options = {"data_layout": "NHWC", "kernel_layout": "HWIO", "padding": (1, 1, 1, 1), "groups": 2}
    features = op.nn.relu(op.nn.conv2d(x, kernel, strides=(2, 2), **options))
    flat = op.reshape(features, (-1 if compat.HAS_RELAY else x.ty.shape[0], 24))
    a, b = matmul(flat, first), matmul(flat, const(SECOND))
    transposed = op.transpose(a) if compat.HAS_RELAY else op.permute_dims(a, [1, 0])
    last = matmul(const(LEFT), transposed)
    return getattr(tvm, compat.GRAPH_LEVEL).Tuple([b, matmul(transposed, a), last])


def make_recorder(batch=None, **options):
    types = [((batch, 4, 4, 4), "float32"), (KERNEL.shape, "float32"), (FIRST.shape, "float32")]
    return tvo.HessianRecorder(graph_module(network, types), {"x1": KERNEL, "x2": FIRST}, **options)


@pytest.fixture
def recorder():
    with pytest.warns(UserWarning, match="neither a constant nor in params"):
        return make_recorder()


def expected(x):
    geometry = {"stride": (2, 2), "padding": (1, 1, 1, 1), "groups": 2}
    padded = np.pad(x.astype(float), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, ::2]
    windows, kernel = windows.reshape(-1, 2, 2, 3, 3), KERNEL.reshape(3, 3, 2, 2, 3)
    flat = np.maximum(np.einsum("ngcyx,yxcgo->ngo", windows, kernel), 0).reshape(-1, 24)
    convolution = reference.conv2d_hessian(x, (3, 3), **geometry)
    return convolution, reference.hessian(flat), reference.hessian(flat @ FIRST)


def check(hessians, x):
    convolution, flat, last = expected(x)
    shared, left = (name for name in hessians if name.startswith("matmul"))
    assert hessians.rows == {"x1": 4 * len(x), "x2": len(x), shared: len(x), left: len(x)}
    assert hessians["x2"] is hessians[shared]
    for name, matrix in (("x1", convolution), ("x2", flat), (left, last)):
        assert_hessian(hessians[name], matrix)


def test_batches_shards_and_files_agree(recorder, rng, tmp_path, capsys):
    x = rng.standard_normal((40, 4, 4, 4), dtype=f32)
    with pytest.raises(RuntimeError, match="no data"):
        recorder.result()
    first = recorder.record(iter([x[:3], (x[3:4],), {"x0": x[4:25].astype(float)}]))
    assert "Recording Hessians" in capsys.readouterr().err
    check(recorder.record([x[25:]]), x)
    check(first, x[:25])
    with pytest.warns(UserWarning):
        second = make_recorder(15).record([x[25:]], progress=False)
    merged = pickle.loads(pickle.dumps(sum([first, second])))
    check(merged, x)
    merged.save(tmp_path / "h.safetensors")
    check(loaded := tvo.Hessians.load(tmp_path / "h.safetensors"), x)
    assert loaded == merged != first and len(list(tmp_path.iterdir())) == 1


def test_weights_are_in_the_order_of_their_hessians(recorder):
    second, left = (name for name in recorder.layers if name.startswith("matmul"))
    grouped = KERNEL.transpose(3, 2, 0, 1).reshape(2, 3, 18)
    for name, weight in (("x1", grouped), ("x2", FIRST.T), (second, SECOND.T), (left, LEFT)):
        np.testing.assert_array_equal(recorder.weight(name), weight)


def test_a_bad_batch_changes_nothing(recorder, rng):
    x = rng.standard_normal((2, 4, 4, 4), dtype=f32)
    before = recorder.record([x])
    for batch, words in [
        (x[0], "input x0"),
        (x[..., :3], "input x0"),
        ((x, x), "x0"),
        ({"y": x}, "x0"),
        (x * np.nan, "input x0"),
        (x * np.inf, "layer x1"),
        (x * f32(4e18), "layer"),
    ]:
        with pytest.raises(ValueError, match=words):
            recorder.update(batch)
    assert recorder.result() == before


def test_ten_thousand_batches_neither_drift_nor_grow(rng):
    recorder, x = make_recorder(1, layers="x*"), rng.standard_normal((1, 4, 4, 4), dtype=f32)
    recorder.record([x] * 9000, progress=False)
    tracemalloc.start()
    hessians = recorder.record([x] * 1000, progress=False)
    gc.collect()
    assert tracemalloc.get_traced_memory()[0] < 50_000
    tracemalloc.stop()
    assert list(hessians) == ["x1", "x2"] and hessians.rows["x2"] == 10_000
    assert_hessian(hessians["x2"], expected(x)[1])


def test_threads_take_turns(rng):
    recorder, x = make_recorder(1, layers="x*"), rng.standard_normal((400, 4, 4, 4), dtype=f32)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(recorder.update, x[:, None]))
    assert recorder.result().rows["x2"] == len(x)
    assert_hessian(recorder.result()["x2"], expected(x)[1])


def test_an_interrupted_batch_is_not_half_added(rng, monkeypatch):
    def interrupting(*args, **keywords):
        monkeypatch.undo()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.1)
        return np.multiply(*args, **keywords)

    recorder, x = make_recorder(1, layers="x*"), rng.standard_normal((1, 4, 4, 4), dtype=f32)
    whole = recorder.record([x], progress=False)
    monkeypatch.setattr(np, "multiply", interrupting)
    former = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    with pytest.raises(KeyboardInterrupt):
        recorder.update(x)
    signal.signal(signal.SIGINT, former)
    assert recorder.result() == whole + whole


def test_a_choice_that_leaves_nothing(recorder):
    with pytest.raises(ValueError, match="no layer matches 'fc'"):
        make_recorder(layers=["x1", "fc"])
    with pytest.raises(ValueError, match="neither a constant"):
        make_recorder(layers=recorder.passed_over)


def test_other_layers_do_not_merge():
    a, b = (tvo.Hessians({"fc": np.eye(n)}, {"fc": 1}) for n in (2, 3))
    with pytest.raises(ValueError, match="fc"):
        a + b


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def write_half(tensors, path, metadata):
        Path(path).write_text("half")
        raise OSError("disk full")

    (path := tmp_path / "h").write_text("old")
    monkeypatch.setattr(safetensors.numpy, "save_file", write_half)
    with pytest.raises(OSError, match="disk full"):
        tvo.Hessians({"fc": np.eye(2)}, {"fc": 1}).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_files_that_cannot_be_read(tmp_path):
    path, version_1 = (
        tmp_path / "h",
        Path(__file__).with_name("hessians_v1.safetensors").read_bytes(),
    )
    for content, words in [
        (version_1[:-9], "damaged"),
        (version_1.replace(b'"version":"1"', b'"version":"9"'), "version 9"),
        (safetensors.numpy.save({"w": np.eye(2)}), "no Hessians"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=words):
            tvo.Hessians.load(path)


def test_no_flipped_bit_changes_what_is_loaded(tmp_path):
    saved = tvo.Hessians({"fc": np.eye(2), "none": np.eye(0)}, {"fc": np.int64(7), "none": 0})
    saved.save(path := tmp_path / "h")
    content = path.read_bytes()
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        with contextlib.suppress(ValueError):
            assert tvo.Hessians.load(path) == saved


def test_a_file_of_version_1_opens():
    hessians = tvo.Hessians.load(Path(__file__).with_name("hessians_v1.safetensors"))
    assert hessians.rows == {"q": 7, "k": 7, "conv": 12} and hessians["q"] is hessians["k"]
    assert hessians["q"].tolist() == [[2, 1], [1, 3]] and hessians["conv"].tolist() == [
        [[4]],
        [[5]],
    ]
