"""What has changed in the workspace since a prompt began, ignored files included."""

import hashlib
import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from omk_agent_core.records import Record
from omk_coding_agent.settings.files import convert, read_json
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json, write_atomic
from omk_coding_agent.verification.programs import Pin, Programs
from omk_coding_agent.verification.protected import Protected, is_test_or_runner
from omk_coding_agent.workspace.ignored import is_cache
from omk_coding_agent.workspace.records import stamp_of
from omk_coding_agent.workspace.snapshots import Change, Snapshot, SnapshotError, Snapshots, Version

_INSTALLED = ("node_modules", "site-packages", ".tox", ".nox")


class _Carried(Record, frozen=True):
    """What the next run of the same session or goal must still answer for, in any process."""

    snapshot: Snapshot
    changes: dict[str, Change]
    pins: dict[str, Pin]
    finished: bool
    """Only then is what has changed since the user's doing, and accepted."""


class Watch:
    """One run's view. `owner` names the session or goal that the run belongs to."""

    def __init__(self, places: Places, protected: Sequence[Protected], owner: str) -> None:
        self.snapshots = Snapshots(places.cwd, places.agent_dir, to_restore=False)
        self.changes: dict[str, Change] = {}
        self.snapshot = Snapshot("")
        """As of the last `start` or `update`."""
        self._programs = Programs(places.cwd)
        self._workspace = places.cwd
        self._protected = protected
        self._installed_into: set[str] = set()
        self._owed: set[str] = set()
        self._started_ns = time.time_ns()
        name = hashlib.sha256(os.fsencode(owner)).hexdigest()[:24]
        self._file = places.state_dir / "carried" / f"{name}.json"

    async def start(self, commands: Sequence[str]) -> None:
        self.snapshot = await self._look()
        if self._file.exists():
            await self._take_over(convert(read_json(self._file), _Carried, self._file))
        self._programs.pin(commands)
        self._save(self._programs.pins, finished=False)

    def finish(self) -> None:
        self._save(self._pins_of_replaced(), finished=True)

    async def update(self) -> list[Change]:
        """Returns what has changed since the last look."""
        now = await self._look()
        recent = await self.snapshots.changes(self.snapshot, now)
        self._note(recent)
        self.snapshot = now
        return recent

    def outputs_among(self, written: list[Change]) -> list[str]:
        """Of what the checks wrote, such things as a test's log, which the project ignores."""
        if any(p.endswith(".gitignore") and not c.ignored for p, c in self.changes.items()):
            return []
        paths = [change.path for change in written if change.ignored and change.new]
        return [path for path in paths if not is_test_or_runner(os.path.basename(path))]

    def replaced_programs(self) -> dict[str, str]:
        visible = {path for path, change in self.changes.items() if not change.ignored}
        return self._programs.replaced(visible)

    async def changed_dependencies(self) -> list[str]:
        """The virtual environments and `node_modules` in which anything was written."""

        def is_changed(folder: str) -> bool:
            files = _files_under(self._workspace, folder, skipping=(".cache", ".vite"))
            return any(status.st_ctime_ns >= self._started_ns for _, status in files)

        folders = filter(self._installed_in, _unopened_folders(self.snapshot))
        large: set[str] = await anyio.to_thread.run_sync(set, filter(is_changed, folders))
        return sorted(large | self._installed_into)

    async def _take_over(self, carried: _Carried) -> None:
        self.changes, self._programs.pins = carried.changes, carried.pins
        self._owed = set(carried.changes)  # kept, even through a run that protects nothing
        with suppress(SnapshotError):  # it has been pruned
            meanwhile = await self.snapshots.changes(carried.snapshot, self.snapshot)
            if carried.finished:
                for change in meanwhile:
                    self.changes.pop(change.path, None)
            else:
                self._note(meanwhile)
        self._programs.pins = self._pins_of_replaced()
        self.changes = self._violations()

    def _save(self, pins: dict[str, Pin], *, finished: bool) -> None:
        carried = _Carried(self.snapshot, self._violations(), pins, finished)
        if finished and not (carried.changes or pins):
            self._file.unlink(missing_ok=True)
        else:
            write_atomic(self._file, encode_json(carried))

    def _violations(self) -> dict[str, Change]:
        paths = self._owed.union(*(glob.select(self.changes) for glob in self._protected))
        return {path: change for path, change in self.changes.items() if path in paths}

    def _pins_of_replaced(self) -> dict[str, Pin]:
        return {place: self._programs.pins[place] for place in self.replaced_programs()}

    def _note(self, changes: list[Change]) -> None:
        for change in changes:
            if change.path.endswith("/") or _in_cache(change.path):
                continue
            folder = change.ignored and self._installed_in(change.path)
            if folder and not any(glob.names(folder) for glob in self._protected):
                self._installed_into.add(folder)
                continue
            old, new = _known(self.changes.pop(change.path, change).old), _known(change.new)
            if old != new:
                self.changes[change.path] = replace(change, old=old, new=new)

    async def _look(self) -> Snapshot:
        snapshot = await self.snapshots.take()
        stamps = await anyio.to_thread.run_sync(self._protected_inside, snapshot)
        return replace(snapshot, ignored_large=snapshot.ignored_large | stamps)

    def _protected_inside(self, snapshot: Snapshot) -> dict[str, str]:
        """A snapshot does not look into large ignored folders, but a protected glob must."""
        stamps: dict[str, str] = {}
        for folder in _unopened_folders(snapshot):
            applies = Protected.names if self._installed_in(folder) else Protected.may_reach
            if globs := [glob for glob in self._protected if applies(glob, folder)]:
                files = dict(_files_under(self._workspace, folder))
                stamps |= {path: stamp_of(files[path]) for g in globs for path in g.select(files)}
        return stamps

    def _installed_in(self, path: str) -> str | None:
        """Packages bring files of any name, and installing one is no violation."""
        folder = ""
        for name in path.split("/")[:-1]:
            folder += f"{name}/"
            if name in _INSTALLED or os.path.exists(self._workspace / folder / "pyvenv.cfg"):
                return folder
        return None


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
