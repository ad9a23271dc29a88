"""A session in memory: a tree of entries, and the leaf at which it goes on."""

from collections.abc import Iterable, Iterator, MutableMapping
from pathlib import Path

from msgspec.structs import replace

from omk_agent_core.messages import AssistantMessage, ToolResultMessage, UserMessage
from omk_agent_core.records import Record
from omk_coding_agent.sessions.entries import (
    Entry,
    Header,
    Label,
    MessageEntry,
    SessionError,
    SessionInfo,
    is_leaf_move,
)


class Destination(Record, frozen=True):
    """What picking an entry in the tree means."""

    leaf_id: str | None
    editor_text: str | None
    """The text of a picked user message, to be edited and sent again."""
    left_behind: list[Entry]
    """The entries of the active branch that the move leaves, oldest first."""


class SessionTree:
    def __init__(self, header: Header, path: Path | None) -> None:
        self.header = header
        self.path = path
        """Unset for a session that lives only in memory."""
        self.entries: MutableMapping[str, Entry] = {}
        """By id, in the order of the file."""
        self.lines: MutableMapping[str, bytes] = {}
        """Each entry as it is stored, with the fields that we do not know."""
        self.successors: dict[str, str] = {}
        """For the id of a line that was lost to damage, the entry that came after it."""
        self.labels: dict[str, str] = {}
        self.name: str | None = None
        self.leaf_id: str | None = None
        self._shelved_parents: dict[str, str | None] = {}

    @property
    def id(self) -> str:
        return self.header.id

    def add(self, entry: Entry, line: bytes) -> None:
        """Take in a stored entry whose parent is present."""
        self.entries[entry.id] = entry
        self.lines[entry.id] = line
        self.leaf_id = entry.id
        if isinstance(entry, MessageEntry):
            return
        if is_leaf_move(entry):
            self.leaf_id = entry.parent_id
        elif isinstance(entry, SessionInfo):
            self.name = (entry.name or "").strip() or None
        elif isinstance(entry, Label) and entry.label:
            self.labels[entry.target_id] = entry.label
        elif isinstance(entry, Label):
            self.labels.pop(entry.target_id, None)

    def entry(self, entry_id: str) -> Entry:
        try:
            return self.entries[entry_id]
        except KeyError:
            raise SessionError(f"Session {self.id} has no entry {entry_id!r}.") from None

    def path_to(self, entry_id: str | None) -> list[Entry]:
        """The entries from the root down to this one."""
        path = []
        entry = None if entry_id is None else self.entry(entry_id)
        while entry is not None:
            path.append(entry)
            entry = None if entry.parent_id is None else self.entries[entry.parent_id]
        path.reverse()
        return path

    def branch(self) -> list[Entry]:
        """The active branch."""
        return self.path_to(self.leaf_id)

    def newest_first(self, *, shelved: bool = True) -> Iterator[Entry]:
        """The active branch from its leaf back. It is quick to pass over what was shelved."""
        entry_id = self.leaf_id
        while entry_id is not None:
            if shelved or entry_id not in self._shelved_parents:
                entry = self.entries[entry_id]
                entry_id = entry.parent_id
                yield entry
            else:
                entry_id = self._shelved_parents[entry_id]

    def shelve(self, entries: Iterable[Entry]) -> None:
        """Free the memory of entries that have left the context. Reading one loads it again."""
        from omk_coding_agent.sessions.shelf import Shelf

        if not (isinstance(self.entries, Shelf) and isinstance(self.lines, Shelf)):
            folder = self.path.parent if self.path else None
            try:
                self.entries, self.lines = Shelf(self.entries, folder), Shelf(self.lines, folder)
            except OSError:
                return
        for entry in entries:
            self.entries.put_away(entry.id)
            self.lines.put_away(entry.id)
            self._shelved_parents[entry.id] = entry.parent_id

    def open_reply(self) -> AssistantMessage | None:
        """The reply that the active branch ends in, with only its calls that lack a result."""
        answered = set()
        entry_id = self.leaf_id
        while entry_id is not None:
            entry = self.entries[entry_id]
            message = entry.to_message()
            if isinstance(message, AssistantMessage):
                due = {call.id: call for call in message.tool_calls if call.id not in answered}
                return replace(message, content=tuple(due.values())) if due else None
            if isinstance(message, ToolResultMessage):
                answered.add(message.tool_call_id)
            elif message is not None:
                break
            entry_id = entry.parent_id
        return None

    def children(self) -> dict[str | None, list[Entry]]:
        """Each entry's children, oldest first; the roots are under `None`. No leaf moves."""
        children: dict[str | None, list[Entry]] = {None: []}
        moves: dict[str | None, str | None] = {}  # another program may have gone on from one
        for entry in self.entries.values():
            parent_id = moves.get(entry.parent_id, entry.parent_id)
            if is_leaf_move(entry):
                moves[entry.id] = parent_id
            else:
                children[parent_id].append(entry)
                children[entry.id] = []
        return children

    def prompts(self) -> dict[str, str]:
        """The text of each user message on the active branch, by entry id: the fork points."""
        texts = ((entry.id, _prompt_text(entry)) for entry in self.branch())
        return {entry_id: text for entry_id, text in texts if text is not None}

    def destination(self, entry_id: str) -> Destination:
        """A user message is taken back, to be sent again; any other entry becomes the leaf."""
        entry = self.entry(entry_id)
        text = _prompt_text(entry)
        leaf_id = entry.id if text is None else entry.parent_id
        shared = {kept.id for kept in self.path_to(leaf_id)}
        return Destination(leaf_id, text, [left for left in self.branch() if left.id not in shared])


def _prompt_text(entry: Entry) -> str | None:
    if isinstance(entry, MessageEntry) and isinstance(entry.message, UserMessage):
        return entry.message.text
    return None
