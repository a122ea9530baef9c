"""Threads, affinity, the environment and exit, each in a process of its own with TVM's defaults."""

import os
import subprocess
import sys

import pytest

from tvm_vision_ops.core import cpus

START = """
import atexit, os, threading, time, numpy as np, psutil, tvm, tvm_vision_ops as tvo
x, process = np.ones(1 << 21, "int32"), psutil.Process()
def call():
    assert tvo.cumsum(x)[-1] == x.size
def in_a_thread(**options):
    (thread := threading.Thread(**options)).start()
    return thread
"""
SCRIPTS = {
    "the caller's affinity and environment stay": """
        before = os.sched_getaffinity(0), dict(os.environ)
        call(), in_a_thread(target=call).join()
        assert before == (os.sched_getaffinity(0), dict(os.environ))""",
    "no thread leaves the allowed CPUs": """
        allowed, others = {max(os.sched_getaffinity(0))}, {t.id for t in process.threads()}
        os.sched_setaffinity(0, allowed)
        call(), in_a_thread(target=call).join()
        for thread in {os.getpid()} | {t.id for t in process.threads()} - others:
            assert os.sched_getaffinity(thread) == allowed""",
    "threads stay few, and go to sleep": """
        call(), in_a_thread(target=call).join()
        before = process.num_threads()
        for _ in range(100):
            in_a_thread(target=call).join()
        assert process.num_threads() <= before + 1
        busy = (process.cpu_percent(0.3) for _ in range(100))
        assert any(percent < 5 for percent in busy)""",
    "a daemon thread may be in a call at exit": """
        call()
        in_a_thread(target=lambda: [call() for _ in range(10**6)], daemon=True)
        time.sleep(0.2)""",
    "threads and exit handlers may outlive the main thread": """
        atexit.register(call)
        in_a_thread(target=call).join()
        in_a_thread(target=lambda: (time.sleep(0.3), call()))""",
    "a child may call after its parent used TVM's pool": """
        tvm.runtime.num_threads()
        assert os.waitpid(os.fork() or os._exit(call() or 0), 0)[1] == 0""",
}


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.parametrize("chosen", [{}, {"OMP_NUM_THREADS": "1"}], ids=["default", "one"])
def test_the_package_is_a_guest(name, chosen):
    others = {k: v for k, v in os.environ.items() if not k.startswith(("TVM_", "OMP_"))}
    command = [sys.executable, "-Wignore", "-c", f"{START}if 1:{SCRIPTS[name]}"]
    done = subprocess.run(command, env=others | chosen, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/pod/own", {"pod/cpu.max": "50000 100000", "pod/own/cpu.max": "max 100000"}),
        ("4:cpu:/elsewhere", {"cpu/cpu.cfs_quota_us": "100", "cpu/cpu.cfs_period_us": "100"}),
    ],
)
def test_a_cgroups_quota_limits_the_threads(membership, limits, tmp_path, monkeypatch):
    for name, text in (limits | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.delenv("TVM_NUM_THREADS")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    monkeypatch.setattr(cpus, "allowed", lambda: set(range(8)))
    monkeypatch.setattr(cpus, "CGROUPS", tmp_path)
    monkeypatch.setattr(cpus, "MEMBERSHIP", tmp_path / "membership")
    assert cpus.cores() == 1
