"""A runtime's events, and a stored session's messages, as the protocol's updates."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

from acp import schema

from omk_agent_core import events
from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from omk_agent_core.paths import resolve_path
from omk_agent_core.reply_events import TextDelta, ThinkingDelta
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.runner.events import AutoRetryStart, ExtensionError
from omk_coding_agent.sessions.messages import CustomMessage
from omk_coding_agent.tools.files.text import Encoding, is_binary
from omk_coding_agent.workspace.disk import open_file, real_path

T = TypeVar("T")
Update: TypeAlias = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.ConfigOptionUpdate
    | schema.UsageUpdate
)

MAX_DIFF_BYTES = 1 << 20
_TITLE_CHARACTERS = 200
_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "ls": "read",
    "grep": "search",
    "find": "search",
    "edit": "edit",
    "write": "edit",
    "bash": "execute",
    "jobs": "execute",
    "web_fetch": "fetch",
    "update_todo": "think",
}


class Updates:
    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._calls: dict[str, ToolCall] = {}
        self._before: dict[str, str | None] = {}
        """By call: the text of the file that it changes, or None if there was no such file."""

    def of(self, event: events.Event) -> Iterator[Update]:
        match event:
            case events.MessageUpdate(assistant_message_event=TextDelta(delta=text)):
                yield schema.AgentMessageChunk(content=_text(text))
            case events.MessageUpdate(assistant_message_event=ThinkingDelta(delta=text)):
                yield schema.AgentThoughtChunk(content=_text(text))
            case events.MessageEnd(message=AssistantMessage() as reply):
                yield from map(self._announce, reply.tool_calls)
            case events.MessageEnd(message=CustomMessage(display=True) as message):
                yield from _custom(message)
            case events.ToolExecutionStart(tool_call_id=call_id):
                self._remember_file(call_id)
                yield schema.ToolCallProgress(tool_call_id=call_id, status="in_progress")
            case events.ToolExecutionUpdate(tool_call_id=call_id) if call_id in self._calls:
                so_far = _output(event.partial_result.content)
                yield schema.ToolCallProgress(tool_call_id=call_id, content=[*so_far])
            case events.ToolExecutionEnd():
                yield from self._finish(event.to_message())
            case AutoRetryStart():
                yield notice(
                    f"{event.error_message} (retry {event.attempt} of {event.max_attempts})"
                )
            case ExtensionError():
                yield notice(event.summary)

    def replay(self, messages: Iterable[Message]) -> Iterator[Update]:
        for message in messages:
            match message:
                case UserMessage(content=content):
                    for part in (Text(content),) if isinstance(content, str) else content:
                        yield schema.UserMessageChunk(content=_block(part))
                case AssistantMessage():
                    yield from map(self._replayed, message.content)
                case ToolResultMessage():
                    yield from self._finish(message)
                case CustomMessage(display=True):
                    yield from _custom(message)

    def _replayed(self, block: Text | Thinking | ToolCall) -> Update:
        if isinstance(block, Thinking):
            return schema.AgentThoughtChunk(content=_text(block.thinking))
        if isinstance(block, Text):
            return schema.AgentMessageChunk(content=_text(block.text))
        return self._announce(block)

    def _announce(self, call: ToolCall) -> schema.ToolCallStart:
        self._calls[call.id] = call
        line = call.arguments.get("offset") if call.name == "read" else None
        return schema.ToolCallStart(
            tool_call_id=call.id,
            title=_title(call),
            kind=_KINDS.get(call.name, "other"),
            status="pending",
            locations=self._locations(call, line),
            content=[*self._proposed(call)],
            raw_input=well_formed(call.arguments),
        )

    def _finish(self, result: ToolResultMessage) -> Iterator[Update]:
        call = self._calls.pop(result.tool_call_id, None)
        if call is None:
            return
        details = result.details if isinstance(result.details, dict) else {}
        diffs = self._made(call)
        shown = diffs if diffs and not result.is_error else _output(result.content)
        update = schema.ToolCallProgress(
            tool_call_id=call.id,
            status="failed" if result.is_error else "completed",
            content=[*shown],
        )
        if line := details.get("firstChangedLine"):
            update.locations = self._locations(call, line)
        yield update
        if call.name == "update_todo" and not result.is_error:
            entries = [
                schema.PlanEntry(content=item["text"], status=item["status"], priority="medium")
                for item in well_formed(details.get("items", []))
                if item["status"] != "cancelled"
            ]
            yield schema.AgentPlanUpdate(entries=entries)

    def _path(self, call: ToolCall) -> Path | None:
        written = call.arguments.get("path")
        if call.name in _KINDS and isinstance(written, str) and written.isprintable():
            return resolve_path(written, self._bounds.workspace)
        return None

    def _locations(self, call: ToolCall, line: object) -> list[schema.ToolCallLocation]:
        path, number = self._path(call), line if isinstance(line, int) and line > 0 else None
        return [schema.ToolCallLocation(path=well_formed(str(path)), line=number)] if path else []

    def _proposed(self, call: ToolCall) -> list[schema.FileEditToolCallContent]:
        """From the arguments alone, which nothing has checked yet."""
        path, arguments = self._path(call), call.arguments
        pairs: list[tuple[object, object]] = []
        if call.name == "write":
            pairs = [(None, arguments.get("content"))]
        elif call.name == "edit":
            edits = arguments.get("edits", [arguments])
            listed = (
                [each for each in edits if isinstance(each, dict)]
                if isinstance(edits, list)
                else []
            )
            pairs = [(each.get("oldText"), each.get("newText")) for each in listed]
        return [
            _diff(path, old, new)
            for old, new in pairs
            if path and isinstance(old, str | None) and isinstance(new, str)
        ]

    def _remember_file(self, call_id: str) -> None:
        call = self._calls.get(call_id)
        path = self._path(call) if call and _KINDS.get(call.name) == "edit" else None
        if path and ((text := self._read(path)) is not None or not os.path.exists(path)):
            self._before[call_id] = text

    def _made(self, call: ToolCall) -> list[schema.FileEditToolCallContent]:
        """The whole file before and after, so that the editor shows the change in its place."""
        if call.id in self._before and (path := self._path(call)):
            before, after = self._before.pop(call.id), self._read(path)
            if after is not None:
                return [_diff(path, before, after)]
        return self._proposed(call)

    def _read(self, path: Path) -> str | None:
        real = real_path(path)
        try:
            with open_file(real) as file:
                data = file.read(MAX_DIFF_BYTES + 1) if self._bounds.reads_freely(real) else None
        except OSError:
            return None
        if data is None or len(data) > MAX_DIFF_BYTES or is_binary(data):
            return None
        return Encoding.of(data).decode(data, "replace")


def notice(text: str) -> schema.AgentMessageChunk:
    """Something that omk says, set apart from the model's words. Its lines keep their layout."""
    shown = _fenced(text) if "\n" in text.strip() else text
    return schema.AgentMessageChunk(content=_text(f"\n\n{shown}\n\n"))


