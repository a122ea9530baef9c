"""What torch's two ONNX exporters write, beside onnxruntime."""

import detectors
import onnx
import pytest
import torch
from models import assert_like_onnxruntime

EXPORTERS = pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"])
FRAMES = [(200, 120), (200, 1), (200, 0)]


@pytest.fixture
def export(tmp_path):
    def run(module, example, dynamo, dynamic_axis=None):
        names, path = [f"x{i}" for i in range(len(example))], tmp_path / "model.onnx"
        if dynamic_axis is None:
            options = {}
        elif dynamo:
            options = {"dynamic_shapes": [{dynamic_axis: torch.export.Dim.DYNAMIC}] * len(names)}
        else:
            options = {"dynamic_axes": {name: {dynamic_axis: "n"} for name in names}}
        tensors = tuple(map(torch.as_tensor, example))
        torch.onnx.export(module.eval(), tensors, path, input_names=names, dynamo=dynamo, **options)
        return onnx.load(path)

    return run


@EXPORTERS
@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    ("module", "arguments"),
    [(detectors.Nms, 2), (detectors.BatchedNms, 3), (detectors.MaskedNms, 2)],
)
def test_nms(module, arguments, is_dynamic, dynamo, export, rng):
    sizes = FRAMES + [(37, 20), (1, 1), (0, 0)] * is_dynamic
    frames = [detectors.frame(rng, *size)[:arguments] for size in sizes]
    assert_like_onnxruntime(export(module(), frames[0], dynamo, 0 if is_dynamic else None), frames)


def test_top_k_of_what_passes(export, rng):
    frames = [detectors.frame(rng, *size)[:2] for size in FRAMES]
    results = assert_like_onnxruntime(
        export(detectors.BestFew(), frames[0], dynamo=False), [f[1:] for f in frames]
    )
    assert [len(values) for values, _ in results] == [10, 1, 0]


def test_the_best_class_of_each_box(export, rng):
    frames = [detectors.head(rng, *size) for size in FRAMES]
    results = assert_like_onnxruntime(export(detectors.BestClass(), frames[0], False), frames)
    assert [len(scores) for _, scores, _ in results][1:] == [1, 0]


@EXPORTERS
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_head_padded_to_a_fixed_size(is_dynamic, dynamo, export, rng):
    frames = [detectors.head(rng, *size) for size in FRAMES + [(77, 9)] * is_dynamic]
    model = export(detectors.PaddedHead(), frames[0], dynamo, 2 if is_dynamic else None)
    results = assert_like_onnxruntime(model, frames)
    assert [(rows[0, :, 4] > 0).sum() for (rows,) in results[:3]] == [30, 1, 0]


def test_the_whole_of_ssdlite(export):
    network, pictures = detectors.ssdlite(), [detectors.picture(seed) for seed in range(10, 18)]
    with torch.no_grad():
        scores = [network([picture])[0]["scores"].tolist() for picture in pictures]
    none, one, *_, many = sorted(range(len(pictures)), key=scores.__getitem__)
    network.score_thresh = (max(scores[none][0], scores[one][1]) + scores[one][0]) / 2
    frames = [(pictures[i][None].numpy(),) for i in (many, one, none)]
    model = export(network, frames[0], dynamo=False)
    counts = [len(results[0]) for results in assert_like_onnxruntime(model, frames, tolerance=1e-3)]
    assert counts[0] > 10 and counts[1:] == [1, 0]
