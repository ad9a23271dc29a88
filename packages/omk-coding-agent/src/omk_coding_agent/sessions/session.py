"""A session that can be written: one writer, appending."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from omk_agent_core.messages import Message
from omk_agent_core.results import result_message, synthetic_result
from omk_coding_agent.sessions.entries import (
    LEAF_MOVE,
    BranchSummary,
    CustomEntry,
    CustomMessageEntry,
    Entry,
    Header,
    Label,
    MessageEntry,
    SessionError,
    SessionInfo,
    now_iso,
)
from omk_coding_agent.sessions.messages import CustomMessage
from omk_coding_agent.sessions.parsing import ParsedFile, parse_file
from omk_coding_agent.sessions.tree import SessionTree
from omk_coding_agent.storage import (
    FileLock,
    LineFile,
    LockedError,
    ReadError,
    WriteError,
    encode_json,
    read_bytes,
    write_atomic,
)

E = TypeVar("E", bound=Entry)

_LEFT_BEHIND = "The user went back to a point before this result. The call may have run."


class SessionBusyError(SessionError):
    def __init__(self, path: Path, pid: int | None) -> None:
        holder = f"process {pid}" if pid else "another process"
        super().__init__(
            f"The session {path} is open in {holder}. Wait for that to end, or go on in a copy "
            "with --fork."
        )


def lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.writer")


def lock_session(path: Path) -> FileLock:
    # Long enough to outlast the moment for which a dying process still holds it.
    lock = FileLock(lock_path(path), timeout=0.2)
    try:
        lock.acquire()
    except LockedError as error:
        raise SessionBusyError(path, error.pid) from None
    return lock


class Session(SessionTree):
    """A new session's file appears with its first message. Close it to free its lock.

    A write that fails raises `WriteError`. The entry is in the session all the same, and reaches
    the file with the next write that succeeds.
    """

    def __init__(self, header: Header, path: Path | None) -> None:
        super().__init__(header, path)
        self.warnings: list[str] = []
        """What opening it had to work around, for the user."""
        self._lock: FileLock | None = None
        self._file: LineFile | None = None
        self._worth_saving = False
        self._closed = False

    @classmethod
    def open(cls, path: Path) -> Self:
        path = path.resolve()
        try:
            path.stat()  # the lock must not leave a folder behind for a path that is wrong
        except OSError as error:
            raise ReadError(path, error) from error
        lock = lock_session(path)
        try:
            session = cls.resume(parse_file(read_bytes(path), path), path)
        except BaseException:
            lock.release()
            raise
        session._lock = lock
        return session

    @classmethod
    def resume(cls, parsed: ParsedFile, path: Path, quarantine_label: str | None = None) -> Self:
        """Go on with a file whose lock the caller holds."""
        session = cls(parsed.tree.header, path)
        vars(session).update(vars(parsed.tree))
        if parsed.migrated is not None:
            write_atomic(path, parsed.migrated)
        session._file = LineFile(path, parsed.torn_tail)
        session.warnings += [f"{path}: {damage}." for damage in parsed.damage[:5]]
        if len(parsed.damage) > 5:
            session.warnings.append(f"{path}: {len(parsed.damage) - 5} more lines are damaged.")
        if parsed.torn_tail.strip():
            session.warnings.append(f"{path} ends in an unfinished line, which is set aside.")
        with suppress(WriteError):  # on a full disk it waits for the next write
            session._file.quarantine_tail(quarantine_label)
        return session

    @property
    def saved(self) -> bool:
        """Whether its file exists."""
        return self._file is not None

    def append(self, entry: E) -> E:
        """Add a child to the leaf, and return it with its id, parent and time."""
        if self._closed:
            raise SessionError(f"Session {self.id} is closed.")
        while (entry_id := os.urandom(4).hex()) in self.entries:
            pass
        entry = replace(entry, id=entry_id, parent_id=self.leaf_id, timestamp=now_iso())
        line = encode_json(entry)
        self.add(entry, line)
        if self._file is None:
            self._worth_saving |= isinstance(entry, MessageEntry)
            self._create_file()
        else:
            self._file.append(line)
        return entry

    def append_message(self, message: Message) -> Entry:
        if isinstance(message, CustomMessage):
            return self.append(
                CustomMessageEntry(
                    custom_type=message.custom_type,
                    content=message.content,
                    display=message.display,
                    details=message.details,
                )
            )
        # An application's own role is stored too, and comes back as an UnknownEntry.
        return self.append(MessageEntry(message=message))  # type: ignore[arg-type]

    def set_name(self, name: str) -> None:
        self.append(SessionInfo(name=" ".join(name.split())))

    def set_label(self, entry_id: str, label: str | None) -> None:
        self.append(Label(target_id=self.entry(entry_id).id, label=label or None))

    def move_to(
        self,
        leaf_id: str | None,
        summary: str | None = None,
        *,
        details: Any = None,
        from_hook: bool = False,
    ) -> None:
        """Go on from another entry (`None`: from the start), with a summary of what is left."""
        left = self.leaf_id
        self.leaf_id = None if leaf_id is None else self.entry(leaf_id).id
        if self.leaf_id != left and (reply := self.open_reply()):
            for call in reply.tool_calls:
                result = synthetic_result("aborted", _LEFT_BEHIND, started=True)
                self.append_message(result_message(call.id, call.name, result))
        if summary:
            self.append(
                BranchSummary(
                    from_id=left or "root", summary=summary, details=details, from_hook=from_hook
                )
            )
        elif self.leaf_id == leaf_id != left:
            self.append(CustomEntry(custom_type=LEAF_MOVE))

    def adopt(self, source: SessionTree, entries: list[Entry]) -> None:
        """Fill a new session with these entries of another, its name and their labels."""
        for entry in entries:
            self.add(entry, source.lines[entry.id].removesuffix(b"\r"))
        for entry in entries:
            if self.labels.get(entry.id) != source.labels.get(entry.id):
                self.set_label(entry.id, source.labels.get(entry.id))
        if self.name != source.name:
            self.set_name(source.name or "")
        self._worth_saving = any(isinstance(entry, MessageEntry) for entry in entries)
        self._create_file()

    def to_jsonl(self) -> bytes:
        return b"\n".join([encode_json(self.header), *self.lines.values(), b""])

    def sync(self) -> None:
        """Make everything appended so far survive a power cut. Free when nothing is new."""
        if self._file is None:
            self._create_file()
        else:
            self._file.sync()

    def close(self) -> None:
        if self._closed:
            return
        try:
            self.sync()
        finally:
            self._closed = True
            if self._file is not None:
                self._file.close()
            if self._lock is not None:
                self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _create_file(self) -> None:
        if self.path is not None and self._worth_saving:
            if self._lock is None:
                lock = lock_session(self.path)
                if os.path.exists(self.path):
                    lock.release()
                    raise SessionError(f"Another process has just created {self.path}.")
                self._lock = lock
            write_atomic(self.path, self.to_jsonl())
            self._file = LineFile(self.path)
