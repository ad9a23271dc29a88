"""What is on the disk right now: every file's name, and a stamp that changes when it does."""

import os
import stat
import sys
import time
import unicodedata
from functools import cached_property
from pathlib import Path

from okf_harness_core.documents.page import Link

UNTRUSTED = -1
"""The stamp of a file that must be read to be known. No hash is ever -1."""

MAX_FOLDER_DEPTH = 64

_SECOND = 1_000_000_000


def stamp(status: os.stat_result, now: int) -> int:
    """A file that changed within one tick of the clock could change again and look the same."""
    changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    tick = _SECOND // 10 if changed % (_SECOND // 100) else 2 * _SECOND
    if changed > now - tick:
        return UNTRUSTED
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def stamp_of_file(path: str) -> int | None:
    """None if there is no regular file there."""
    now = time.time_ns()
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return UNTRUSTED
    return stamp(status, now) if stat.S_ISREG(status.st_mode) else None


class Tree:
    """The files under a folder by POSIX path, leaving out dot-paths and symbolic links.

    Those that end in `suffix` are in `stamps` and the rest in `others`. `failures` gives the
    reason for each path that could not be looked at, the folder itself being "". `symlinks`
    are those that stand where a folder or a stamped file might.
    """

    def __init__(self, folder: Path, suffix: str = "") -> None:
        self.folder = folder
        self.stamps: dict[str, int] = {}
        self.others: set[str] = set()
        self.folders: set[str] = set()
        self.failures: dict[str, str] = {}
        self.symlinks: list[str] = []
        pending = [""]
        while pending:
            prefix = pending.pop()
            try:
                pending += self._scan(prefix, suffix)
            except OSError as error:
                if not (prefix and isinstance(error, FileNotFoundError)):
                    self.failures[prefix.removesuffix("/")] = error.strerror or "unknown error"

    def _scan(self, prefix: str, suffix: str) -> list[str]:
        folders = []
        now = time.time_ns()
        with os.scandir(self.folder / prefix) as entries:
            for entry in entries:
                name = entry.name
                if name[0] == ".":
                    continue
                if not name.isascii() and (shown := _printable(name)) != name:
                    self.failures[prefix + shown] = "its name is not UTF-8"
                elif entry.is_dir(follow_symlinks=False):
                    if prefix.count("/") >= MAX_FOLDER_DEPTH:
                        self.failures[prefix + name] = f"it is over {MAX_FOLDER_DEPTH} folders deep"
                        continue
                    folders.append(f"{prefix}{name}/")
                    self.folders.add(prefix + name)
                elif not name.endswith(suffix):
                    self.others.add(prefix + name)
                    if entry.is_symlink() and os.path.isdir(entry.path):
                        self.symlinks.append(prefix + name)
                elif entry.is_file(follow_symlinks=False):
                    try:
                        self.stamps[prefix + name] = stamp(entry.stat(follow_symlinks=False), now)
                    except OSError:  # Reading it will tell whether it is gone or forbidden.
                        self.stamps[prefix + name] = UNTRUSTED
                elif entry.is_symlink():
                    self.symlinks.append(prefix + name)
        return folders

    def find(self, path: str) -> str | None:
        """The file's name on disk, which may be in another Unicode normal form."""
        if path in self.stamps or path in self.others:
            return path
        return None if path.isascii() else self._by_nfc.get(unicodedata.normalize("NFC", path))

    def resolve(self, link: Link) -> str | None:
        """The first file that a link can mean. A wikilink may name a page in any folder."""
        for candidate in link.candidates:
            if found := self.find(candidate):
                return found
        if link.kind != "wikilink":
            return None
        name = _name_key(link.written.partition("#")[0].strip())
        return self._by_name.get(f"{name}.md") or self._by_name.get(name)

    @cached_property
    def _by_nfc(self) -> dict[str, str]:
        paths = sorted(path for path in (*self.stamps, *self.others) if not path.isascii())
        return {unicodedata.normalize("NFC", path): path for path in paths}

    @cached_property
    def _by_name(self) -> dict[str, str]:
        deepest_first = sorted((*self.stamps, *self.others), key=lambda p: (-p.count("/"), p))
        return {_name_key(path): path for path in deepest_first}


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def _name_key(path: str) -> str:
    return unicodedata.normalize("NFC", path.rpartition("/")[2]).casefold()
