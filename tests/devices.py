"""Where the tests run their kernels. Nothing here imports TVM before the choice is made."""

import os
import shutil
import zlib

import emulator
import pytest

FOLDERS = {
    "cpu": ("operators", "cpu", "networks", "tuning", "importers"),
    "emulator": ("operators", "cuda", "emulator"),
    "gpu": ("operators", "cuda", "gpu"),
}
current, is_thorough = None, False


def need_toolkit():
    """A user may lack the CUDA toolkit, but CI must not pass without it."""
    if not (shutil.which("nvcc") and (emulator.TOOLKIT / "include" / "cuda.h").exists()):
        reason = f"needs nvcc on the PATH, and the CUDA toolkit in CUDA_PATH ({emulator.TOOLKIT})"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason, allow_module_level=True)


class Cpu:
    name = "cpu"

    def __init__(self):
        import tvm

        from tvm_vision_ops.core.machine import host_target

        self.target, self.handle = host_target(), tvm.cpu()

    def hasty(self, target):
        """`target` with LLVM's optimiser off, which halves a build's time, unless --thorough."""
        import tvm

        options = dict(tvm.target.Target(target).export())
        is_hasty = options["kind"] == "llvm" and not is_thorough
        return tvm.target.Target(options | {"opt-level": 0} if is_hasty else target)

    def begin(self, test):
        pass

    def upload(self, array):
        """A NumPy array as users of the array functions would have it."""
        return array

    def download(self, array):
        return array


class Cuda(Cpu):
    def __init__(self):
        import tvm

        from tvm_vision_ops.arrays.cuda.kernels import device_target

        self.target, self.handle = device_target(0), tvm.cuda(0)


class Emulator(Cuda):
    name = "emulator"

    def __init__(self):
        emulator.install()
        super().__init__()

    def begin(self, test):
        emulator.driver().emulated_seed(zlib.crc32(test.encode()))

    def upload(self, array):
        from tvm_vision_ops.ir import compat

        return compat.tensor_array(array, self.handle)

    def download(self, array):
        return array.numpy()


class Gpu(Cuda):
    name = "gpu"

    def upload(self, array):
        import torch

        return torch.from_numpy(array.copy()).cuda()

    def download(self, array):
        return array.cpu().numpy()


def select(name, thorough=False):
    global current, is_thorough
    is_thorough = thorough
    if name == "emulator":
        try:
            need_toolkit()
        except (pytest.skip.Exception, pytest.fail.Exception) as outcome:
            pytest.exit(f"the emulator {outcome}", isinstance(outcome, pytest.fail.Exception))
    current = {"cpu": Cpu, "emulator": Emulator, "gpu": Gpu}[name]()
