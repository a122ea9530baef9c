"""Compiled kernels, kept on disk as shared libraries so that other processes need not build them.

An entry is named after everything that shapes its code, and ends in a checksum. Entries are
disposable: whatever goes wrong with one, the kernel is built again.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import platformdirs
import tvm

from . import strategy

MAX_BYTES = 1 << 30
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def library(key: object, build: Callable[[], Any]) -> Any:
    """The runtime module that `build` makes, from the cache if it has been built before."""
    return entry(
        key, build, lambda module, path: module.export_library(path), tvm.runtime.load_module
    )


def entry[T](
    key: object, build: Callable[[], T], save: Callable[[T, str], object], load: Callable[[str], T]
) -> T:
    """What `build` makes, kept as the library that `save` writes and `load` reads.

    `repr(key)` must tell it from all else that this installation could build.
    """
    if (folder := _folder()) is None:
        return build()
    path = folder / f"{hashlib.sha256(repr((_installation(), key)).encode()).hexdigest()}.so"
    with contextlib.suppress(OSError, RuntimeError, ValueError):
        return load(_verified(path))
    built = build()
    with contextlib.suppress(OSError, RuntimeError, ValueError):  # such as no room, or no linker
        _store(functools.partial(save, built), path)
        _evict(folder)
        return load(_verified(path))
    return built


def _folder() -> Path | None:
    """None if the cache is off, or if another user could put code there."""
    name = os.environ.get("TVO_CACHE_DIR", platformdirs.user_cache_dir("tvm_vision_ops"))
    if not name or os.name != "posix":
        return None
    try:
        (folder := Path(name).resolve()).mkdir(0o700, parents=True, exist_ok=True)
        own, *parents = (path.stat() for path in (folder, *folder.parents))
    except OSError:
        return None
    is_safe = _is_private(own) and all(
        _is_private(parent) or (parent.st_uid == 0 and parent.st_mode & stat.S_ISVTX)
        for parent in parents
    )
    return folder if is_safe else None


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def covers(schedule: object) -> bool:
    """Whether entries are named after its source. One from a user's own script is in no pack."""
    schedule = schedule.func if isinstance(schedule, functools.partial) else schedule
    return schedule is None or str(schedule.__module__).partition(".")[0] in _packages()


@functools.cache
def _packages() -> list[str]:
    strategy.load_packs()
    packs = metadata.entry_points(group="tvm_vision_ops.schedules")
    return sorted({"tvm_vision_ops", *(pack.module.partition(".")[0] for pack in packs)})


@functools.cache
def _installation() -> str:
    """A digest of this package's source, of its schedule packs', and of the compiler's versions."""
    versions = tvm.__version__, tvm.__file__, tvm.target.codegen.llvm_version_major()
    digest = hashlib.sha256(repr(versions).encode())
    for name in _packages():
        top = Path(sys.modules[name].__file__ or "")
        for source in sorted(_sources(top.parent)) if top.stem == "__init__" else [top]:
            digest.update(source.read_bytes())
    return digest.hexdigest()


def _sources(folder: Path) -> list[Path]:
    """With the tables of tested nodes, and the tuning records that apply by default."""
    return [path for pattern in ("*.py", "*.json", "*.log") for path in folder.rglob(pattern)]


def _verified(path: Path) -> str:
    content = path.read_bytes()
    if hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() != content[-_CHECKSUM_BYTES:]:
        raise OSError(f"{path} is damaged")
    with contextlib.suppress(OSError):
        os.utime(path, ns=(time.time_ns(),) * 2)  # eviction goes by this date
    return str(path)


def _store(save: Callable[[str], object], path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        save(str(draft := Path(scratch, path.name)))
        content = draft.read_bytes()
        draft.write_bytes(content + hashlib.sha256(content).digest())  # loaders ignore the tail
        draft.replace(path)


def _evict(folder: Path) -> None:
    """Removes the least recently used entries that do not fit."""
    entries = [(path.stat(), path) for path in folder.glob("[0-9a-f]" * 64 + ".so")]
    room = MAX_BYTES
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (room := room - status.st_size) < 0:
            path.unlink(missing_ok=True)
