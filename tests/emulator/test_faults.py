"""The emulator catches planted faults. Each is one edit to a kernel that it accepts."""

import ctypes

import numpy as np
import pytest

import emulator
from tvm_vision_ops.ir import compat

THREADS, BLOCKS = 64, 4

# Each block reverses its inputs in shared memory, and sums them. One block posts a message to all.
KERNEL = """
extern "C" __global__ void kernel(int* in, int* out, int* board) {
  extern __shared__ int shared[];
  int t = threadIdx.x, i = blockIdx.x * 64 + t, pair[2] = {1, 2};
  shared[t] = in[i];
  __syncthreads();  // filled
  int mine = shared[63 - t] * pair[t % 2] / (int)(t * 0.0f + pair[t % 2]);
  __syncthreads();  // read
  shared[t] = __shfl_sync(~0u, mine, t);
  out[i] = shared[t];
  atomicAdd(board, mine);
  if (t == 0 && atomicAdd(board + 1, 1) == 0) shared[64] = 1; else if (t == 0) shared[64] = 0;
  __syncthreads();
  bool is_first = shared[64];
  if (is_first && t == 1) board[3] = 7;
  __syncthreads();
  if (is_first && t == 0) { __threadfence(); atomicExch(board + 2, 1); }
  if (t == 0) { while (*(volatile int*)(board + 2) == 0) {} /* seen */ __threadfence(); }
  __syncthreads();
  out[i] += board[3];
}"""

# name: (what is replaced, by what, the complaint)
FAULTS = {
    "no barrier after a write": ("__syncthreads();  // filled", "", "racing|uninitialised"),
    "no barrier after a read": ("__syncthreads();  // read", "", "racing"),
    "read overrun": ("in[i]", "in[i + 1]", "out-of-bounds read .* global"),
    "write underrun": ("out[i] =", "out[i - 1] =", "out-of-bounds write .* global"),
    "shared overrun": ("= shared[64];", "= shared[65];", "out-of-bounds read .* shared"),
    "local overrun": ("* pair[t % 2]", "* pair[t % 3]", "out_of_bounds"),
    "misaligned": ("in[i]", "*(int*)((char*)in + 2)", "misaligned"),
    "host pointer": ("in[i]", "*(int*)4096", "outside device memory"),
    "plain add": ("atomicAdd(board, mine)", "*board += mine", "racing"),
    "blocks collide": ("out[i] =", "out[t] =", "racing|uninitialised"),
    "unwritten": ("out[i] = shared[t];", "", "uninitialised"),
    "no release": ("__threadfence(); atomicExch", "atomicExch", "racing"),
    "no acquire": ("/* seen */ __threadfence();", "", "racing"),
    "never posted": ("atomicExch(board + 2, 1);", "", "deadlock"),
    "divergent barrier": (
        "__syncthreads();  // read",
        "if (t < 32) __syncthreads();",
        "divergent|racing",
    ),
    "divergent shuffle": (
        "__shfl_sync(~0u, mine, t)",
        "t ? __shfl_sync(~0u, mine, t) : 0",
        "divergent",
    ),
    "integer overflow": ("* pair[t % 2]", "* pair[t % 2] * 2000000000", "overflow"),
    "float overflow": ("t * 0.0f", "t * 1e20f", "float_cast_overflow"),
    "wide shift": ("= in[i]", "= in[i] >> t", "shift_out_of_bounds"),
}


def run(source, device):
    driver, module, kernel = emulator.driver(), ctypes.c_void_p(), ctypes.c_void_p()
    arrays = [
        device.upload(np.arange(THREADS * BLOCKS, dtype="int32")),
        compat.empty((THREADS * BLOCKS,), "int32", device.handle),
        device.upload(np.zeros(4, "int32")),
    ]
    addresses = [ctypes.c_void_p(compat.data_address(array)) for array in arrays]
    arguments = (ctypes.c_void_p * 3)(*map(ctypes.addressof, addresses))
    shape = BLOCKS, 1, 1, THREADS, 1, 1, (THREADS + 1) * 4
    status = (
        driver.cuModuleLoadData(ctypes.byref(module), bytes(emulator.compile_kernels(source)))
        or driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"kernel")
        or driver.cuLaunchKernel(kernel, *shape, None, arguments, None)
    )
    if status:
        driver.cuGetErrorName(status, ctypes.byref(text := ctypes.c_char_p()))
        raise RuntimeError(text.value.decode())
    return arrays[1].numpy(), arrays[2].numpy()


def test_the_sound_kernel_passes(device):
    out, board = run(KERNEL, device)
    inputs = np.arange(THREADS * BLOCKS).reshape(BLOCKS, THREADS)
    assert out.tolist() == (inputs[:, ::-1].ravel() + 7).tolist()
    assert board.tolist() == [inputs.sum(), BLOCKS, 1, 7]


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name, device):
    sound, faulty, complaint = FAULTS[name]
    assert KERNEL.count(sound) == 1
    with pytest.raises(RuntimeError, match=complaint):
        run(KERNEL.replace(sound, faulty), device)
