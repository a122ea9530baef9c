"""`tvm-vision-ops detect`, with a detector that finds the red half of a picture."""

import json
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import parse
from PIL import Image

from tvm_vision_ops import cli

RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture
def detect(monkeypatch, tmp_path, capsys):
    def run(*words, model=("model.onnx", "--nms", "yolov8")):
        monkeypatch.setattr(sys, "argv", ["tvm-vision-ops", "detect", *model, *words, "-o", "out"])
        try:
            cli.main()
        finally:
            run.errors = capsys.readouterr().err
        return results()

    monkeypatch.chdir(tmp_path)
    # Two boxes, the top and the bottom half. Their scores are the means of red and of green.
    body = """pooled = AveragePool<kernel_shape=[16,32], strides=[16,32]>(x)
        shape = Constant<value_ints=[1,3,2]>() colours = Reshape(pooled, shape)
        first = Constant<value_ints=[0,1]>() scores = Gather<axis=1>(colours, first)
        boxes = Constant<value=float[1,4,2] {16,16,8,24,32,32,16,16}>()
        y = Concat<axis=1>(boxes, scores)"""
    model = parse("(float[n,3,h,w] x) => (float[?,?,?] y)", body)
    onnx.helper.set_model_props(model, {"names": "{0: 'red', 1: 'grün'}", "imgsz": "[32, 32]"})
    onnx.save(model, "model.onnx")
    Path("in").mkdir()
    return run


def results():
    entries = json.loads(Path("out/detections.json").read_text())
    return {e["drawn"]: [(d["label"], d["box"]) for d in e["detections"]] for e in entries}


def halves(side, top=RED):
    return Image.fromarray(np.uint8([[top] * side] * (side // 2) + [[BLUE] * side] * (side // 2)))


def test_pictures_as_people_save_them(detect):
    halves(64).save("in/plain.png")
    halves(200).convert("RGBA").save("in/alpha.PNG")
    halves(64).convert("P").save("in/palette.png", transparency=bytes(range(256)))
    halves(64).convert("CMYK").save("in/cmyk.jpg")
    (exif := Image.Exif())[0x0112] = 6
    halves(64).rotate(90).save("in/turned.jpg", exif=exif)
    halves(64, (255,) * 3).convert("L").save("in/grey.png")
    Image.fromarray(np.uint16([[60000] * 64] * 32 + [[3000] * 64] * 32)).save("in/deep.png")
    Path("in/notes.txt").touch()
    found = detect("in")
    assert found.pop("alpha.PNG") == [("red", [0, 0, 200, 100])]
    assert len(found) == 6 and all(own == [("red", [0, 0, 64, 32])] for own in found.values())
    drawn = np.asarray(Image.open("out/plain.png"))
    assert tuple(drawn[32, 30]) != BLUE and tuple(drawn[50, 30]) == BLUE


def test_it_goes_on_past_a_bad_file(detect):
    halves(64, (0, 255, 0)).save("in/a.png")
    halves(32).save("a.png")
    Path("in/0.jpg").write_text("no picture")
    with pytest.raises(SystemExit) as exit:
        detect("in", "missing.png", "a.png")
    assert exit.value.code == 1 and detect.errors.count("\n") == 2
    assert "in/0.jpg" in detect.errors and "missing.png" in detect.errors
    assert results() == {"a.png": [("grün", [0, 0, 64, 32])], "a-2.png": [("red", [0, 0, 32, 16])]}


def test_a_library_knows_its_labels(detect, monkeypatch):
    halves(64).save("in/a.png")
    words = "compile model.onnx --letterbox --bgr --nms yolov8 -o model.so"
    monkeypatch.setattr(sys, "argv", ["tvm-vision-ops", *words.split()])
    cli.main()
    assert detect("in", model=["model.so"]) == {"a.png": [("red", [0, 32, 64, 64])]}
    with pytest.raises(SystemExit, match="takes no --max-total"):
        detect("in", "--max-total", "0", model=["model.so"])


RUNTIME_ALONE = """
import numpy as np, psutil, sys, tvm
from tvm.runtime.vm import VirtualMachine
machine = VirtualMachine(tvm.runtime.load_module("model.so"), tvm.cpu())
rng = np.random.default_rng(0)
run = machine.run if hasattr(machine, "run") else lambda x: machine["main"](tvm.runtime.tensor(x))
def memory(frames):
    for side in rng.integers(16, 300, frames) * 2:
        frame = np.zeros((side, side, 3), "uint8")
        frame[: side // 2, :, 0] = 255
        assert np.allclose(run(frame)[0].numpy()[0, 0], [0, 0, side, side / 2])
    return psutil.Process().memory_info().rss
before = memory(500)
assert memory(10_000) < before + (4 << 20) and "tvm_vision_ops" not in sys.modules
"""


def test_the_runtime_alone_keeps_its_memory_flat(detect, monkeypatch):
    words = "compile model.onnx --letterbox --nms yolov8 -o model.so"
    monkeypatch.setattr(sys, "argv", ["tvm-vision-ops", *words.split()])
    cli.main()
    environment = os.environ | {"TVM_USE_RUNTIME_LIB": "1", "TVM_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", RUNTIME_ALONE], env=environment, check=True)


def test_what_is_refused(detect):
    with pytest.raises(SystemExit, match="no pictures in in"):
        detect("in")
    Path("out").mkdir()
    halves(8).save("out/a.png")
    with pytest.raises(SystemExit, match="also an input"):
        detect("out")
    with pytest.raises(SystemExit, match="--nms"):
        detect("in/a.png", model=["model.onnx"])


def test_a_terminal_shows_progress(detect):
    halves(64).save("in/a.png")
    code = "from tvm_vision_ops import cli; cli.progress.QUIET_SECONDS = 0; cli.main()"
    words = "detect", "model.onnx", "in", "--nms", "yolov8", "-o", "out"
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-c", code, *words], stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert "Compiling model.onnx: 00:0" in shown and "1/1" in shown
