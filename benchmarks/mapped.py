"""gather from a memory-mapped table, cold and warm: python -m benchmarks.mapped [FOLDER]."""

import os
import statistics
import sys
import tempfile
import time
from functools import partial

import numpy as np

import tvm_vision_ops as tvo

from . import scenes
from .report import table

TABLE_BYTES, ROUNDS = 2 << 30, 3
CASES = [(64, 2_000), (64, 200_000), (512, 20_000), (1024, 200_000)]  # bytes in a row, and rows
CONTENDERS = {
    "numpy": partial(np.take, axis=0),
    "auto": tvo.gather,
    "sorted": partial(tvo.gather, sort=True),
    "unsorted": partial(tvo.gather, sort=False),
}


def seconds(gather, file, row_bytes, indices, *, is_cold):
    if is_cold:  # this drops only pages that no process has mapped
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    rows = np.memmap(file, "float32", "r").reshape(-1, row_bytes // 4)
    if not is_cold:
        gather(rows, indices)
    start = time.perf_counter()
    result = gather(rows, indices)
    elapsed = time.perf_counter() - start
    np.testing.assert_array_equal(result, rows[indices])
    return elapsed


def main(folder="."):
    rows = []
    with tempfile.TemporaryFile(dir=folder) as file:
        scenes.table(TABLE_BYTES // 64, 16).tofile(file)
        os.fsync(file.fileno())
        for row_bytes, count in CASES:
            indices = np.random.default_rng(count).integers(TABLE_BYTES // row_bytes, size=count)
            for is_cold in (False, True):
                measure = partial(
                    seconds, file=file, row_bytes=row_bytes, indices=indices, is_cold=is_cold
                )
                rounds = [
                    [measure(gather) for gather in CONTENDERS.values()] for _ in range(ROUNDS)
                ]
                times = [statistics.median(column) for column in zip(*rounds, strict=True)]
                name = f"{count} rows of {row_bytes} B, {'cold' if is_cold else 'warm'}"
                rows.append(
                    [name, f"**{times[0] / times[1]:.1f}x**", *(f"{t * 1e3:.2f}" for t in times)]
                )
    print("\n## gather from a mapped file of 2 GiB, in milliseconds\n")
    print(table(["case", "speed-up", *CONTENDERS], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
