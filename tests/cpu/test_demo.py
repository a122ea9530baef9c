import importlib

import nvcc
import pytest
import tflite
import tvm
from PIL import Image
from reference import assert_hessian, conv2d_hessian

import tvm_vision_ops as tvo
from demo import assets
from demo.detector import Detector, relax_module
from tvm_vision_ops.ir import compat


def test_blazeface_finds_the_astronaut():
    detect = Detector(assets.BLAZEFACE.path().read_bytes(), (300, 512), "llvm")
    photograph = Image.open(assets.ASTRONAUT.path()).convert("RGB").crop((0, 0, 512, 300))
    ((score, *box),) = detect(photograph)
    assert score > 0.85
    assert box == pytest.approx([180, 82, 274, 176], abs=4)
    assert len(detect(Image.new("RGB", photograph.size))) == 0


@pytest.mark.skipif(compat.HAS_RELAY, reason="this build of TVM 0.19 has no CUDA of its own")
def test_the_whole_detector_builds_for_cuda():
    model = tflite.Model.GetRootAsModel(assets.BLAZEFACE.path().read_bytes(), 0)
    with tvo.enable(), tvm.target.Target({"kind": "cuda", "arch": "sm_90"}) as target:
        source = nvcc.source_of(tvm.compile(relax_module(model, (300, 512)), target).mod)
    for name in ("resize_area", "get_valid_counts", "non_max_suppression"):
        assert f"tvo_{name}" in source
    assert not nvcc.complaints(source)


def test_its_hessians_can_be_recorded(rng):
    model = tflite.Model.GetRootAsModel(assets.BLAZEFACE.path().read_bytes(), 0)
    frontend = importlib.import_module(f"tvm.{compat.GRAPH_LEVEL}.frontend.tflite")
    imported = frontend.from_tflite(model)
    recorder = tvo.HessianRecorder(*imported if compat.HAS_RELAY else [imported])
    image = rng.random((1, 128, 128, 3), dtype="float32")
    first, *others = recorder.record([image]).values()
    assert_hessian(first, conv2d_hessian(image, (5, 5), (2, 2), (1, 1, 2, 2)))
    assert len(others) == 36 and others[0].shape == (24, 9, 9)


def test_a_download_with_the_wrong_hash_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(assets, "CACHE", tmp_path)
    monkeypatch.setattr(assets.Asset, "_download", lambda self: b"something else")
    with pytest.raises(SystemExit, match="wrong SHA-256"):
        assets.BLAZEFACE.path()
    assert not list(tmp_path.iterdir())
