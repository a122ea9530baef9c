"""Times `HessianRecorder` beside torch's hooks, on padded batches for distilgpt2's architecture."""

import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "build" / "recording"
BATCHES, LINES, TOKENS = 8, 4, 256
CHECKED = "h.5.mlp.c_proj"


def batches():
    rng = np.random.default_rng(0)
    for _ in range(BATCHES):
        mask = np.arange(TOKENS) < rng.integers(TOKENS // 2, TOKENS + 1, (LINES, 1))
        yield rng.integers(50_000, size=(LINES, TOKENS)), mask.astype("int64")


def seconds_per_batch(update):
    times = []
    for batch in batches():
        start = time.perf_counter()
        update(batch)
        times.append(time.perf_counter() - start)
    return np.median(times)


def with_hooks():
    """Exports the model too. The sums are float32, as in GPTQ's reference."""
    import torch
    import transformers

    class Model(transformers.GPT2Model):
        def forward(self, input_ids, attention_mask):
            return super().forward(input_ids, attention_mask=attention_mask, use_cache=False)[0]

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = Model(transformers.GPT2Config(n_layer=6, attn_implementation="eager")).eval()
    example = tuple(map(torch.tensor, next(batches())))
    torch.onnx.export(model, example, FOLDER / "model.onnx", verbose=False)
    sums, masks = {}, []

    def hook_for(name):
        def hook(_, inputs):
            x = inputs[0][masks[-1]]
            if name not in sums:
                sums[name] = torch.zeros(x.shape[1], x.shape[1])
            sums[name].addmm_(x.T, x)

        return hook

    def update(batch):
        masks.append(torch.tensor(batch[1]).bool())
        model(*map(torch.tensor, batch))

    for name, layer in model.named_modules():
        if isinstance(layer, transformers.Conv1D):
            layer.register_forward_pre_hook(hook_for(name))
    seconds = seconds_per_batch(update)
    np.save(FOLDER / "expected.npy", sums[CHECKED] * 2 / torch.cat(masks).sum())
    print(seconds)


def with_recorder():
    import tvm_vision_ops as tvo

    peer = [ROOT / ".venv" / "peers" / "bin" / "python", "-m", "benchmarks.recording", "hooks"]
    theirs = float(subprocess.check_output(peer).split()[-1])
    recorder = tvo.HessianRecorder(tvo.from_onnx(FOLDER / "model.onnx"))
    ours = seconds_per_batch(recorder.update)
    expected = np.load(FOLDER / "expected.npy")
    error = np.abs(recorder.result()[f"{CHECKED}.weight"] - expected).max()
    assert error < 1e-4 * expected.max(), error
    print(f"A batch takes {ours:.3f} s, and {theirs:.3f} s with hooks: {theirs / ours:.2f}x")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER.mkdir(parents=True, exist_ok=True)
    with_hooks() if sys.argv[1:] else with_recorder()
