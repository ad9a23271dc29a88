"""What an agent tells its listeners."""

from typing import Literal, TypeAlias

from omk_agent_core.draft import Draft
from omk_agent_core.messages import AssistantMessage, Message, ToolResultMessage
from omk_agent_core.records import JsonObject, Record, to_wire
from omk_agent_core.reply_events import ReplyEvent, TextDelta
from omk_agent_core.results import result_message
from omk_agent_core.tools import ToolResult


class Event(Record, frozen=True):
    """Subclass this with a `tag` for an application's own events."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def text_delta(self) -> str:
        """The text that this event adds to the reply; empty for most events."""
        return ""


class AgentStart(Event, frozen=True, tag="agent_start"):
    pass


class AgentEnd(Event, frozen=True, tag="agent_end"):
    messages: tuple[Message, ...]
    """Those that this run added, as in `RunResult`."""


class TurnStart(Event, frozen=True, tag="turn_start"):
    pass


class TurnEnd(Event, frozen=True, tag="turn_end"):
    message: AssistantMessage
    tool_results: tuple[ToolResultMessage, ...]


class MessageStart(Event, frozen=True, tag="message_start"):
    message: Message


class MessageUpdate(Event, frozen=True, tag="message_update"):
    assistant_message_event: ReplyEvent
    _draft: Draft
    _count: int

    @property
    def message(self) -> AssistantMessage:
        """The reply up to this event. It is built when asked for, at the cost of its length."""
        return self._draft.message(self._count)

    @property
    def text_delta(self) -> str:
        event = self.assistant_message_event
        return event.delta if isinstance(event, TextDelta) else ""

    def __repr__(self) -> str:
        return f"MessageUpdate({self.assistant_message_event!r})"

    def _wire(self) -> JsonObject:
        wire = to_delta_wire(self)
        wire["message"] = wire["assistantMessageEvent"]["partial"] = to_wire(self.message)
        return wire


class MessageEnd(Event, frozen=True, tag="message_end"):
    """The message is now in the transcript."""

    message: Message


class ToolExecutionStart(Event, frozen=True, tag="tool_execution_start"):
    """Its listeners return before the tool runs, unless it is a read that started early."""

    tool_call_id: str
    tool_name: str
    args: JsonObject


class ToolExecutionUpdate(Event, frozen=True, tag="tool_execution_update"):
    """Nothing waits for its listeners, their errors are ignored, and a slow one skips reports."""

    tool_call_id: str
    tool_name: str
    args: JsonObject
    partial_result: ToolResult


class ToolExecutionEnd(Event, frozen=True, tag="tool_execution_end"):
    """The final result of a call, as soon as it has one, whether or not it started."""

    tool_call_id: str
    tool_name: str
    result: ToolResult
    is_error: bool

    def to_message(self) -> ToolResultMessage:
        return result_message(self.tool_call_id, self.tool_name, self.result)


class ToolExecutionLateSettlement(Event, frozen=True, tag="tool_execution_late_settlement"):
    """Work that timed out or was aborted has really ended. This may follow `agent_end`."""

    tool_call_id: str
    tool_name: str
    disposition: Literal["timeout", "aborted"]
    outcome: Literal["resolved", "rejected"]


AgentEvent: TypeAlias = (
    AgentStart
    | AgentEnd
    | TurnStart
    | TurnEnd
    | MessageStart
    | MessageUpdate
    | MessageEnd
    | ToolExecutionStart
    | ToolExecutionUpdate
    | ToolExecutionEnd
    | ToolExecutionLateSettlement
)


def to_delta_wire(event: Event) -> JsonObject:
    """Like `to_wire`, but a `message_update` does not repeat the reply so far."""
    if isinstance(event, MessageUpdate):
        return {"type": event.type, "assistantMessageEvent": to_wire(event.assistant_message_event)}
    return to_wire(event)
