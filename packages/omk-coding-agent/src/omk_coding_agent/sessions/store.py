"""Where sessions are kept: creating, finding, listing and copying them."""

import codecs
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from omk_agent_core.records import Record
from omk_coding_agent.sessions.entries import VERSION, Header, MessageEntry, SessionError, now_iso
from omk_coding_agent.sessions.parsing import parse_header, read_session
from omk_coding_agent.sessions.session import Session
from omk_coding_agent.sessions.tree import SessionTree
from omk_coding_agent.storage import StorageError

_MAX_NAME_BYTES = 255
_MAX_HEADER_BYTES = 65_536


class SessionListing(Record, frozen=True):
    """One row of a picker."""

    path: str
    id: str
    cwd: str
    name: str | None
    first_prompt: str
    message_count: int
    modified_ms: int
    parent_session: str | None


class SessionStore:
    """The sessions of one working folder.

    They are in a folder under `root` that is named after `cwd`, or directly in `folder`. With
    `persist` off, new sessions and copies live only in memory.
    """

    def __init__(
        self, root: Path, cwd: Path, *, folder: Path | None = None, persist: bool = True
    ) -> None:
        self.root = root
        self.cwd = cwd
        self.folder = (folder or root / folder_name(cwd)).resolve()
        self.persist = persist

    def create(self, session_id: str | None = None, *, parent: Path | None = None) -> Session:
        if session_id is None:
            session_id = _uuid7()
        elif not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", session_id):
            raise SessionError(
                f"{session_id!r} cannot be a session id: use up to 128 letters, digits, '.', '_' "
                "and '-', starting with a letter or a digit."
            )
        elif ".jsonl." in f"{session_id}.":  # it would pass for a file beside a session
            raise SessionError(f"{session_id!r} cannot be a session id: leave out '.jsonl'.")
        header = Header(
            version=VERSION,
            id=session_id,
            timestamp=now_iso(),
            cwd=str(self.cwd),
            parent_session=str(parent) if parent else None,
        )
        name = f"{header.timestamp.replace(':', '-').replace('.', '-')}_{session_id}.jsonl"
        if os.path.exists(self.folder / name):  # another working folder's, of this millisecond
            return self.create(session_id, parent=parent)
        return Session(header, self.folder / name if self.persist else None)

    def latest(self) -> Path | None:
        """The session of this working folder that was written last."""
        return next((path for path, _ in self._own()), None)

    def with_id(self, session_id: str) -> Path | None:
        return next((path for path, header in self._own() if header.id == session_id), None)

    def find(self, wanted: str) -> Path:
        """By path, id or the start of an id. This working folder's sessions come first."""
        if "/" in wanted or wanted.endswith(".jsonl"):
            path = self.cwd / os.path.expanduser(wanted)
            if not os.path.isfile(path):
                raise SessionError(f"There is no session file at {path}.")
            return path.resolve()
        for candidates in (self._own, lambda: _with_headers(self.all_files())):
            found = [(path, h.id) for path, h in candidates() if wanted and h.id.startswith(wanted)]
            found = [match for match in found if match[1] == wanted] or found
            if len(found) == 1:
                return found[0][0]
            if found:
                paths = "".join(f"\n  {path}" for path, _ in found[:5])
                raise SessionError(
                    f"{len(found)} sessions match {wanted!r}; give a longer id or a path:{paths}"
                )
        raise SessionError(f"No session has an id that starts with {wanted!r}.")

    def listings(self, *, everywhere: bool = False) -> Iterator[SessionListing]:
        """Newest first. Each file is read when its row is asked for."""
        for path in self.all_files() if everywhere else (path for path, _ in self._own()):
            with suppress(StorageError, OSError):
                yield _listing(read_session(path), path)

    def all_files(self) -> list[Path]:
        """The session files of every working folder, newest first."""
        return _newest_first({self.folder, *(path.resolve() for path in self.root.glob("*/"))})

    def copy(self, source: SessionTree) -> Session:
        """A new session here with every branch of the source."""
        session = self.create(parent=source.path)
        session.adopt(source, list(source.entries.values()))
        return session

    def clone(self, source: SessionTree) -> Session:
        """A new session with the source's active branch."""
        session = self.create(parent=source.path)
        session.adopt(source, source.branch())
        return session

    def fork(self, source: SessionTree, entry_id: str) -> tuple[Session, str]:
        """A new session with all that led to this user message, and the message's text."""
        destination = source.destination(entry_id)
        if destination.editor_text is None:
            raise SessionError(f"Entry {entry_id} is not a user message; a fork starts from one.")
        session = self.create(parent=source.path)
        session.adopt(source, source.path_to(destination.leaf_id))
        return session, destination.editor_text

    def _own(self) -> Iterator[tuple[Path, Header]]:
        # /a/b-c and /a-b/c share a folder name, and a chosen folder serves any working folder.
        for path, header in _with_headers(_newest_first([self.folder])):
            if header.cwd == str(self.cwd) or _is_same_folder(header.cwd, self.cwd):
                yield path, header


def folder_name(cwd: Path) -> str:
    name = "--{}--".format(re.sub(r"[/\\:]", "-", str(cwd).removeprefix("/")))
    encoded = os.fsencode(name)
    if len(encoded) <= _MAX_NAME_BYTES:
        return name
    return f"--{hashlib.sha256(encoded).hexdigest()[:16]}-{name[-50:]}"


def _is_same_folder(stored: str, cwd: Path) -> bool:
    try:
        return cwd.samefile(stored)
    except (OSError, ValueError):
        return False


def _uuid7() -> str:
    random = os.urandom(10).hex()
    digits = f"{time.time_ns() // 1_000_000:012x}7{random[:3]}{'89ab'[int(random[3], 16) % 4]}"
    digits += random[4:19]
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def _newest_first(folders: Iterable[Path]) -> list[Path]:
    files = []
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as found:
            for file in found:
                with suppress(OSError):
                    if (
                        file.name.endswith(".jsonl")
                        and ".jsonl." not in file.name
                        and file.is_file()
                    ):
                        files.append((file.stat().st_mtime_ns, file.path))
    return [Path(path) for _, path in sorted(files, reverse=True)]


def _with_headers(paths: Iterable[Path]) -> Iterator[tuple[Path, Header]]:
    for path in paths:
        try:
            with path.open("rb") as file:
                line = file.readline(_MAX_HEADER_BYTES)
            yield path, parse_header(line.removeprefix(codecs.BOM_UTF8), path)
        except (OSError, SessionError):
            continue


def _listing(tree: SessionTree, path: Path) -> SessionListing:
    return SessionListing(
        path=str(path),
        id=tree.id,
        cwd=tree.header.cwd,
        name=tree.name,
        first_prompt=next(iter(tree.prompts().values()), ""),
        message_count=sum(isinstance(entry, MessageEntry) for entry in tree.entries.values()),
        modified_ms=path.stat().st_mtime_ns // 1_000_000,
        parent_session=tree.header.parent_session,
    )
