"""Putting files back, each only if it is still as the prompt left it."""

import hashlib
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from omk_coding_agent.workspace.disk import open_file, open_folder, replace_file
from omk_coding_agent.workspace.records import stamp_of
from omk_coding_agent.workspace.snapshots import Change, Snapshot, Snapshots, Version


class Restoration:
    """Takes the workspace from one snapshot to another. The lists say how each path fared."""

    def __init__(self, snapshots: Snapshots, copies: Path, *, into: Path | None = None) -> None:
        """`into` is a folder to change in place of the one that the snapshots are of."""
        self.restored: list[str] = []
        self.removed: list[str] = []
        self.changed_since: list[str] = []
        self.not_restored: dict[str, str] = {}
        self._snapshots = snapshots
        self._workspace = into or snapshots.workspace
        self._copies = copies

    def obstacles(self, changes: list[Change]) -> dict[str, str]:
        """The paths that `run` would leave as they are, each with the reason. Writes nothing."""
        moved = [
            change.path
            for change in filter(self._is_possible, changes)
            if not (self._holds(change.path, change.old) or self._holds(change.path, change.new))
        ]
        return dict.fromkeys(moved, "changed meanwhile") | self.not_restored

    async def run(
        self, changes: list[Change], source: Snapshot, goal: Snapshot, doubtful: Iterable[str]
    ) -> None:
        """`changes` lead from `source` to `goal`. `doubtful` paths count as changed since."""
        doubtful = set(doubtful)
        pending = [change for change in changes if self._is_possible(change)]
        pending = [change for change in pending if not self._holds(change.path, change.new)]
        writes = [(change, change.new) for change in pending if change.new]
        # Removals go first: a file may be in the way of a folder, or a folder of a file.
        for change in pending:
            if change.new is None and self._is_untouched(change, doubtful):
                self._attempt(change, b"")
        needed = [*(change.path for change, _ in writes), *(f"{f}x" for f in goal.empty_folders)]
        self._remove_emptied_folders(
            [*self.removed, *(f"{folder}x" for folder in source.empty_folders)], needed
        )
        contents = self._snapshots.read([version for _, version in writes])
        waiting = iter(writes)
        async for content in contents:
            change, _ = next(waiting)
            if self._is_untouched(change, doubtful):
                self._attempt(change, content)
            else:
                replace_file(self._copies / change.path, content, mode=0o600)
        for folder in set(goal.empty_folders).difference(source.empty_folders):
            with suppress(OSError), open_folder(self._workspace / folder, create=True):
                pass

    def _is_possible(self, change: Change) -> bool:
        kinds = [version.kind if version else None for version in (change.old, change.new)]
        if change.path.endswith("/"):
            self.not_restored[change.path] = "a large ignored folder"
        elif "unknown" in kinds:
            self.not_restored[change.path] = "it lay in a large ignored folder"
        elif kinds[1] == "stamp":
            self.not_restored[change.path] = "too large to keep, or unreadable"
        return change.path not in self.not_restored

    def _is_untouched(self, change: Change, doubtful: set[str]) -> bool:
        if change.path in doubtful or not self._holds(change.path, change.old):
            self.changed_since.append(change.path)
            return False
        return True

    def _holds(self, path: str, version: Version | None) -> bool:
        """Whether the disk has exactly this version now. Links are never followed."""
        file = self._workspace / path
        try:
            with open_folder(file.parent) as folder:
                status = os.lstat(file.name, dir_fd=folder)
            if version is None or stat.S_ISDIR(status.st_mode):
                return version is None and stat.S_ISDIR(status.st_mode)
            if version.kind == "stamp":
                return version.id == stamp_of(status)
            return version == _version_on_disk(file, status, sha256=len(version.id) == 64)
        except (FileNotFoundError, NotADirectoryError):
            return version is None
        except OSError:
            return False

    def _attempt(self, change: Change, content: bytes) -> None:
        try:
            _put(self._workspace / change.path, change, content)
        except OSError as error:
            self.not_restored[change.path] = error.strerror or str(error)
        else:
            (self.restored if change.new else self.removed).append(change.path)

    def _remove_emptied_folders(self, gone: list[str], needed: list[str]) -> None:
        for folder in sorted(_folders_above(gone) - _folders_above(needed), reverse=True):
            with suppress(OSError), open_folder(self._workspace / folder.parent) as parent:
                os.rmdir(folder.name, dir_fd=parent)


def _folders_above(paths: list[str]) -> set[PurePosixPath]:
    return {folder for path in paths for folder in PurePosixPath(path).parents[:-1]}


def _version_on_disk(file: Path, status: os.stat_result, *, sha256: bool) -> Version:
    digest = hashlib.new("sha256" if sha256 else "sha1", b"blob %d\0" % status.st_size)
    if stat.S_ISLNK(status.st_mode):
        digest.update(os.fsencode(os.readlink(file)))
        return Version("link", digest.hexdigest())
    with open_file(file) as opened:
        while chunk := opened.read(1 << 16):
            digest.update(chunk)
    return Version("executable" if status.st_mode & stat.S_IXUSR else "file", digest.hexdigest())


def _put(file: Path, change: Change, content: bytes) -> None:
    old, new = (version.kind if version else None for version in (change.old, change.new))
    with open_folder(file.parent, create=True) as folder:
        if old and (new in (None, "link") or os.path.islink(file)):
            os.unlink(file.name, dir_fd=folder)
        if new == "link":
            os.symlink(content, file.name, dir_fd=folder)
        elif new:
            # A snapshot has no modes, and an ignored file may well be a private one.
            replace_file(file, content, mode=0o600 if change.ignored else 0o666)
            _set_executable(file, new == "executable")


def _set_executable(file: Path, executable: bool) -> None:
    with open_file(file) as opened:
        mode = stat.S_IMODE(os.fstat(opened.fileno()).st_mode)
        if bool(mode & stat.S_IXUSR) != executable:
            os.fchmod(opened.fileno(), mode | (mode & 0o444) >> 2 if executable else mode & ~0o111)
