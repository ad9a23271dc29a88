"""`source-add.lock`, the file by which OKF Harness 0.8 keeps registrations apart.

We hold it during a registration so that both programs can share a workspace. Unlike the write
lock it outlives a killed holder, so every writer of ours clears one that is abandoned.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okf_harness_core.clock import timestamp
from okf_harness_core.config import Config
from okf_harness_core.files import inside
from okf_harness_core.lock import POLL_INTERVAL

# Past this age, in seconds, a living process with the holder's number is some other process.
MAX_AGE = 120
# A holder creates the file and then fills it.
MAX_AGE_UNFILLED = 1
_WRITER = "okf-harness-core"


def marker_path(config: Config) -> Path:
    return inside(config.root, config.beside_manifest("")) / "source-add.lock"


def wait_until_clear(config: Config) -> None:
    """Return once no other program is registering a source. Needs the write lock."""
    path = marker_path(config)
    while os.path.lexists(path):
        if _is_abandoned(path):
            path.unlink(missing_ok=True)
        else:
            time.sleep(POLL_INTERVAL)


@contextmanager
def holding_marker(config: Config) -> Iterator[None]:
    path = marker_path(config)
    holder = {"pid": os.getpid(), "created_at": timestamp(), "writer": _WRITER}
    while True:
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(json.dumps(holder) + "\n")
            break
        except FileExistsError:
            wait_until_clear(config)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _is_abandoned(path: Path) -> bool:
    try:
        age = abs(time.time() - path.lstat().st_mtime)
    except FileNotFoundError:
        return False
    try:
        holder = json.loads(path.read_bytes())
        # A holder of our own kind would have the write lock, which we have.
        return holder.get("writer") == _WRITER or age > MAX_AGE or not _is_alive(holder["pid"])
    except (OSError, ValueError, LookupError, AttributeError, TypeError, OverflowError):
        return age > MAX_AGE_UNFILLED


def _is_alive(pid: int) -> bool:
    if sys.platform == "win32":
        import ctypes

        # os.kill(pid, 0) would send Ctrl-C there.
        query_limited_information = 0x1000
        handle = ctypes.windll.kernel32.OpenProcess(query_limited_information, False, pid)
        return bool(handle and ctypes.windll.kernel32.CloseHandle(handle))
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    return pid > 0