def tool_text(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(text))


def well_formed(value: T) -> T:
    """Without lone surrogates, which the SDK refuses."""
    given: Any = value
    if isinstance(value, str):
        given = value.encode(errors="replace").decode()
    elif isinstance(value, dict):
        given = {well_formed(key): well_formed(member) for key, member in value.items()}
    elif isinstance(value, list):
        given = [well_formed(item) for item in value]
    return cast(T, given)


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=well_formed(text))


def _block(part: Text | Image) -> schema.TextContentBlock | schema.ImageContentBlock:
    if isinstance(part, Text):
        return _text(part.text)
    return schema.ImageContentBlock(data=part.data, mime_type=part.mime_type)


def _custom(message: CustomMessage) -> Iterator[Update]:
    return (notice(part.text) for part in message.model_content() if isinstance(part, Text))


def _output(content: Iterable[Text | Image]) -> Iterator[schema.ContentToolCallContent]:
    for part in content:
        if isinstance(part, Text):
            yield tool_text(_fenced(part.text))
        else:
            yield schema.ContentToolCallContent(content=_block(part))


def _fenced(text: str) -> str:
    """Editors render Markdown, and a file or a command's output must stay text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _diff(path: Path, old: str | None, new: str) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(
        path=well_formed(str(path)), old_text=well_formed(old), new_text=well_formed(new)
    )


def _title(call: ToolCall) -> str:
    """A command is shown whole, since the user may be asked to approve it."""
    if call.name == "bash" and isinstance(command := call.arguments.get("command"), str):
        return well_formed(command)
    likely = [call.arguments.get(key) for key in ("pattern", "path", "url")]
    subject = next(
        (each for each in [*likely, *call.arguments.values()] if isinstance(each, str)), ""
    )
    return well_formed(" ".join([call.name, *subject[:_TITLE_CHARACTERS].split()]))
