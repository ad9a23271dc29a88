"""The lines of a session file."""

from datetime import UTC, datetime
from typing import Any, TypeAlias

from msgspec import field

from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    Message,
    Text,
    ToolResultMessage,
    UserMessage,
)
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.sessions.messages import (
    BashExecutionMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    CustomMessage,
)
from omk_coding_agent.storage import StorageError

VERSION = 3
LEAF_MOVE = "omk.leaf"
"""The `customType` of an entry that only records a move of the leaf to its parent."""

StoredMessage: TypeAlias = (
    UserMessage
    | AssistantMessage
    | ToolResultMessage
    | BashExecutionMessage
    | CustomMessage
    | BranchSummaryMessage
    | CompactionSummaryMessage
)


class SessionError(StorageError):
    """A session, or an entry of one, cannot be found or used."""


def now_iso() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Header(Record, frozen=True, kw_only=True, tag="session"):
    version: int = field(default_factory=lambda: 1)
    id: str
    timestamp: str = ""
    cwd: str = ""
    parent_session: str | None = None
    """The path of the session that this one was forked from."""


class Entry(Record, frozen=True, kw_only=True, tag_field="type"):
    """A node of the tree. `Session.append` fills in these three fields."""

    id: str = ""
    parent_id: str | None = field(default_factory=lambda: None)
    timestamp: str = ""

    def to_message(self) -> Message | None:
        """What it adds to the conversation."""
        return None

    @property
    def timestamp_ms(self) -> int:
        try:
            return round(datetime.fromisoformat(self.timestamp).timestamp() * 1000)
        except ValueError:
            return 0


class MessageEntry(Entry, frozen=True, kw_only=True, tag="message"):
    message: StoredMessage

    def to_message(self) -> Message:
        return self.message


class ModelChange(Entry, frozen=True, kw_only=True, tag="model_change"):
    provider: str
    model_id: str


class ThinkingLevelChange(Entry, frozen=True, kw_only=True, tag="thinking_level_change"):
    thinking_level: str


class Compaction(Entry, frozen=True, kw_only=True, tag="compaction"):
    summary: str
    first_kept_entry_id: str | None = None
    tokens_before: int = field(default_factory=int)
    details: Any = None
    from_hook: bool = False

    def to_message(self) -> Message:
        return CompactionSummaryMessage(
            self.summary, self.tokens_before, timestamp=self.timestamp_ms
        )


class BranchSummary(Entry, frozen=True, kw_only=True, tag="branch_summary"):
    from_id: str
    summary: str
    details: Any = None
    from_hook: bool = False

    def to_message(self) -> Message:
        return BranchSummaryMessage(self.summary, self.from_id, timestamp=self.timestamp_ms)


class CustomEntry(Entry, frozen=True, kw_only=True, tag="custom"):
    """An extension's state. It never reaches the model."""

    custom_type: str
    data: Any = None


class CustomMessageEntry(Entry, frozen=True, kw_only=True, tag="custom_message"):
    custom_type: str
    content: str | tuple[Text | Image, ...]
    display: bool = field(default_factory=lambda: True)
    details: Any = None

    def to_message(self) -> Message:
        return CustomMessage(
            self.custom_type, self.content, self.display, self.details, timestamp=self.timestamp_ms
        )


class Label(Entry, frozen=True, kw_only=True, tag="label"):
    target_id: str
    label: str | None = None
    """Unset clears the target's label."""


class SessionInfo(Entry, frozen=True, kw_only=True, tag="session_info"):
    name: str | None = None


class UnknownEntry(Entry, frozen=True, kw_only=True, tag="unknown"):
    """A type or role of another program's. It keeps its place in the tree and in copies."""

    data: JsonObject


KnownEntry: TypeAlias = (
    MessageEntry
    | ModelChange
    | ThinkingLevelChange
    | Compaction
    | BranchSummary
    | CustomEntry
    | CustomMessageEntry
    | Label
    | SessionInfo
)


def is_leaf_move(entry: Entry) -> bool:
    return isinstance(entry, CustomEntry) and entry.custom_type == LEAF_MOVE
