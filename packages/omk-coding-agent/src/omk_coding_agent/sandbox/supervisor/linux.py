"""The Linux system calls that the standard library lacks."""

import ctypes
import os
import struct

NEW_MOUNT, NEW_IPC, NEW_USER, NEW_PID, NEW_NET = 1 << 17, 1 << 27, 1 << 28, 1 << 29, 1 << 30

_libc = ctypes.CDLL(None, use_errno=True)
# These numbers are the same on every architecture.
_SYSCALLS = {
    "open_tree": 428,
    "move_mount": 429,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
_SET_NAME, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 15, 36, 38
_CAPABILITY_VERSION = 0x20080522
# CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID: what root needs to work in a checkout that
# another user owns. None of them changes a mount or gets past a read-only one.
_ROOT_KEEPS = sum(1 << bit for bit in (0, 1, 3, 5, 6, 7))


def call(name: str, *arguments: int | str | bytes | None) -> int:
    values = [_to_c(argument) for argument in arguments]
    if name in _SYSCALLS:
        result: int = _libc.syscall(ctypes.c_long(_SYSCALLS[name]), *values)
    else:
        result = getattr(_libc, name)(*values)
    if result < 0:
        code = ctypes.get_errno()
        paths = (argument for argument in arguments if argument and isinstance(argument, str))
        raise OSError(code, f"{' '.join((name, *paths))}: {os.strerror(code)}")
    return result


def _to_c(value: int | str | bytes | None) -> ctypes.c_long | bytes | None:
    if isinstance(value, int):
        return ctypes.c_long(value)
    return os.fsencode(value) if isinstance(value, str) else value


def adopt_orphans() -> None:
    """Keep every descendant below this process, even one that detaches as a daemon."""
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_new_privileges() -> None:
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_privileges() -> None:
    """For good: with no new privileges, not even root gets them back from `exec`."""
    forbid_new_privileges()
    kept = 0
    if os.geteuid() == 0:
        with open("/proc/self/status", "rb") as status:
            kept = _ROOT_KEEPS & int(status.read().partition(b"CapPrm:")[2].split()[0], 16)
    header = struct.pack("Ii", _CAPABILITY_VERSION, 0)
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def rename_process(name: bytes) -> None:
    """So that a command's `pkill -f python` does not take this process for its own."""
    call("prctl", _SET_NAME, name, 0, 0, 0)
    start, end = map(int, _status_fields("self")[45:47])
    if end - start > len(name):
        ctypes.memmove(start, name.ljust(end - start, b"\0"), end - start)


def descendants() -> list[int]:
    """/proc must belong to the caller's own PID namespace."""
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            children.setdefault(int(_status_fields(pid)[1]), []).append(int(pid))
        except (OSError, IndexError):
            continue  # it has just ended
    found = [os.getpid()]
    for parent in found:
        found += children.pop(parent, ())
    return found[1:]


def _status_fields(pid: str) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb") as status:
        return status.read().rpartition(b")")[2].split()
