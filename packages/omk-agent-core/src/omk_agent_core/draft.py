"""A reply while it streams: a log of its events, from which a message is built on demand."""

from msgspec.structs import replace

from omk_agent_core import reply_events as reply
from omk_agent_core.messages import AssistantMessage, Text, Thinking, ToolCall, Usage
from omk_agent_core.models import Model

_UNFINISHED = "The arguments have not all arrived."


class Draft:
    """Adding an event takes constant time, so a reply that nobody looks at costs its length."""

    def __init__(self, model: Model) -> None:
        self._empty = AssistantMessage((), model.api, model.provider, model.id, Usage(), "stop")
        self._events: list[reply.ReplyEvent] = []
        self._applied = 0
        self._calls: dict[int, ToolCall] = {}
        self._prose: dict[int, tuple[type[Text] | type[Thinking], list[str]]] = {}

    def add(self, event: reply.ReplyEvent) -> int:
        """Log the event, and return how many there now are."""
        self._events.append(event)
        return len(self._events)

    def message(self, count: int | None = None) -> AssistantMessage:
        """The reply as it stood after `count` events, or as it stands."""
        count = len(self._events) if count is None else count
        if count < self._applied:
            self._applied, self._calls, self._prose = 0, {}, {}
        for event in self._events[self._applied : count]:
            self._apply(event)
        self._applied = count

        blocks: dict[int, Text | Thinking | ToolCall] = dict(self._calls)
        for index, (kind, pieces) in self._prose.items():
            pieces[:] = ["".join(pieces)]
            blocks[index] = kind(pieces[0])
        return replace(self._empty, content=tuple(blocks[index] for index in sorted(blocks)))

    def _apply(self, event: reply.ReplyEvent) -> None:
        match event:
            case reply.TextDelta(index, delta):
                self._prose.setdefault(index, (Text, []))[1].append(delta)
            case reply.ThinkingDelta(index, delta):
                self._prose.setdefault(index, (Thinking, []))[1].append(delta)
            case reply.TextStart(index):
                self._prose[index] = (Text, [])
            case reply.ThinkingStart(index):
                self._prose[index] = (Thinking, [])
            case reply.TextEnd(index, content):
                self._prose[index] = (Text, [content])
            case reply.ThinkingEnd(index, content):
                self._prose[index] = (Thinking, [content])
            case reply.ToolCallStart(index, call_id, name):
                self._calls[index] = ToolCall(call_id, name, {}, arguments_error=_UNFINISHED)
            case reply.ToolCallEnd(index, call):
                self._calls[index] = call
