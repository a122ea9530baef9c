"""How a user's file is replaced."""

import os
import stat

import pytest

from tvm_vision_ops.core import files


def write(path, text="new"):
    with files.replacing(path) as draft:
        draft.write_text(text)


def test_a_link_and_a_mode_are_kept(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    write(link)
    assert link.is_symlink() and real.read_text() == "new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_pipe_is_left_alone(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="a pipe"):
        write(pipe)
    assert pipe.is_fifo()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_writers_draft_goes_and_a_living_ones_stays(tmp_path):
    if not (child := os.fork()):
        with files.replacing(tmp_path / "a"):
            os._exit(0)
    os.waitpid(child, 0)
    assert len(list(tmp_path.iterdir())) == 1
    with files.replacing(tmp_path / "b"):
        write(tmp_path / "c")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c"]
