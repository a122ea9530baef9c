"""`tvm-vision-ops compile`, and its library in a process without TVM's compiler."""

import os
import re
import subprocess
import sys
from pathlib import Path

import inputs
import numpy as np
import onnx
import pytest
import reference
from models import parse
from reference import assert_same

from tvm_vision_ops import cli
from tvm_vision_ops.ir import compat

DOCS = Path(__file__).parents[2] / "docs" / "deployment.md"
AFTERWARDS = """
import sys
np.savez("results.npz", *(result.numpy() for result in results))
libraries = open("/proc/self/maps").read()
assert "libtvm_runtime" in libraries and not re.search(r"libtvm(_compiler)?\\.so", libraries)
assert "tvm_vision_ops" not in sys.modules
"""


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["tvm-vision-ops", *words])
        cli.main()
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    onnx.save(parse("(float[b,7,300] x) => (float[b,7,300] y)", "y = Abs(x)"), "model.onnx")
    return run


def run_as_the_docs_say(image):
    block = DOCS.read_text().partition(f"### {compat.GRAPH_LEVEL.title()}")[2]
    code = "import re\n" + re.search(r"```python\n(.*?)```", block, re.DOTALL)[1] + AFTERWARDS
    np.save("image.npy", image)
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"TVM_USE_RUNTIME_LIB": "1"}, check=True
    )
    with np.load("results.npz") as results:
        return tuple(results.values())


def test_a_raw_head_is_tuned_compiled_and_deployed(command, rng):
    head, words = (
        inputs.yolo_head(rng, "yolov8", 1, 300, 3),
        ["--nms", "yolov8", "--shape", "x=1x7x300"],
    )
    np.savez("frame.npz", x=head)
    words += ["--records", "tuned.log", "--max-total", "50"]
    assert "yolov8_nms" in command(
        "tune", "model.onnx", *words, "--inputs", "frame.npz", "--trials", "1"
    )
    assert "\n  yolov8_nms float32 1x7x300" in command(
        "compile", "model.onnx", "-o", "model.so", *words
    )
    assert_same(
        run_as_the_docs_say(head), reference.yolo_nms(abs(head), "yolov8", 300, 50, 0.45, 0.25)
    )


def test_shapes_that_depend_on_the_data_need_no_python(command):
    body = """half = Constant<value_float=0.5>() axis = Constant<value_int=0>() m = Greater(x, half)
        places = NonZero(m) p = Transpose(places) v = GatherND(x, p) k = Shape(v)
        best, order = TopK(v, k) y = CumSum(best, axis)"""
    onnx.save(parse("(float[n] x) => (float[?] y, int64[?] order)", body), "model.onnx")
    assert "cumsum" in command(
        "compile", "model.onnx", "-o", "model.so", "--target", "llvm -mcpu=x86-64"
    )
    assert [r.tolist() for r in run_as_the_docs_say(np.float32([1, 0, 3, 2]))] == [
        [3, 5, 6],
        [1, 2, 0],
    ]


def test_nothing_else_reaches_the_terminal(command):
    onnx.save(parse("(float[2,2] x) => (float[] y)", "a = Neg(x) y = Det(a)"), "det.onnx")
    words = sys.executable, "-m", "tvm_vision_ops", "compile", "det.onnx", "-o", "det.so"
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.onnx"], "No such file"),
        (["empty.onnx"], "empty.onnx is not a sound ONNX"),
        (["cut.onnx"], "cut.onnx is not a sound ONNX"),
        (["text.json"], "text.json is not an IRModule"),
        (["det.onnx"], "cannot import node 'y' (Det)"),
        (["model.onnx", "--records", "missing.log"], "missing.log"),
        (["model.onnx", "--records", "model.onnx"], "not a file of tuning records"),
        (["model.onnx", "--target", "abacus"], "--target 'abacus'"),
        (["model.onnx", "--shape", "z=1x2"], "the model's inputs are ['x']"),
        (["model.onnx", "--nms", "boxes_scores"], "two outputs"),
        (["model.onnx", "--max-total", "5"], "--max-total needs --nms"),
        (["model.onnx", "-o", "model.onnx"], "also an input"),
        (["model.onnx", "-o", "nowhere/model.so"], "cannot write"),
        (["model.onnx", "-o", "."], "cannot write"),
        (["apart.onnx", "-o", "weights"], "also an input"),
        (["model.onnx", "--target", "llvm -mcpu=nonsense"], "no CPU 'nonsense'"),
        (["model.onnx", "--target", "llvm -mtriple=aarch64-linux-gnu"], "linking failed: /"),
    ],
)
def test_a_failure_is_one_line_and_leaves_the_output_alone(command, words, message):
    Path("empty.onnx").touch()
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:30])
    Path("text.json").write_text("{}")
    onnx.save(parse("(float[2,2] x) => (float[] y)", "y = Det(x)"), "det.onnx")
    apart = parse("(float[2] x) => (float[2] y)", "y = Add(x, w)")
    apart.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, "float32"), "w"))
    onnx.save(apart, "apart.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("model.so").write_text("yesterday's")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit) as exit:
        command("compile", "-o", "model.so", *words)
    assert message in exit.value.code and "\n" not in exit.value.code
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_second_compile_comes_from_the_cache(command, monkeypatch):
    words = "compile", "model.onnx", "-o", "model.so", "--shape", "x=1x7x300"
    first = command(*words)
    monkeypatch.delattr("tvm_vision_ops.importing.from_onnx")
    assert command(*words) == first
    with pytest.raises((ImportError, SystemExit)):
        command(*words, "--nms", "yolov8", "--max-total", "7")
