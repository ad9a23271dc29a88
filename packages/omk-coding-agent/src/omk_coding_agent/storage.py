"""Files that survive a crash and stay private: atomic writes, line logs and a lock."""

import codecs
import fcntl
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import msgspec

_LOCK_POLL_SECONDS = 0.01
# A tool's details may hold anything; what JSON cannot express is stored as its text.
_encode = msgspec.json.Encoder(enc_hook=str).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=str, order="sorted").encode


class StorageError(Exception):
    """Something could not be stored or read back. The message names the file and the cause."""


class WriteError(StorageError):
    """A write failed, on a full disk for example. What was stored before it is intact."""

    def __init__(self, path: Path, cause: OSError) -> None:
        super().__init__(f"Could not write {path}: {cause.strerror or cause}.")
        self.path = path
        self.errno = cause.errno


class ReadError(StorageError):
    def __init__(self, path: Path, cause: OSError) -> None:
        super().__init__(f"Could not read {path}: {cause.strerror or cause}.")
        self.path = path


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
        if path.is_char_device() or path.is_fifo():  # /dev/null must not be replaced
            path.write_bytes(data)
            return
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


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ReadError(path, error) from error


def encode_json(value: object, *, sort_keys: bool = False) -> bytes:
    """Compact JSON on one line, of plain data and records."""
    try:
        return _encode_sorted(value) if sort_keys else _encode(value)
    except (UnicodeEncodeError, TypeError):  # a lone surrogate, or keys that do not sort
        plain = msgspec.to_builtins(value, enc_hook=str, str_keys=True)
        finite = json.loads(json.dumps(plain), parse_constant=lambda _: None)
        return json.dumps(finite, separators=(",", ":"), sort_keys=sort_keys).encode()


def decode_object(line: bytes) -> dict[str, Any] | None:
    """The JSON object on this line; `None` if it holds anything else."""
    try:
        try:
            value = msgspec.json.decode(line)
        except msgspec.DecodeError:  # msgspec refuses lone surrogates
            value = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def split_lines(data: bytes) -> tuple[list[bytes], bytes]:
    """The lines of a JSON-lines file, and the torn write at its end if there is one."""
    lines = data.removeprefix(codecs.BOM_UTF8).split(b"\n")
    if decode_object(lines[-1]) is not None:  # whole, but for the newline
        return lines, b""
    return lines[:-1], lines[-1]


class LineFile:
    """Appends whole lines to a file that nobody else is writing.

    A line that cannot be written leaves no trace in the file and waits, in order, for the next
    `append` or `sync`: after a full disk, writing simply goes on.
    """

    def __init__(self, path: Path, torn_tail: bytes = b"") -> None:
        self.path = path
        self.torn_tail = torn_tail
        """The unfinished line that the file ends in. It is set aside before the next write."""
        self._waiting: list[bytes] = []
        self._descriptor: int | None = None
        self._unsynced = False
        self._name_unsynced = False

    def append(self, line: bytes) -> None:
        """Once this returns, the line survives the death of the process."""
        self._waiting += (line, b"\n")
        self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        try:
            self._write(self._open(), b"".join(self._waiting))
        except OSError as error:
            raise WriteError(self.path, error) from error
        self._waiting.clear()
        self._unsynced = True

    def sync(self) -> None:
        """Once this returns, every line survives a power cut. Free when nothing is new."""
        self.flush()
        if self._unsynced:
            try:
                os.fsync(self._open())
                if self._name_unsynced:
                    sync_dir(self.path.parent)
            except OSError as error:
                raise WriteError(self.path, error) from error
            self._unsynced = self._name_unsynced = False

    def quarantine_tail(self, label: str | None = None) -> None:
        """Move the torn tail, if any, to a file of its own."""
        if self.torn_tail:
            write_atomic(_quarantine_path(self.path, label), self.torn_tail)
            try:
                os.truncate(self.path, self.path.stat().st_size - len(self.torn_tail))
            except OSError as error:
                raise WriteError(self.path, error) from error
            self.torn_tail = b""

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        if self._descriptor is None:
            self.quarantine_tail()
            self._descriptor = open_private(self.path, os.O_RDWR | os.O_APPEND)
            size = os.fstat(self._descriptor).st_size
            self._name_unsynced |= size == 0
            if size and os.pread(self._descriptor, 1, size - 1) != b"\n":
                self._waiting.insert(0, b"\n")
        return self._descriptor

    @staticmethod
    def _write(descriptor: int, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += os.write(descriptor, data[written:])
        except OSError:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
            raise


def quarantine(path: Path) -> Path:
    """Move a damaged file out of the way, and return where it is kept."""
    try:
        return path.rename(_quarantine_path(path, None))
    except OSError as error:
        raise WriteError(path, error) from error


def _quarantine_path(path: Path, label: str | None) -> Path:
    return path.with_name(f"{path.name}.quarantine-{label or os.urandom(6).hex()}")


@contextmanager
def temp_folder(agent_dir: Path) -> Iterator[Path]:
    """It is removed when the block is left or, after a kill, when the next one is made."""
    folder = Path(tempfile.gettempdir(), f"omk-{os.urandom(6).hex()}")
    lock = FileLock(agent_dir / "temp" / f"{folder.name}.lock")
    with suppress(StorageError):  # the agent folder may be read-only
        lock.acquire()
        remove_abandoned(folder.parent, lock.path.parent)
    try:
        folder.mkdir(mode=0o700)
        yield folder
    finally:
        remove_folder(folder)
        lock.release()


def remove_abandoned(parent: Path, locks: Path) -> None:
    """Remove each folder NAME whose NAME.lock nobody holds: its process was killed."""
    for file in locks.glob("*.lock"):
        with suppress(LockedError), FileLock(file, timeout=0):
            remove_folder(parent / file.stem)


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and not folder.is_symlink():  # tools leave read-only folders
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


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
        """Wait up to `timeout` seconds, then raise `LockedError`. Its holder may ask again."""
        deadline = time.monotonic() + self._timeout
        try:
            while not self._try_acquire():
                if time.monotonic() >= deadline:
                    raise LockedError(self.path, self._holder())
                time.sleep(_LOCK_POLL_SECONDS)
        except OSError as error:
            raise WriteError(self.path, error) from error

    def is_held(self) -> bool:
        """Whether anyone holds it at this moment. Nothing is written."""
        try:
            with self.path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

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
