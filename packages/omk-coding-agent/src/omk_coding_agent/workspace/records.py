"""What a snapshot holds, and how two of them differ."""

import hashlib
import json
import os
import stat
from typing import Literal

from omk_agent_core.records import Record


class Snapshot(Record, frozen=True):
    """Paths are relative to the workspace; those of folders end with a slash."""

    tree: str
    """The files that are not ignored."""
    large: dict[str, str] = {}
    """Stamps of the files that belong in `tree` but are too large, or cannot be read."""
    ignored_tree: str | None = None
    """The small ignored files."""
    ignored_large: dict[str, str] = {}
    """Stamps of the other ignored files, and of ignored folders that were not looked into."""
    empty_folders: tuple[str, ...] = ()

    @property
    def fingerprint(self) -> str:
        """Changes with any file that is not ignored. A stamped file counts by its stamp."""
        described = json.dumps([self.tree, self.large], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()

    @property
    def trees(self) -> list[str]:
        return [self.tree, self.ignored_tree] if self.ignored_tree else [self.tree]


class Version(Record, frozen=True):
    """One state of one path."""

    kind: Literal["file", "executable", "link", "stamp", "unknown"]
    """A `stamp` can be recognised but not restored. `unknown` lay in a folder not looked into."""
    id: str = ""


class Change(Record, frozen=True):
    path: str
    old: Version | None
    new: Version | None
    ignored: bool
    """The fingerprint did not see it."""

    @property
    def kind(self) -> Literal["added", "changed", "removed"]:
        return "changed" if self.old and self.new else "added" if self.new else "removed"


def stamp_of(status: os.stat_result) -> str:
    size = 0 if stat.S_ISDIR(status.st_mode) else status.st_size
    return f"{size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"
