"""Accumulates one reply: every provider gets its events and its final message from here."""

import os
from collections.abc import Mapping
from typing import Literal, TypeAlias

from omk_agent_core.messages import (
    AssistantMessage,
    Cost,
    Failure,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    Usage,
)
from omk_agent_core.models import Model
from omk_agent_core.providers.arguments import ArgumentScanner
from omk_agent_core.reply_events import (
    ReplyDone,
    ReplyError,
    ReplyEvent,
    ReplyStart,
    TextDelta,
    TextEnd,
    TextStart,
    ThinkingDelta,
    ThinkingEnd,
    ThinkingStart,
    ToolCallDelta,
    ToolCallEnd,
    ToolCallStart,
)

ProseKind: TypeAlias = Literal["text", "thinking"]

LOCAL_ID_PREFIX = "local_"
"""Marks the ID of a call that arrived without one."""
UNKNOWN_USAGE = Usage(cost=Cost(unknown=True), unknown=True)
_CUT_OFF = "The arguments were cut off by the output limit. Send a shorter call."


class Block:
    """A content block that is still being written."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.parts: list[str] = []
        self.signature: str | None = None
        self.open = True

    @property
    def text(self) -> str:
        text = "".join(self.parts)
        if text.isascii():
            return text
        # A server that thinks in UTF-16 can cut a character between two deltas.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


class ProseBlock(Block):
    def __init__(self, index: int, kind: ProseKind) -> None:
        super().__init__(index)
        self.kind = kind
        self.redacted = False

    def build(self) -> Text | Thinking:
        if self.kind == "text":
            return Text(self.text, self.signature)
        return Thinking(self.text, self.signature, self.redacted)


class CallBlock(Block):
    def __init__(self, index: int, call_id: str, name: str) -> None:
        super().__init__(index)
        self.id = call_id
        self.name = name
        self.scanner = ArgumentScanner()
        self.cut_off = False

    def build(self) -> ToolCall:
        if self.cut_off:
            return ToolCall(self.id, self.name, {}, self.signature, _CUT_OFF)
        try:
            arguments = self.scanner.parse(self.text)
        except ValueError as error:
            return ToolCall(self.id, self.name, {}, self.signature, str(error))
        return ToolCall(self.id, self.name, arguments, self.signature)


class ReplyBuilder:
    """Write a reply into it, and yield what `take` returns after each step.

    A call ends the moment its arguments close. If a server then adds to them, the final message
    differs from that event, and the message is the authority.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.usage = UNKNOWN_USAGE
        self.response_id: str | None = None
        self.response_model: str | None = None
        self.prefix_digest: str | None = None
        self.tool_names: Mapping[str, str] = {}
        """The tools' own names, by the names that they had on the wire."""
        self.blocks: list[ProseBlock | CallBlock] = []
        self._prose: ProseBlock | None = None
        self._call_ids: set[str] = set()
        self._events: list[ReplyEvent] = [ReplyStart()]

    @property
    def has_calls(self) -> bool:
        return bool(self._call_ids)

    def take(self) -> list[ReplyEvent]:
        """The events since the last call."""
        events, self._events = self._events, []
        return events

    def prose(self, kind: ProseKind) -> ProseBlock:
        """The open block of this kind, or a new one."""
        if self._prose and self._prose.open and self._prose.kind == kind:
            return self._prose
        return self.start_prose(kind)

    def write(self, kind: ProseKind, delta: str | None) -> None:
        """For an API that streams text and thinking with no block boundaries."""
        if delta:
            self.append(self.prose(kind), delta)

    def start_prose(self, kind: ProseKind) -> ProseBlock:
        self._end_prose()
        self._prose = block = ProseBlock(len(self.blocks), kind)
        self.blocks.append(block)
        self._events.append((TextStart if kind == "text" else ThinkingStart)(block.index))
        return block

    def start_call(self, call_id: str | None, name: str) -> CallBlock:
        """A missing ID, or one that this reply has already used, is replaced."""
        self._end_prose()
        if not call_id or call_id in self._call_ids:
            call_id = LOCAL_ID_PREFIX + os.urandom(8).hex()
        self._call_ids.add(call_id)
        name = self.tool_names.get(name, name)
        block = CallBlock(len(self.blocks), call_id, name)
        self.blocks.append(block)
        self._events.append(ToolCallStart(block.index, call_id, name))
        return block

    def append(self, block: ProseBlock | CallBlock, delta: str | None) -> None:
        if not delta:
            return
        if isinstance(block, CallBlock) and block.parts == ["{}"] and delta.strip():
            # Some gateways open every call with an empty object, and then stream the real one.
            block.parts, block.scanner = [], ArgumentScanner()
        block.parts.append(delta)
        if isinstance(block, CallBlock):
            block.scanner.feed(delta)
            if block.open:
                self._events.append(ToolCallDelta(block.index, delta))
            if block.scanner.complete and block.name:
                self.end(block)
        elif block.open:
            event = TextDelta if block.kind == "text" else ThinkingDelta
            self._events.append(event(block.index, delta))

    def end(self, block: ProseBlock | CallBlock) -> None:
        if not block.open:
            return
        block.open = False
        if isinstance(block, CallBlock):
            self._events.append(ToolCallEnd(block.index, block.build()))
        else:
            event = TextEnd if block.kind == "text" else ThinkingEnd
            self._events.append(event(block.index, block.text))

    def finish(self, *, cut_off: bool = False, failure: Failure | None = None) -> None:
        """End a reply that the model completed, or that the output limit `cut_off`."""
        last = self.blocks[-1] if self.blocks else None
        if cut_off and isinstance(last, CallBlock):
            last.cut_off = not last.scanner.complete
        for block in self.blocks:
            self.end(block)
        reason: Literal["stop", "length", "toolUse"]
        reason = "length" if cut_off else "toolUse" if self.has_calls else "stop"
        self._events.append(ReplyDone(reason, self.message(reason, failure=failure)))

    def fail(self, text: str, failure: Failure | None) -> None:
        """End a failed reply. Its calls get no end event, and must not run."""
        self._end_prose()
        self._events.append(ReplyError("error", self.message("error", text, failure)))

    def message(
        self, reason: StopReason, error: str | None = None, failure: Failure | None = None
    ) -> AssistantMessage:
        """The reply so far."""
        return AssistantMessage(
            content=tuple(block.build() for block in self.blocks),
            api=self.model.api,
            provider=self.model.provider,
            model=self.model.id,
            usage=self.usage,
            stop_reason=reason,
            error_message=error,
            failure=failure,
            response_model=self.response_model if self.response_model != self.model.id else None,
            response_id=self.response_id,
            prefix_digest=self.prefix_digest if any(b.signature for b in self.blocks) else None,
        )

    def _end_prose(self) -> None:
        if self._prose:
            self.end(self._prose)
