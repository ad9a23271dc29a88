"""One writer at a time. The system releases the lock when its holder dies, however it dies."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okf_harness_core.errors import OkfError
from okf_harness_core.files import CACHE_DIR, inside

PATIENCE = 600.0
"""Seconds to wait for another writer: enough for it to copy a source of many gigabytes."""
POLL_INTERVAL = 0.01

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True
else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


@contextmanager
def write_lock(
    root: Path, busy_code: str = "WORKSPACE_BUSY", patience: float | None = None
) -> Iterator[int]:
    """Wait for the workspace's lock and hold it. It is not re-entrant.

    Yields the descriptor, which a child process can inherit to keep the lock if we die first.
    """
    path = inside(root, f"{CACHE_DIR}/write.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + (PATIENCE if patience is None else patience)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise OkfError(
                    busy_code,
                    "Another command is still writing to this workspace.",
                    hint="Let it finish, then run this command again.",
                )
            time.sleep(POLL_INTERVAL)
        yield descriptor
    finally:
        os.close(descriptor)
