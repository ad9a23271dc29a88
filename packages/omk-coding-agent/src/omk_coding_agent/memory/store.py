"""The pages in `.omk/memory`, and the ledger, outside the project, of those that may be used."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import msgspec

from okf_harness_core import Folder, OkfError, StoredPage
from omk_coding_agent.memory.record import (
    KEY,
    MAX_ANCHORS,
    MAX_STATEMENT_CHARS,
    Draft,
    Memory,
    Origin,
    State,
    one_line,
)
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import FileLock, StorageError, encode_json, read_bytes, write_atomic

_ID = re.compile(r"mem-[0-9a-f]{12}")


class Ledger(msgspec.Struct):
    """Pages go by their SHA-256, so an edit made elsewhere needs trust again."""

    own: set[str] = set()
    trusted: set[str] = set()
    forgotten: set[str] = set()
    """By id. Git may bring the page back."""


class Store:
    """Raises `StorageError`. With `trust_all`, pages from elsewhere need no approval."""

    def __init__(self, places: Places, *, trust_all: bool = False) -> None:
        self.root = places.cwd
        self.path = places.project_dir / "memory"
        self._state = places.state_dir / "memory"
        self._ledger_file = self._state / "ledger.json"
        self._trust_all = trust_all
        self._folder = Folder(self.path, repository=places.cwd, cache=self._state)

    def memories(self, ids: Collection[str] | None = None) -> list[Memory]:
        """Oldest first."""
        if not self._exists():
            return []
        with _reading():
            found = self._judged(self._folder.pages(ids), self._ledger())
        return sorted(found, key=lambda m: (m.origin.created if m.origin else "", m.id))

    def matching(self, query: str) -> tuple[list[tuple[Memory, float, bool]], int]:
        """Fresh memories with their scores and whether they cover the query, best first; and how
        many pages wait for trust."""
        if not self._exists():
            return [], 0
        ledger, waiting = self._ledger(), set[str]()

        def admits(id_: str, sha256: str) -> bool:
            is_trusted = self._is_trusted(ledger, sha256)
            if not is_trusted and _ID.fullmatch(id_) and id_ not in ledger.forgotten:
                waiting.add(id_)
            return is_trusted

        with _reading():
            ranked = self._folder.fresh_pages(query, admits)
        judged = zip(self._judged((r.page for r in ranked), ledger), ranked, strict=True)
        return [(m, r.score, r.covers) for m, r in judged if m.state == "fresh"], len(waiting)

    def find(self, name: str) -> Memory:
        """By its id, or the start of it."""
        starts = (name, f"mem-{name}")
        found = [m for m in self.memories() if name and m.id.startswith(starts)]
        if len(found) != 1:
            count = f"{len(found)} memories have" if found else "No memory has"
            raise UsageError(f"{count} an id that starts with {name!r}. See omk memory list.")
        return found[0]

    def add(self, draft: Draft) -> str:
        id_ = f"mem-{os.urandom(6).hex()}"
        self._exists()
        with self._changing() as ledger:
            if not (workspaces := self._workspaces()):
                workspaces = [os.urandom(12).hex()]
                write_atomic(self.path / ".workspace" / workspaces[0], b"")
                # Search tools skip the folder, so that no stale memory turns up in their results.
                write_atomic(self.path / ".ignore", b"*\n")
            data = draft.page(workspaces[0])
            write_atomic(self.path / f"{id_}.md", data)
            ledger.own.add(hashlib.sha256(data).hexdigest())
        return id_

    def forget(self, memories: Iterable[Memory]) -> None:
        with self._changing() as ledger:
            for memory in memories:
                (self.path / f"{memory.id}.md").unlink(missing_ok=True)
                ledger.own.discard(memory.sha256)
                ledger.trusted.discard(memory.sha256)
                ledger.forgotten.add(memory.id)
            # An index, ours or one that okfh made, would keep their words in its free pages.
            for home in (self._state, self.path):
                shutil.rmtree(home / ".okfh", ignore_errors=True)
        self.memories(())

    def trust(self, memories: Iterable[Memory]) -> None:
        with self._changing() as ledger:
            ledger.trusted.update(memory.sha256 for memory in memories)

    def revoke(self) -> None:
        with self._changing() as ledger:
            ledger.trusted.clear()

    def _exists(self) -> bool:
        for folder in (self.path, self.path / ".workspace", self.path / ".ignore"):
            if os.path.realpath(folder) != str(folder):
                raise StorageError(f"{folder} must not be, or lie behind, a symbolic link.")
        return self.path.is_dir()

    def _workspaces(self) -> list[str]:
        """Random names that travel with the folder. Each is a file, so two clones can merge."""
        return sorted(path.name for path in (self.path / ".workspace").glob("[0-9a-f]*"))

    def _ledger(self) -> Ledger:
        if not self._ledger_file.exists():
            return Ledger()
        try:
            return msgspec.json.decode(read_bytes(self._ledger_file), type=Ledger)
        except msgspec.DecodeError as error:
            advice = "Delete it, then approve the memories again with omk memory trust."
            raise StorageError(f"{self._ledger_file} is damaged: {error}. {advice}") from None

    @contextmanager
    def _changing(self) -> Iterator[Ledger]:
        with FileLock(self._state / "ledger.lock"):
            ledger = self._ledger()
            yield ledger
            write_atomic(self._ledger_file, encode_json(ledger))

    def _is_trusted(self, ledger: Ledger, sha256: str) -> bool:
        return self._trust_all or sha256 in ledger.own or sha256 in ledger.trusted

    def _judged(self, pages: Iterable[StoredPage], ledger: Ledger) -> list[Memory]:
        workspaces = self._workspaces()
        return [
            _memory(page, workspaces, self._is_trusted(ledger, page.sha256), ledger.forgotten)
            for page in pages
        ]


def _memory(page: StoredPage, workspaces: list[str], trusted: bool, forgotten: set[str]) -> Memory:
    statement, expires = one_line(page.body), page.frontmatter.get("stale_after")
    try:
        origin = msgspec.convert(page.frontmatter.get(KEY), Origin)
    except msgspec.ValidationError:
        origin = None
    is_bounded = len(statement) <= MAX_STATEMENT_CHARS and 0 < len(page.spans) <= MAX_ANCHORS
    state: State = "fresh"
    why = None
    if origin is None or not (is_bounded and expires and _ID.fullmatch(page.id)):
        state, why = "invalid", "It is not a memory as omk writes them."
    elif page.id in forgotten:
        state, why = "invalid", "It was forgotten, and its file has come back."
    elif origin.workspace not in workspaces:
        state, why = "foreign", "It was made in another workspace."
    elif page.seal:
        state, why = "stale", page.seal.basis.removeprefix(f"{page.path}: ")
    elif page.expired:
        state, why = "expired", f"It expired at {expires}."
    elif not trusted:
        state, why = "untrusted", "It was written or edited elsewhere. See omk memory trust."
    return Memory(
        id=page.id,
        state=state,
        statement=statement,
        spans=page.spans,
        sha256=page.sha256,
        origin=origin,
        expires=str(expires) if expires else None,
        why=why,
    )


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OkfError as error:
        raise StorageError(error.message) from None
