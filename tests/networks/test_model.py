"""`compile`, `Model`, `load`, and the command `bench`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import parse
from nets import Net

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat


@pytest.fixture(scope="module")
def net():
    net = Net(np.random.default_rng(0), 1, 24, 30, 30)
    x = net.Relu(net.conv(net.conv("x", 24, 40), 40, 40, group=40))
    net.outputs = (
        net.Softmax(net.conv(x, 40, 70, 1), axis=1),
        net.Add(net.GlobalAveragePool(x), net.input(np.ones(1))),
    )
    return net


@pytest.fixture(scope="module")
def model(net):
    return net.check(*net.outputs, dynamic=[0])


def assert_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def python(code, *args, **environment):
    others = {k: v for k, v in os.environ.items() if not k.startswith("TVM_")}
    words = [sys.executable, *(["-c", code] if code else ["-m", "tvm_vision_ops"]), *map(str, args)]
    done = subprocess.run(
        words, env=others | environment, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_arrays_of_any_kind_by_place_or_by_name(net, model):
    x, one = net.inputs.values()
    expected, frozen = model(x, one), np.asfortranarray(x, "float64")
    frozen.flags.writeable = False
    assert_equal(model(frozen, x1=[1]), expected)
    tensors = model(x1=compat.tensor_array(one), x=compat.tensor_array(x))
    assert_equal([tensor.numpy() for tensor in tensors], expected)
    assert [result.shape[0] for result in model(x[:0], one)] == [0, 0]


def test_bad_calls_name_the_cause(net, model, tmp_path):
    x, one = net.inputs.values()
    with pytest.raises(ValueError, match=r"input x must be \[\?, 24, 30, 30\]: \[1, 24, 30, 3\]"):
        model(x[..., :3], one)
    with pytest.raises(ValueError, match="takes"):
        model(x)
    with pytest.raises(TypeError, match="takes"):
        model(x, one, x=x)
    with pytest.raises(ValueError, match="shapes is for ONNX"):
        tvo.compile(tvo.from_onnx(net.model(*net.outputs)), shapes={"x": x.shape})
    (tmp_path / "text.so").write_text("no library")
    with pytest.raises(ValueError, match=r"text\.so is not a model"):
        tvo.load(tmp_path / "text.so")
    with pytest.raises(FileNotFoundError):
        tvo.load(tmp_path / "missing.so")


def test_an_image_smaller_than_the_window_is_an_error(rng):
    net = Net(rng, 1, 3, 9, 9)
    compiled = net.check(net.conv("x", 3, 4, 5, pads=[0] * 4), dynamic=[2, 3])
    for height in (4, 1):
        with pytest.raises(ValueError, match="smaller than the window"):
            compiled(np.zeros((1, 3, height, 9), "float32"))
    assert compiled(np.zeros((1, 3, 5, 9), "float32")).shape == (1, 4, 1, 5)


def test_calls_from_many_threads(rng, model):
    batches = [rng.standard_normal((n % 3 + 1, 24, 30, 30), "float32") for n in range(24)]
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda x: model(x, [1]), batches))
    for x, result in zip(batches, results, strict=True):
        assert_equal(result, model(x, [1]))


def test_a_saved_model_gives_the_same_bits_on_any_number_of_threads(net, model, tmp_path):
    model.save(path := tmp_path / "model")
    np.savez(tmp_path / "inputs.npz", **net.inputs)
    code = """if 1:
        import hashlib, os, sys, warnings, numpy, tvm, tvm_vision_ops as tvo
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # Python's, of fork
        before = os.sched_getaffinity(0), dict(os.environ)
        model, inputs = tvo.load(sys.argv[1]), dict(numpy.load(sys.argv[2]))
        digest = lambda: hashlib.sha256(b"".join(map(bytes, model(**inputs)))).hexdigest()
        first = digest()
        assert before == (os.sched_getaffinity(0), dict(os.environ))
        is_sound = lambda: tvo.cumsum(numpy.ones(2**21, "i4"))[-1] == 2**21 and digest() == first
        assert os.waitpid(os.fork() or os._exit(not is_sound()), 0)[1] == 0
        print(first, tvm.runtime.num_threads())"""
    counts = [{"TVM_NUM_THREADS": "1"}, {"TVM_NUM_THREADS": "2"}, {}]
    runs = [python(code, path, tmp_path / "inputs.npz", **count).split() for count in counts]
    assert len({digest for digest, _ in runs}) == 1
    import psutil

    assert [int(n) for _, n in runs] == [
        1,
        2,
        min(psutil.cpu_count(False), len(os.sched_getaffinity(0))),
    ]
    loaded = tvo.load(path)
    assert str(loaded.report()) == str(model.report())
    assert_equal(loaded(**net.inputs), model(**net.inputs))


def test_a_path_that_is_saved_again_loads_anew(rng, tmp_path):
    models = []
    for outputs in (2, 3):
        net = Net(rng, 1, 4)
        net.check(net.MatMul("x", net.weights(4, outputs))).save(tmp_path / "model.so")
        models.append(tvo.load(tmp_path / "model.so"))
    models[0].save(tmp_path / "copy.so")
    models.append(tvo.load(tmp_path / "copy.so"))
    assert [model(net.inputs["x"]).size for model in models] == [2, 3, 2]


def test_bench_prints_each_step_and_onnxruntime(net, tmp_path):
    onnx.save(net.model(*net.outputs, dynamic=[0]), path := tmp_path / "model.onnx")
    lines = python("", "bench", path, "--shape", "x=2x24x30x30").splitlines()
    assert sum("conv2d" in line and float(line.split()[0]) > 0 for line in lines) >= 3
    assert lines[-2].startswith("tvm_vision_ops: ")
    assert float(lines[-1].partition("differ by ")[2].split()[0]) < 1e-4


def test_a_model_file_is_compiled_once(tmp_path, monkeypatch):
    def saved(body):
        onnx.save(parse("(float[2] x) => (float[2] y)", body), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    monkeypatch.setenv("TVO_CACHE_DIR", str(tmp_path / "cache"))
    x = np.float32([1, -2])
    assert tvo.compile(saved("y = Neg(x)"))(x).tolist() == [-1, 2]
    path = saved("y = Abs(x)")
    assert tvo.compile(path)(x).tolist() == [1, 2]
    with monkeypatch.context() as patch:
        patch.delattr("tvm_vision_ops.importing.from_onnx")
        model = tvo.compile(path)
    for name in ("again.so", "again.tar"):
        model.save(tmp_path / name)
        assert tvo.load(tmp_path / name)(x).tolist() == [1, 2]


def test_a_cached_proto_that_changes_is_not_mistaken(tmp_path, monkeypatch):
    monkeypatch.setenv("TVO_CACHE_DIR", str(tmp_path / "cache"))
    proto, x = parse("(float[2] x) => (float[2] y)", "y = Neg(x)"), np.float32([1, -2])
    model = tvo.compile(proto)
    assert len(list((tmp_path / "cache").iterdir())) == 1
    proto.graph.node[0].op_type = "Abs"
    assert tvo.compile(proto)(x).tolist() == [1, 2]
    assert model(x).tolist() == [-1, 2]
    with pytest.raises(ValueError, match="has changed"):
        model.save(tmp_path / "model.tar")


def test_external_weights_are_never_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("TVO_CACHE_DIR", str(tmp_path / "cache"))
    for value in (1, 2):
        proto = parse("(float[2] x) => (float[2] y)", "y = Add(x, w)")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([value] * 2), "w"))
        (tmp_path / "weights").unlink(missing_ok=True)
        external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
        onnx.save(proto, tmp_path / "model.onnx", **external)
        assert tvo.compile(tmp_path / "model.onnx")(np.float32([0, 0])).tolist() == [value] * 2
