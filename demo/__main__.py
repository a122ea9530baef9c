"""Finds the faces in a picture, then times NMS on a YOLO-sized head."""

import argparse
import os
from pathlib import Path

import numpy as np
import tvm
from PIL import Image, ImageDraw, ImageOps

from benchmarks import in_tvm, scenes
from benchmarks.worker import median_seconds
from tvm_vision_ops.arrays import machine

from . import assets
from .detector import compile_detector


def show_faces(image: Image.Image, output: Path) -> None:
    model = assets.BLAZEFACE.path().read_bytes()
    print(f"Compiling the resize, BlazeFace and its NMS with TVM {tvm.__version__}", flush=True)
    faces = compile_detector(model, image.size[::-1], machine.host_target())(image)
    for score, *box in faces:
        print(f"face at {[round(edge) for edge in box]}, score {score:.2f}")
        ImageDraw.Draw(image).rectangle(box, outline="lime", width=max(image.size) // 200 + 1)
    output.parent.mkdir(parents=True, exist_ok=True)
    image.save(output)
    print(f"{len(faces)} found; wrote {output}")


def time_a_head() -> None:
    boxes, scores = scenes.detection_head(np.random.default_rng(0), 8400, 80)
    print(f"\nAll-class NMS of an 8400 x 80 head, with {tvm.runtime.num_threads()} threads")
    answers = []
    for label, contender in (("stock TVM", in_tvm.Stock()), ("tvm_vision_ops", in_tvm.Graph())):
        run, read = contender.all_class_nms(boxes[None], scores[None], 100, 0.5, 0.25)
        answers.append(read(run()))
        print(f"{label:>16}: {median_seconds(run) * 1e3:7.3f} ms, {len(answers[-1])} boxes")
    np.testing.assert_array_equal(*answers)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m demo", description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: the astronaut photograph")
    parser.add_argument("--output", type=Path, default=Path("build/demo.png"))
    options = parser.parse_args()
    path = options.image or assets.ASTRONAUT.path()
    try:
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    except OSError as error:
        parser.error(f"cannot read {path}: {error}")
    if options.output.exists() and options.output.samefile(path):
        parser.error(f"the output would overwrite {path}: pass another --output")
    os.environ["TOPHUB_LOCATION"] = "NONE"  # or Relay tries to download tuning logs
    machine.claim_cores()
    show_faces(image, options.output)
    time_a_head()


if __name__ == "__main__":
    main()
