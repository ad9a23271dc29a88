"""Files that survive a crash and stay private: atomic writes, and a lock between processes."""

import fcntl
import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

_LOCK_POLL_SECONDS = 0.01


class StorageError(Exception):
    """Something could not be stored or read back. The message names the file and the cause."""


class WriteError(StorageError):
    """A write failed, on a full disk for example. What was stored before it is intact."""

    def __init__(self, path: Path, cause: OSError) -> None:
        super().__init__(f"Could not write {path}: {cause.strerror or cause}.")
        self.path = path
        self.errno = cause.errno


class LockedError(StorageError):
    def __init__(self, path: Path, pid: int | None) -> None:
        super().__init__(f"{path} is held by {f'process {pid}' if pid else 'another process'}.")
        self.path = path
        self.pid = pid


def make_private_dir(path: Path) -> Path:
    """Create the folder and its missing parents for this user alone. Existing ones are kept."""
    if not path.is_dir():
        make_private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: Path, flags: int) -> int:
    """A descriptor for the file, which is created for this user alone if it is missing."""
    make_private_dir(path.parent)
    return os.open(path, flags | os.O_CREAT, 0o600)


def sync_dir(path: Path) -> None:
    """Make the names in a folder durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomic(path: Path, data: bytes) -> None:
    """Replace the file durably: a reader, or a crash, sees all of the old or all of the new.

    A symlink is written through, and an existing file keeps its mode. A new one is private.
    """
    target = path.resolve()
    temporary = target.with_name(f".omk-{os.urandom(8).hex()}.tmp")
    try:
        with open(open_private(temporary, os.O_WRONLY | os.O_EXCL), "wb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
        sync_dir(target.parent)
    except OSError as error:
        with suppress(OSError):
            temporary.unlink()
        raise WriteError(path, error) from error


class FileLock:
    """Excludes other holders of the same `path`, in this process too.

    The kernel frees it when its holder dies, so there are no stale locks to break. `path` is a
    file of the lock's own, such as `trust.json.lock`, and is removed on release.
    """

    def __init__(self, path: Path, *, timeout: float = 10.0) -> None:
        self.path = path
        self._timeout = timeout
        self._descriptor: int | None = None

    def acquire(self) -> None:
        """Wait up to `timeout` seconds for it, then raise `LockedError`."""
        deadline = time.monotonic() + self._timeout
        try:
            while not self._try_acquire():
                if time.monotonic() >= deadline:
                    raise LockedError(self.path, self._holder())
                time.sleep(_LOCK_POLL_SECONDS)
        except OSError as error:
            raise WriteError(self.path, error) from error

    def release(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                self.path.unlink()
            os.close(self._descriptor)
            self._descriptor = None

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _try_acquire(self) -> bool:
        while self._descriptor is None:
            descriptor = open_private(self.path, os.O_RDWR)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                os.close(descriptor)
                if isinstance(error, BlockingIOError):
                    return False
                raise
            if os.fstat(descriptor).st_nlink == 0:  # released, and removed, since we opened it
                os.close(descriptor)
                continue
            self._descriptor = descriptor
        with suppress(OSError):  # the number only serves a message; a full disk must not block
            os.pwrite(self._descriptor, b"%10d" % os.getpid(), 0)
        return True

    def _holder(self) -> int | None:
        try:
            return int(self.path.read_bytes())
        except (OSError, ValueError):
            return None
