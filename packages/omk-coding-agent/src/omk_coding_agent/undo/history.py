"""One record for each prompt that changed files, kept beside the workspace's snapshots."""

import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from omk_agent_core.records import Record, to_wire
from omk_coding_agent.storage import FileLock, make_private_dir, write_atomic
from omk_coding_agent.undo.report import UndoError, UndoReport
from omk_coding_agent.undo.restoring import Restoration
from omk_coding_agent.workspace.disk import TEMPORARY
from omk_coding_agent.workspace.git import ask_users_git
from omk_coding_agent.workspace.ignored import is_cache
from omk_coding_agent.workspace.snapshots import (
    Change,
    Snapshot,
    SnapshotError,
    Snapshots,
    holding,
    try_lock,
)

MAX_PROMPTS = 100
_BEAT_SECONDS = 0.05
_PROMPT_CHARACTERS = 100


class _Prompt(Record, frozen=True):
    version: int
    text: str
    session_id: str | None
    head: str = ""
    before: Snapshot | None = None
    after: Snapshot | None = None
    """Unset while the prompt runs, and after its process has died."""
    failure: str | None = None
    """Why a snapshot is missing."""
    head_moved: bool = False
    doubtful: tuple[str, ...] = ()
    """Paths that changed after the process died, and so perhaps not through the prompt."""
    planned: dict[str, str] = {}
    """By path, the content that was about to be written. Nobody else is suspected of that."""
    undone_at: int | None = None


class _Running:
    """Holds a record's lock, and keeps its time at the last moment that this process lived."""

    def __init__(self, file: Path, prompt: _Prompt) -> None:
        self.file = file
        self.prompt = prompt
        self._lock = _lock_of(file)
        self._lock.acquire()
        self._ended = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)
        self._heart.start()

    def beat(self) -> None:
        with suppress(OSError):
            os.utime(self.file)

    def end(self) -> None:
        self._ended.set()
        self._heart.join()
        self._lock.release()

    def _keep_beating(self) -> None:
        while not self._ended.wait(_BEAT_SECONDS):
            self.beat()


