"""The one way in which a user's file is written."""

from __future__ import annotations

import glob
import os
import shutil
import socket
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil


def destination(path: str | os.PathLike[str]) -> Path:
    """The file that `path` leads to, through links. Raises unless it could be replaced."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder, a pipe or a device")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str], name: str = "draft") -> Iterator[Path]:
    """A draft to write, which then takes the place and the mode of `path` in one step.

    Drafts that killed processes have left in that folder are removed.
    """
    target, prefix = destination(path), f".tvo-draft-{socket.gethostname()}-"
    for stale in target.parent.glob(f"{glob.escape(prefix)}*"):
        owner = stale.name.removeprefix(prefix).partition(".")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}.", dir=target.parent) as folder:
        (draft := Path(folder, name)).touch()
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file)
        draft.chmod(mode)
        draft.replace(target)
