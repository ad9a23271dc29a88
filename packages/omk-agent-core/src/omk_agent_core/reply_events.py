"""What a provider yields while one reply streams.

`ReplyStart` comes first and exactly one of `ReplyDone` and `ReplyError` last. Between them each
content block has a start, deltas and an end; `content_index` is its place in the final message.
"""

from typing import Literal, TypeAlias

from omk_agent_core.messages import AssistantMessage, ToolCall
from omk_agent_core.records import Record


class ReplyStart(Record, frozen=True, tag="start"):
    pass


class TextStart(Record, frozen=True, tag="text_start"):
    content_index: int


class TextDelta(Record, frozen=True, tag="text_delta"):
    content_index: int
    delta: str


class TextEnd(Record, frozen=True, tag="text_end"):
    content_index: int
    content: str


class ThinkingStart(Record, frozen=True, tag="thinking_start"):
    content_index: int


class ThinkingDelta(Record, frozen=True, tag="thinking_delta"):
    content_index: int
    delta: str


class ThinkingEnd(Record, frozen=True, tag="thinking_end"):
    content_index: int
    content: str


class ToolCallStart(Record, frozen=True, tag="toolcall_start"):
    content_index: int
    id: str
    name: str


class ToolCallDelta(Record, frozen=True, tag="toolcall_delta"):
    content_index: int
    delta: str


class ToolCallEnd(Record, frozen=True, tag="toolcall_end"):
    """Sent as soon as the call's arguments are complete, so that a read can start early."""

    content_index: int
    tool_call: ToolCall


class ReplyDone(Record, frozen=True, tag="done"):
    reason: Literal["stop", "length", "toolUse"]
    message: AssistantMessage


class ReplyError(Record, frozen=True, tag="error"):
    reason: Literal["error", "aborted"]
    error: AssistantMessage


ReplyEvent: TypeAlias = (
    ReplyStart
    | TextStart
    | TextDelta
    | TextEnd
    | ThinkingStart
    | ThinkingDelta
    | ThinkingEnd
    | ToolCallStart
    | ToolCallDelta
    | ToolCallEnd
    | ReplyDone
    | ReplyError
)
