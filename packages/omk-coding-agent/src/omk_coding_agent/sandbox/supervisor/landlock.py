"""Landlock: a list of what a process may do to file content, and nothing more."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress

from .linux import call, forbid_new_privileges
from .wire import LandlockRules

_WRITE_FILE, _READ_FILE, _TRUNCATE, _CONNECT_UNIX = 1 << 1, 1 << 2, 1 << 14, 1 << 16
_CHANGE_FOLDERS = sum(1 << bit for bit in range(4, 14))
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ABSTRACT_SOCKETS = 1
_PATH_BENEATH = 1
_DEVICES = ("null", "zero", "full", "tty", "ptmx", "pts", "shm")
# The first versions that control truncation, abstract sockets and sockets with a path.
_OLDEST, _SCOPES, _SOCKET_PATHS = 3, 6, 9


def confine(rules: LandlockRules) -> None:
    version = _version()
    if version < _OLDEST:
        raise OSError("this kernel lacks Landlock 3 (Linux 6.2)")
    handled = _WRITE_FILE | _READ_FILE | _TRUNCATE | _CHANGE_FOLDERS
    if version >= _SOCKET_PATHS:
        handled |= _CONNECT_UNIX
    ruleset = _create(handled, _ABSTRACT_SOCKETS if version >= _SCOPES else 0)
    for path in (*rules["visible"], *_all_but("/", rules["hidden"])):
        _allow(ruleset, path, _READ_FILE)
    for path in (*rules["writable"], *(f"/dev/{name}" for name in _DEVICES)):
        _allow(ruleset, path, handled & ~_MAKE_DEVICES)
    _enforce(ruleset)


def shut_out_abstract_sockets() -> None:
    """They belong to a network namespace, so they would come along with the host's network."""
    if _version() >= _SCOPES:
        _enforce(_create(0, _ABSTRACT_SOCKETS))


def _version() -> int:
    try:
        return call("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def _create(handled: int, scopes: int) -> int:
    attributes = struct.pack("3Q", handled, 0, scopes)
    return call("landlock_create_ruleset", attributes, len(attributes), 0)


def _enforce(ruleset: int) -> None:
    forbid_new_privileges()
    call("landlock_restrict_self", ruleset, 0)


def _allow(ruleset: int, path: str, rights: int) -> None:
    with suppress(FileNotFoundError, PermissionError):
        entry = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        if not stat.S_ISDIR(os.fstat(entry).st_mode):
            rights &= ~_CHANGE_FOLDERS
        call("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, entry), 0)
        os.close(entry)


def _all_but(path: str, hidden: list[str]) -> Iterator[str]:
    """Landlock cannot deny, so allow everything that lies beside the way to a hidden path."""
    if path in hidden:
        return
    below = [other for other in hidden if other.startswith(path.rstrip("/") + "/")]
    if not below:
        yield path
        return
    with suppress(OSError):
        for name in os.listdir(path):
            yield from _all_but(os.path.join(path, name), below)
