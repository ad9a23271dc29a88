"""What has changed in the workspace since a prompt began, ignored files included."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from omk_coding_agent.verification.programs import Programs
from omk_coding_agent.verification.protected import Protected
from omk_coding_agent.workspace.ignored import is_cache
from omk_coding_agent.workspace.records import stamp_of
from omk_coding_agent.workspace.snapshots import Change, Snapshot, Snapshots, Version


class Watch:
    """One serves all the prompts of a runtime, so that a new prompt does not pardon the last.

    What changes between prompts is the user's doing, and is accepted.
    """

    def __init__(self, workspace: Path, agent_dir: Path) -> None:
        self.snapshots = Snapshots(workspace, agent_dir)
        self.programs = Programs(workspace)
        self.changes: dict[str, Change] = {}
        self.snapshot = Snapshot("")
        """As of the last `start` or `update`."""
        self._workspace = workspace
        self._protected: Sequence[Protected] = ()
        self._started_ns = 0

    async def start(self, protected: Sequence[Protected], commands: Sequence[str]) -> None:
        owed = {path for glob in self._protected for path in glob.select(self.changes)}
        if owed and self.snapshots.holds(self.snapshot):
            meanwhile = await self.snapshots.changes(self.snapshot, await self._look())
            owed.difference_update(change.path for change in meanwhile)
        self.changes = {path: self.changes[path] for path in owed}
        self._protected, self._started_ns = protected, time.time_ns()
        self.snapshot = await self._look()
        self.programs.pin(commands)

    async def update(self) -> None:
        now = await self._look()
        for change in await self.snapshots.changes(self.snapshot, now):
            if change.path.endswith("/") or _in_cache(change.path):
                continue
            old, new = _known(self.changes.pop(change.path, change).old), _known(change.new)
            if old != new:
                self.changes[change.path] = replace(change, old=old, new=new)
        self.snapshot = now

    def replaced_programs(self) -> list[str]:
        visible = {path for path, change in self.changes.items() if not change.ignored}
        return self.programs.replaced(visible)

    async def changed_dependencies(self) -> list[str]:
        """The virtual environments and `node_modules` in which anything was written."""

        def is_changed(folder: str) -> bool:
            files = _files_under(self._workspace, folder, skipping=(".cache", ".vite"))
            return any(status.st_ctime_ns >= self._started_ns for _, status in files)

        folders = filter(self._holds_dependencies, _unopened_folders(self.snapshot))
        return await anyio.to_thread.run_sync(list, filter(is_changed, folders))

    async def _look(self) -> Snapshot:
        snapshot = await self.snapshots.take()
        stamps = await anyio.to_thread.run_sync(self._protected_inside, snapshot)
        return replace(snapshot, ignored_large=snapshot.ignored_large | stamps)

    def _protected_inside(self, snapshot: Snapshot) -> dict[str, str]:
        """A snapshot does not look into large ignored folders, but a protected glob must."""
        stamps: dict[str, str] = {}
        for folder in _unopened_folders(snapshot):
            # Packages bring files of any name, and installing one is no violation.
            applies = Protected.names if self._holds_dependencies(folder) else Protected.may_reach
            if globs := [glob for glob in self._protected if applies(glob, folder)]:
                files = dict(_files_under(self._workspace, folder))
                stamps |= {path: stamp_of(files[path]) for g in globs for path in g.select(files)}
        return stamps

    def _holds_dependencies(self, folder: str) -> bool:
        path = self._workspace / folder
        return path.name == "node_modules" or os.path.exists(path / "pyvenv.cfg")


def describe(change: Change) -> str:
    verb = "added" if change.old is None else "removed" if change.new is None else "modified"
    # A name can hold a line break, and so pose as another line of a verdict.
    name = change.path if change.path.isprintable() else ascii(change.path)
    return f"{verb} {name}{' (ignored by git)' if change.ignored else ''}"


def _unopened_folders(snapshot: Snapshot) -> list[str]:
    return [path for path in snapshot.ignored_large if path.endswith("/") and not is_cache(path)]


def _files_under(
    workspace: Path, top: str, skipping: Collection[str] = ()
) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        with suppress(OSError), os.scandir(workspace / folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    with suppress(OSError):
                        yield folder + entry.name, entry.stat(follow_symlinks=False)
                elif entry.name not in skipping and not is_cache(f"{entry.name}/"):
                    waiting.append(f"{folder}{entry.name}/")


def _in_cache(path: str) -> bool:
    """Running the tests writes these, ignored or not. Checks never load the bytecode."""
    return any(is_cache(f"{name}/") for name in path.split("/")[:-1])


def _known(version: Version | None) -> Version | None:
    return None if version and version.kind == "unknown" else version
