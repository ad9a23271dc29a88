"""Path lists in settings: globs, `!glob` to exclude, `+path` to force in, `-path` to force out."""

import glob
import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path


def expand_path_list(entries: Sequence[str], base: Path) -> list[Path]:
    """The files and folders that the list adds, before its exclusions."""
    found: list[Path] = []
    for entry in entries:
        if not entry.startswith(("!", "-")):
            path = os.path.normpath(base / os.path.expanduser(entry.removeprefix("+")))
            matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
            found += map(Path, sorted(matches))
    return found


def missing_entries(entries: Sequence[str]) -> list[str]:
    """The plain paths of a list of absolute entries that do not exist."""
    paths = (entry.removeprefix("+") for entry in entries if not entry.startswith(("!", "-")))
    return [path for path in paths if not glob.has_magic(path) and not os.path.exists(path)]


def is_excluded(path: Path, entries: Sequence[str]) -> bool:
    """Whether a list of absolute entries drops `path`, by itself or by a folder above it."""
    names = [str(each) for each in (path, *path.parents)]
    if any(f"-{name}" in entries for name in names):
        return True
    if any(f"+{name}" in entries for name in names):
        return False
    patterns = [entry[1:] for entry in entries if entry.startswith("!")]
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
