import os
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_coding_agent.storage import (
    FileLock,
    LineFile,
    LockedError,
    WriteError,
    decode_object,
    encode_json,
    write_atomic,
)
from session_samples import full_disk


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_file_and_its_new_folders_are_private(tmp_path):
    path = tmp_path / "a" / "b" / "file"
    write_atomic(path, b"secret")
    assert path.read_bytes() == b"secret"
    assert [mode(path), mode(path.parent), mode(path.parent.parent)] == [0o600, 0o700, 0o700]


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomic(link, b"new")
    assert (link.is_symlink(), target.read_text(), mode(target)) == (True, "new", 0o640)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomic(pipe, b"page")
    assert (pipe.is_fifo(), os.read(reader, 10)) == (True, b"page")
    os.close(reader)


def test_a_failed_replacement_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with full_disk(), pytest.raises(WriteError, match=r"file: No space left"):
        write_atomic(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_line_that_does_not_fit_leaves_no_trace_and_is_written_later(tmp_path):
    file = LineFile(tmp_path / "log")
    file.append(b"one")
    with full_disk(room=2), pytest.raises(WriteError):
        file.append(b"two")
    assert file.path.read_bytes() == b"one\n"
    file.append(b"three")
    file.close()
    assert file.path.read_bytes() == b"one\ntwo\nthree\n"


@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\udc80\udfff\n\u2028")))
def test_any_text_survives_as_one_line_of_utf8(text):
    line = encode_json({"text": text})
    assert "\n" not in line.decode()
    assert decode_object(line) == {"text": text}


def test_what_json_cannot_express_is_stored_as_valid_json():
    data = {"path": Path("/a"), "nan": float("nan"), "keys": {1: 2, "a": 3}, "lone": "\ud800"}
    assert decode_object(encode_json(data, sort_keys=True)) == {
        "path": "/a",
        "nan": None,
        "keys": {"1": 2, "a": 3},
        "lone": "\ud800",
    }


def test_a_lock_names_its_holder_and_dies_with_it(tmp_path):
    path = tmp_path / "lock"
    code = (
        "import pathlib, sys; from omk_coding_agent.storage import FileLock\n"
        "FileLock(pathlib.Path(sys.argv[1])).acquire(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(LockedError, match=f"process {holder.pid}"):
            FileLock(path, timeout=0).acquire()
        holder.kill()
    assert not FileLock(path).is_held()
    with FileLock(path, timeout=0):
        assert FileLock(path).is_held()
    assert not path.exists()


def test_holders_of_a_lock_never_overlap(tmp_path):
    (counter := tmp_path / "counter").write_text("0")

    def count():
        for _ in range(50):
            with FileLock(tmp_path / "lock"):
                counter.write_text(str(int(counter.read_text()) + 1))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counter.read_text() == "200"
