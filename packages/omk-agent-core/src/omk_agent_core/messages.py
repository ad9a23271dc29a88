"""The transcript: content blocks, usage and messages."""

import time
from typing import Any, Literal, TypeAlias

from msgspec import field

from omk_agent_core.records import JsonObject, Record

StopReason: TypeAlias = Literal["stop", "length", "toolUse", "error", "aborted"]
FailureKind: TypeAlias = Literal[
    "auth",
    "quota",
    "rate_limit",
    "overloaded",
    "network",
    "context_overflow",
    "invalid_request",
    "protocol",
    "refusal",
]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Text(Record, frozen=True, tag="text"):
    text: str
    text_signature: str | None = None


class Thinking(Record, frozen=True, tag="thinking"):
    thinking: str
    thinking_signature: str | None = None
    redacted: bool = False


class Image(Record, frozen=True, tag="image"):
    data: str
    """Base64."""
    mime_type: str


class ToolCall(Record, frozen=True, tag="toolCall"):
    id: str
    name: str
    arguments: JsonObject
    thought_signature: str | None = None
    arguments_error: str | None = None
    """Why the model's arguments could not be read. Such a call has none, and never runs."""


class Cost(Record, frozen=True):
    """US dollars."""

    input: float = field(default_factory=float)
    output: float = field(default_factory=float)
    cache_read: float = field(default_factory=float)
    cache_write: float = field(default_factory=float)
    total: float = field(default_factory=float)
    unknown: bool = False
    """No price or no usage was available: the zeros do not mean free."""


class Usage(Record, frozen=True):
    """Tokens. `input` is uncached input only, and `output` includes reasoning."""

    input: int = field(default_factory=int)
    output: int = field(default_factory=int)
    cache_read: int = field(default_factory=int)
    cache_write: int = field(default_factory=int)
    total_tokens: int = field(default_factory=int)
    cost: Cost = field(default_factory=Cost)
    reasoning: int | None = None
    unknown: bool = False
    """The provider reported no usage."""


class Failure(Record, frozen=True):
    """Why a request failed, classified by status and error code."""

    kind: FailureKind
    retryable: bool
    """Sending the same request again may succeed."""
    status: int | None = None
    retry_after_ms: int | None = None


class Message(Record, frozen=True, kw_only=True, tag_field="role"):
    """Subclass this with a `tag` to keep an application's own messages in the transcript."""

    timestamp: int = field(default_factory=now_ms)

    @property
    def role(self) -> str:
        return str(self.__struct_config__.tag)


class UserMessage(Message, frozen=True, tag="user"):
    content: str | tuple[Text | Image, ...]

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else _joined_text(self.content)


class AssistantMessage(Message, frozen=True, tag="assistant"):
    content: tuple[Text | Thinking | ToolCall, ...]
    api: str
    provider: str
    model: str
    usage: Usage
    stop_reason: StopReason
    error_message: str | None = None
    failure: Failure | None = None
    """Set when the provider caused `stop_reason == "error"`, and as `context_overflow` on a reply
    that succeeded but filled the window. So it is `stop_reason` that says whether one failed."""
    response_model: str | None = None
    response_id: str | None = None
    prefix_digest: str | None = None
    """Identifies the request prefix that this reply's thinking is signed for."""

    @property
    def text(self) -> str:
        return _joined_text(self.content)

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(block for block in self.content if isinstance(block, ToolCall))


class ToolResultMessage(Message, frozen=True, tag="toolResult"):
    tool_call_id: str
    tool_name: str
    content: tuple[Text | Image, ...]
    is_error: bool
    details: Any = None
    """For the application; never shown to the model."""

    @property
    def text(self) -> str:
        return _joined_text(self.content)


ModelMessage: TypeAlias = UserMessage | AssistantMessage | ToolResultMessage
"""The messages that a provider understands."""


def _joined_text(blocks: tuple[Record, ...]) -> str:
    return "\n".join(block.text for block in blocks if isinstance(block, Text) and block.text)
