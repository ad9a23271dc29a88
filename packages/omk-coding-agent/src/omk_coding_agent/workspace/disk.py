"""Reading and replacing the user's files.

Paths here have been resolved and checked. They are opened one part at a time without following
links, so a background job cannot swap a link in between the check and the use.
"""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

TEMPORARY = re.compile(r"(^|/)\.omk-[0-9a-f]{16}\.tmp$")
"""What a kill during `replace_file` leaves behind."""
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def open_folder(real: Path, *, create: bool = False) -> Iterator[int]:
    """A descriptor to pass as `dir_fd`."""
    folder = os.open("/", _FOLDER)
    try:
        for name in real.parts[1:]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            parent, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def open_file(real: Path) -> BinaryIO:
    """Open a regular file for reading. Anything else could block or never end, and is refused."""
    with open_folder(real.parent) as folder:
        return open(_open_regular(real.name or ".", os.O_RDONLY, folder), "rb")


def replace_file(real: Path, data: bytes, *, mode: int = 0o666) -> None:
    """Create or replace a file; a failure leaves the old content whole.

    An existing file keeps its mode, owner and hard links. `mode`, less the umask, is a new one's.
    """
    with open_folder(real.parent, create=True) as folder:
        try:
            existing = _open_regular(real.name or ".", os.O_RDWR, folder)
        except FileNotFoundError:
            _swap_in(folder, real.name, data, mode, like=None)
            return
        with open(existing, "r+b", buffering=0) as file:
            if os.fstat(existing).st_nlink == 1:
                try:
                    _swap_in(folder, real.name, data, 0o600, like=existing)
                    return
                except OSError as error:
                    # A closed folder, another owner or a mount point rules out a new file.
                    if error.errno not in (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY):
                        raise
            _overwrite(existing, file.readall(), data)


def _open_regular(name: str, flags: int, folder: int) -> int:
    _require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False))
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        _require_regular(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "It is a folder")
    if stat.S_ISLNK(status.st_mode):
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is a pipe, socket or device, not a regular file")


def _swap_in(folder: int, name: str, data: bytes, mode: int, like: int | None) -> None:
    temporary = f".omk-{os.urandom(8).hex()}.tmp"
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    try:
        _write_all(descriptor, data)
        if like is not None:
            _copy_metadata(like, descriptor)
            os.fsync(descriptor)  # or a power cut could take the old content with the new
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(temporary, dir_fd=folder)
        raise
    finally:
        os.close(descriptor)


def _copy_metadata(source: int, target: int) -> None:
    status = os.fstat(source)
    os.fchown(target, status.st_uid, status.st_gid)
    os.fchmod(target, stat.S_IMODE(status.st_mode))
    if sys.platform == "linux":
        with suppress(OSError):  # access lists and labels, where the file system has them
            for name in os.listxattr(source):
                os.setxattr(target, name, os.getxattr(source, name))


def _overwrite(descriptor: int, old: bytes, new: bytes) -> None:
    try:
        _write_all(descriptor, new)
    except OSError:
        os.ftruncate(descriptor, len(old))
        _write_all(descriptor, old)
        raise
    os.ftruncate(descriptor, len(new))


def _write_all(descriptor: int, data: bytes) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], written)
