"""A CUDA device that runs on the CPU, and checks what its kernels do.

After `install`, TVM's own runtime finds a GPU. The CUDA source that TVM generates is compiled by
g++, and a race, an overrun or a read of unwritten memory makes its launch fail.
docs/testing.md says what this can and cannot show.
"""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "emulator"
TOOLKIT = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))

_KERNEL_FLAGS = [
    "-O1",
    "-fsanitize=thread,bounds,signed-integer-overflow,integer-divide-by-zero",
    "-fsanitize=shift-exponent,float-cast-overflow",
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
    "-fno-strict-aliasing",
    f"-I{HERE / 'include'}",
    f"-include{HERE / 'device.h'}",
]


@functools.cache
def _own_sources():
    return [path.read_text() for path in sorted(HERE.rglob("*")) if path.suffix in (".h", ".cc")]


def _library(source, flags, link_flags=()):
    """The path of a shared library built from C++. Builds are kept, by their inputs."""
    inputs = repr((source, flags, link_flags, _own_sources()))
    library = CACHE / f"{hashlib.sha256(inputs.encode()).hexdigest()[:24]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            compiled, linked = Path(folder, "compiled.o"), Path(folder, "linked.so")
            # Apart, because linking with -fsanitize would bring in the real sanitizers.
            command = [
                "g++",
                "-std=c++17",
                "-fPIC",
                "-w",
                *flags,
                "-xc++",
                "-c",
                "-o",
                compiled,
                "-",
            ]
            subprocess.run(command, input=source, text=True, check=True)
            subprocess.run(["g++", "-shared", compiled, *link_flags, "-o", linked], check=True)
            linked.replace(library)
    return str(library)


def compile_kernels(source):
    """In place of nvcc. The 'binary' is the path of a library with a launcher for each kernel."""
    names = dict.fromkeys(
        re.findall(r"__global__ void +(?:__launch_bounds__\([\d, ]+\) )?(\w+)", source)
    )
    source = re.sub(
        r"extern __shared__ (?:__align__\(\d+\) )?(\w+) (\w+)\[\];",
        r"auto \2 = (\1*)emulated_shared_memory();",
        source,
    )
    # Without this, TVM 0.19's preamble defines a float16 of its own.
    source = source.replace("defined(__CUDA_ARCH__) && (__CUDA_ARCH__ >= 530)", "1")
    source += "".join(
        f'extern "C" void launch_{n}(void** a) {{ unpack({n}, a); }}\n' for n in names
    )
    return bytearray(_library(source, _KERNEL_FLAGS).encode() + b"\0")


@functools.cache
def driver():
    """Loaded under the names of NVIDIA's two libraries, so that TVM takes it for them."""
    flags = ["-O2", "-U_FORTIFY_SOURCE", f"-I{TOOLKIT / 'include'}", f"-I{HERE}"]
    link_flags = ["-Wl,-soname,libcudart.so.13,--default-symver"]
    ctypes.CDLL(_library("", [], ["-Wl,-soname,libcuda.so.1"]), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(_library('#include "driver.cc"', flags, link_flags), ctypes.RTLD_GLOBAL)


def counter(name):
    """`launches` or `downloaded_bytes` so far, or the `last_stream` that a kernel ran on."""
    return ctypes.c_long.in_dll(driver(), f"emulated_{name}").value


def install():
    if "tvm" in sys.modules:
        raise RuntimeError("the emulator must be installed before TVM is imported")
    sys.modules["torch"] = None  # TVM would import it, and it needs the real libraries
    # Cached kernels point to this build of the emulator, so they are kept apart from a real GPU's.
    os.environ["TVO_CACHE_DIR"] = driver()._name + ".kernels"
    import tvm

    if tvm.__version__.startswith("0.19."):
        _add_relay_backend(tvm)
    else:
        tvm.register_global_func("tvm_callback_cuda_compile", compile_kernels, override=True)


def _add_relay_backend(tvm):
    root = Path(tvm.__file__).parent
    folders = "include", "src", "3rdparty/dlpack/include", "3rdparty/dmlc-core/include"
    flags = [f"-I{folder}" for folder in (HERE, TOOLKIT / "include", *(root / f for f in folders))]
    flags.append("-DDMLC_USE_LOGGING_LIBRARY=<tvm/runtime/logging.h>")
    ctypes.CDLL(_library('#include "relay_backend.cc"', flags))

    @tvm.register_func("target.build.cuda")
    def build(module, target):
        source = tvm.get_global_func("emulator.generate")(module.functions)
        return tvm.get_global_func("emulator.package")(module, compile_kernels(source), source)
