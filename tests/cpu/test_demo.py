import pytest
from PIL import Image

from demo import assets
from demo.detector import compile_detector


def test_blazeface_finds_the_astronaut():
    detect = compile_detector(assets.BLAZEFACE.path().read_bytes(), "llvm")
    photograph = Image.open(assets.ASTRONAUT.path()).convert("RGB")
    for image in (photograph, photograph.crop((0, 0, 512, 300))):
        ((score, *box),) = detect(image)
        assert score > 0.85
        assert box == pytest.approx([180, 82, 274, 176], abs=4)
    assert len(detect(Image.new("RGB", (40, 90)))) == 0


def test_a_download_with_the_wrong_hash_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(assets, "CACHE", tmp_path)
    monkeypatch.setattr(assets.Asset, "_download", lambda self: b"something else")
    with pytest.raises(SystemExit, match="wrong SHA-256"):
        assets.BLAZEFACE.path()
    assert not list(tmp_path.iterdir())
