"""Compiles a face detector whole, draws what it finds in a picture, and times it."""

import argparse
import os
from pathlib import Path

import numpy as np
import tvm
from PIL import Image, ImageDraw, ImageOps

from tvm_vision_ops.cli.bench import median_seconds
from tvm_vision_ops.core import cpus

from . import assets
from .boxes import SIDE
from .detector import Detector


def show_faces(faces: np.ndarray, image: Image.Image, output: Path) -> None:
    for score, *box in faces:
        print(f"face at {[round(edge) for edge in box]}, score {score:.2f}")
        ImageDraw.Draw(image).rectangle(box, outline="lime", width=max(image.size) // 200 + 1)
    output.parent.mkdir(parents=True, exist_ok=True)
    image.save(output)
    print(f"{len(faces)} found; wrote {output}")


def show_times(detector: Detector, image: Image.Image) -> None:
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": cpus.cores()}
    peer = (
        openvino.Core()
        .compile_model(assets.BLAZEFACE.path(), "CPU", options)
        .create_infer_request()
    )
    pixels, square = np.asarray(image)[None], np.zeros((1, SIDE, SIDE, 3), "float32")
    runs = {
        "tvm_vision_ops, from the photograph to its boxes": lambda: detector.model(pixels),
        "OpenVINO, the network alone": lambda: peer.infer([square], share_inputs=True),
    }
    print(f"\nOn {cpus.cores()} threads:")
    for label, run in runs.items():
        print(f"{median_seconds(run) * 1e3:7.3f} ms  {label}")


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
    model = assets.BLAZEFACE.path().read_bytes()
    print(f"Compiling the resize, BlazeFace and its NMS with TVM {tvm.__version__}", flush=True)
    detector = Detector(model, image.size[::-1])
    owners = [step.owner for step in detector.model.report()]
    print(f"{owners.count('tvm_vision_ops')} of its {len(owners)} steps run this package's kernels")
    show_faces(detector(image), image.copy(), options.output)
    show_times(detector, image)


if __name__ == "__main__":
    main()
