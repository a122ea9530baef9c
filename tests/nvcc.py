"""Compiles generated CUDA with NVIDIA's compiler, as TVM would."""

import subprocess
import tempfile
from pathlib import Path

import devices

from tvm_vision_ops.ir import compat

ARCHITECTURES = "80", "90"
TVM_FLAGS = () if compat.HAS_RELAY else ("--use_fast_math", "-Xptxas=--register-usage-level=10")
NO_SPILLS = "-Xptxas", "--warn-on-spills,--warn-on-local-memory-usage,-Werror"
if compat.HAS_RELAY:  # it cannot put this in a kernel's launch bounds: see docs/interfaces.md
    NO_SPILLS += ("-Xptxas=--minnctapersm=1",)


def source_of(module):
    """The CUDA source inside a built module."""
    children = module.imported_modules if compat.HAS_RELAY else module.imports
    if (module.type_key if compat.HAS_RELAY else module.kind) == "cuda":
        return module.get_source("cu") if compat.HAS_RELAY else module.inspect_source("cuda")
    return "".join(map(source_of, children))


def complaints(source, *flags):
    """What nvcc has against `source`, or nothing."""
    devices.need_toolkit()
    assert "__global__" in source
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.cu").write_text(source)
        command = ["nvcc", "-fatbin", "-O3", *TVM_FLAGS]
        command += [f"-gencode=arch=compute_{n},code=sm_{n}" for n in ARCHITECTURES]
        command += ["-Xcudafe=--diag_suppress=177,--diag_suppress=550", *flags, "kernels.cu"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stderr if done.returncode else ""
