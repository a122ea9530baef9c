"""Arrays between pages that may not be read."""

import ctypes
import mmap

import numpy as np


def guarded(array, *, at_end, is_output=False):
    pages = -(-array.nbytes // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), "uint8")
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = (pages - 1) * mmap.PAGESIZE - array.nbytes if at_end else mmap.PAGESIZE
    placed = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    placed[...] = array
    if not is_output:
        assert (
            ctypes.CDLL(None).mprotect(
                ctypes.c_void_p(memory.ctypes.data + mmap.PAGESIZE),
                (pages - 2) * mmap.PAGESIZE,
                mmap.PROT_READ,
            )
            == 0
        )
    return placed
