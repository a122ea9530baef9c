"""How many threads this process should compute with, and where."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """`TVM_NUM_THREADS`. Or else `OMP_NUM_THREADS` or the physical cores, as far as are granted."""
    ours, openmp = (_count(f"{name}_NUM_THREADS") for name in ("TVM", "OMP"))
    return ours or min(openmp or psutil.cpu_count(logical=False) or 1, len(allowed()), *_quotas())


def allowed() -> set[int]:
    """The process's CPUs, whichever thread asks."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(os.getpid())
    return set(range(os.cpu_count() or 1))


def _count(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _quotas() -> Iterator[int]:
    """Of this process's cgroup and of those above it, in CPUs."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(path.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # such as for "max"
                texts = ((CGROUPS / controllers / folder / name).read_text() for name in files)
                quota, period = map(int, " ".join(texts).split())
                if quota > 0:
                    yield math.ceil(quota / period)
