"""Which ignored files a snapshot keeps: small ones such as `.env`, not `node_modules`."""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from omk_coding_agent.workspace.records import stamp_of

MAX_FILE_BYTES = 1 << 20
MAX_TOTAL_BYTES = 32 << 20
MAX_FOLDER_ENTRIES = 200
MAX_FILES = 2000
BY_PRODUCTS = """
    __pycache__/ .*_cache/ .hypothesis/ htmlcov/ .nyc_output/ lcov-report/ **/coverage/tmp/
    .coverage .coverage.* coverage.xml coverage-final.json clover.xml lcov.info junit.xml
    node_modules/ .venv/ /venv/ **/lib/python3*/site-packages/ .tox/ .nox/ *.egg-info/
""".split()
"""What test runners and installers leave. These are ignored below all of the user's own rules."""
_CACHE = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.hypothesis|htmlcov|\.nyc_output)/$")


def is_cache(folder: str) -> bool:
    """Tools rewrite these on every run, and nobody wants them back."""
    return bool(_CACHE.search(folder))


class IgnoredFiles:
    """Sorts what git does not hold into files to keep, things to stamp, and empty folders."""

    def __init__(self, workspace: Path, paths: list[str], wanted: Callable[[str], bool]) -> None:
        self.kept: list[str] = []
        self.stamps: dict[str, str] = {}
        self.empty_folders: list[str] = []
        self.size = 0
        self._workspace = workspace
        self._wanted = wanted
        # What is near the top gets the room first: that is where a person's own files are.
        for path in sorted(filter(wanted, paths), key=lambda path: (path.count("/"), path)):
            for found in self._expand(path):
                self._take(found)

    def _expand(self, path: str) -> list[str]:
        """All that a small folder holds; a large one stands for itself."""
        files, empty, waiting, entries = [], [], [path], 0
        while waiting:
            current = waiting.pop()
            if not current.endswith("/") or is_cache(current):
                files.append(current)
                continue
            names = self._names(current)
            if names is None or (entries := entries + len(names)) > MAX_FOLDER_ENTRIES:
                return [path]
            empty += [] if names else [current]
            waiting += filter(self._wanted, (current + name for name in names if name != ".git/"))
        self.empty_folders += empty
        return files

    def _names(self, folder: str) -> list[str] | None:
        with suppress(OSError), os.scandir(self._workspace / folder) as entries:
            listed = zip(entries, range(MAX_FOLDER_ENTRIES + 1), strict=False)
            return sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e, _ in listed)
        return None

    def _take(self, path: str) -> None:
        try:
            status = os.lstat(self._workspace / path)
        except OSError:
            return
        room = min(MAX_FILE_BYTES, MAX_TOTAL_BYTES - self.size)
        fits = status.st_size <= room and len(self.kept) < MAX_FILES
        if fits and is_storable(f"{self._workspace}/{path}", status):
            self.kept.append(path)
            self.size += status.st_size
        else:
            self.stamps[path] = "cache" if is_cache(path) else stamp_of(status)


def is_storable(path: str, status: os.stat_result) -> bool:
    if stat.S_ISLNK(status.st_mode):
        return True
    return stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)
