"""Decide whether a path is among those that a patch may write."""

import posixpath
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def paths_outside(paths: Iterable[str], scope: Iterable[str]) -> list[str]:
    """The paths that no entry covers. An entry is a file, a directory or a glob."""
    patterns = [_pattern(entry) for entry in scope]
    return [
        path
        for path in paths
        # A backslash is a separator on one system and part of a name on another: both must do.
        if not all(
            any(_matches(_segments(reading), pattern) for pattern in patterns)
            for reading in {path, path.replace("\\", "/")}
        )
    ]


def _segments(path: str) -> list[str]:
    """The path's names. That of an absolute path begins with an empty one."""
    normal = posixpath.normpath(unicodedata.normalize("NFC", path))
    return [] if normal == "." else normal.rstrip("/").split("/")


def _pattern(entry: str) -> list[str]:
    may_be_directory = entry.endswith("/") or not any(mark in entry for mark in "*?")
    return _segments(entry) + (["**"] if may_be_directory else [])


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    if not names or names[0] == ".." or (names[0] == "") != (pattern[0] == ""):
        return False
    consumed = {0}  # How many names the pattern so far can have matched.
    for part in pattern:
        if part == "**":
            consumed = set(range(min(consumed), len(names) + 1))
        else:
            # Equality comes first for real names with brackets, such as `[id]`.
            consumed = {
                count + 1
                for count in consumed
                if count < len(names) and (names[count] == part or fnmatchcase(names[count], part))
            }
        if not consumed:
            return False
    return len(names) in consumed