class Undo:
    """`warn` hears once per prompt if it cannot be recorded. The prompt goes on regardless."""

    def __init__(
        self, workspace: Path, agent_dir: Path, *, warn: Callable[[str], None] | None = None
    ) -> None:
        self._snapshots = Snapshots(workspace, agent_dir)
        self._folder = self._snapshots.store / "undo"
        self._lock = self._snapshots.store / "undo.lock"
        self._warn = warn
        self._beginning = anyio.Lock()
        self._begun = False
        self._running: _Running | None = None

    async def before_writer(
        self, prompt: str, session_id: str | None = None, planned: Iterable[Change] = ()
    ) -> None:
        """Await before each call that may write. Only a prompt's first takes a snapshot."""
        async with self._beginning:
            if not self._begun:
                text = " ".join(prompt.split())[:_PROMPT_CHARACTERS]
                contents = {change.path: change.new.id for change in planned if change.new}
                try:
                    await self._begin(_Prompt(1, text, session_id, planned=contents))
                except SnapshotError as error:
                    self._cannot_record(error)
                self._begun = True

    def after_writer(self) -> None:
        """Call after each such call: should the process die now, its changes are the prompt's."""
        if self._running:
            self._running.beat()

    async def settle(self) -> list[Change]:
        """Await when the prompt has ended, however it did. Free if nothing could have written."""
        changes: list[Change] = []
        running, self._running, self._begun = self._running, None, False
        if running is None:
            return changes
        try:
            async with holding(self._lock):
                after = await self._snapshots.take()
                changes = await self._close(running.file, running.prompt, after)
                for file in self._files()[MAX_PROMPTS:]:
                    file.unlink()
                    shutil.rmtree(file.with_suffix(""), ignore_errors=True)
            await self._snapshots.prune()
        except SnapshotError as error:
            self._cannot_record(error)
        finally:
            running.end()
        return changes

    async def undo(self, session_id: str | None = None) -> UndoReport:
        """Reverse the last prompt that changed files and is not undone, in one session or any."""
        return await self._move(session_id, redo=False)

    async def redo(self, session_id: str | None = None) -> UndoReport:
        """Reverse the last undo."""
        return await self._move(session_id, redo=True)

    async def _begin(self, prompt: _Prompt) -> None:
        async with holding(self._lock):
            file = make_private_dir(self._folder) / f"{self._next_number():012}.json"
            try:
                head, before = await self._head(), await self._snapshots.take()
            except SnapshotError as error:
                # Or an undo would pass over this prompt, and reverse the one before it.
                _save(file, msgspec.structs.replace(prompt, failure=str(error)))
                raise
            await self._close_abandoned(before)
            prompt = msgspec.structs.replace(prompt, head=head, before=before)
            _save(file, prompt)
            self._running = _Running(file, prompt)

    async def _close(
        self, file: Path, prompt: _Prompt, after: Snapshot, died_at: int | None = None
    ) -> list[Change]:
        assert prompt.before
        changes = await self._changes(prompt.before, after)
        if not changes and prompt.before.empty_folders == after.empty_folders:
            file.unlink(missing_ok=True)
            return []
        unplanned = [c.path for c in changes if c.new and c.new.id != prompt.planned.get(c.path)]
        late = [
            path
            for path in unplanned
            if died_at and self._changed_at(path) > died_at and not TEMPORARY.search(path)
        ]
        moved = await self._head() != prompt.head
        _save(
            file,
            msgspec.structs.replace(prompt, after=after, doubtful=tuple(late), head_moved=moved),
        )
        return changes

    async def _close_abandoned(self, now: Snapshot | None = None) -> None:
        for file, prompt in self._records():
            if prompt.before and not prompt.after and try_lock(lock := _lock_of(file)):
                lock.release()
                if not self._snapshots.holds(prompt.before):
                    file.unlink()
                    continue
                now = now or await self._snapshots.take()
                await self._close(file, prompt, now, died_at=file.stat().st_mtime_ns)

    async def _move(self, session_id: str | None, *, redo: bool) -> UndoReport:
        try:
            async with holding(self._lock):
                await self._close_abandoned()
                file, prompt = self._choose(session_id, redo)
                report = await self._restore(file, prompt, redo)
                undone_at = None if redo else time.time_ns()
                _save(file, msgspec.structs.replace(prompt, undone_at=undone_at))
                return report
        except SnapshotError as error:
            raise UndoError(str(error)) from error

    def _choose(self, session_id: str | None, redo: bool) -> tuple[Path, _Prompt]:
        candidates = []
        for file, prompt in self._records():
            if prompt.before and not prompt.after:
                raise UndoError(f"A prompt is still running in {self._snapshots.workspace}.")
            if session_id in (None, prompt.session_id) and bool(prompt.undone_at) == redo:
                candidates.append((file, prompt))
        if not candidates:
            verb = "redo" if redo else "undo"
            raise UndoError(f"There is nothing to {verb} in {self._snapshots.workspace}.")
        return max(candidates, key=lambda candidate: candidate[1].undone_at or 0)

    async def _restore(self, file: Path, prompt: _Prompt, redo: bool) -> UndoReport:
        before, after = prompt.before, prompt.after
        if not (before and after and all(map(self._snapshots.holds, (before, after)))):
            file.unlink()
            reason = prompt.failure or "Its snapshots have been pruned."
            raise UndoError(f"The prompt {prompt.text!r} cannot be reversed. {reason}")
        source, goal = (before, after) if redo else (after, before)
        copies = file.with_suffix("")
        shutil.rmtree(copies, ignore_errors=True)
        work = Restoration(self._snapshots, copies)
        await work.run(await self._changes(source, goal), source, goal, prompt.doubtful)
        folders = [path for path in after.ignored_large if path.endswith("/")]
        return UndoReport(
            prompt.text,
            tuple(work.restored),
            tuple(work.removed),
            tuple(sorted(work.changed_since)),
            work.not_restored,
            copies=str(copies) if copies.exists() else None,
            not_covered=tuple(f for f in folders if not is_cache(f) and f not in work.not_restored),
            head_moved=prompt.head_moved,
            redone=redo,
        )

    async def _changes(self, old: Snapshot, new: Snapshot) -> list[Change]:
        return [c for c in await self._snapshots.changes(old, new) if not is_cache(c.path)]

    def _files(self) -> list[Path]:
        """Newest first."""
        return sorted(self._folder.glob("[0-9]*.json"), reverse=True)

    def _records(self) -> Iterator[tuple[Path, _Prompt]]:
        """One that cannot be read stands as a prompt that cannot be reversed."""
        for file in self._files():
            try:
                yield file, msgspec.convert(json.loads(file.read_bytes()), _Prompt)
            except ValueError as error:
                yield file, _Prompt(1, "?", None, failure=f"{file} is damaged: {error}")

    def _next_number(self) -> int:
        return 1 + max((int(file.stem) for file in self._files()), default=0)

    def _changed_at(self, path: str) -> int:
        """0 for a file that is gone: putting it back loses nothing."""
        try:
            return os.lstat(self._snapshots.workspace / path).st_ctime_ns
        except OSError:
            return 0

    async def _head(self) -> str:
        head = await ask_users_git(self._snapshots.workspace, "rev-parse", "--verify", "HEAD")
        return head.decode().strip()

    def _cannot_record(self, error: SnapshotError) -> None:
        if self._warn:
            self._warn(f"This prompt may not be undoable. {error}")


def _lock_of(file: Path) -> FileLock:
    return FileLock(file.with_suffix(".lock"), timeout=0)


def _save(file: Path, prompt: _Prompt) -> None:
    write_atomic(file, json.dumps(to_wire(prompt)).encode())
