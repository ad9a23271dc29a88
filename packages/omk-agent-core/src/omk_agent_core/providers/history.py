"""Makes any transcript valid for one model, and encodes each of its messages once.

The stored messages are never changed. What is sent depends on them alone and on no later message,
so each request repeats the one before it byte for byte, in this process or after a resume.
"""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from omk_agent_core.messages import (
    AssistantMessage,
    Image,
    ModelMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from omk_agent_core.models import Request
from omk_agent_core.providers.apis import wire_for
from omk_agent_core.providers.apis.base import (
    Prefix,
    Said,
    Shown,
    Wire,
    encode,
    safe_name,
    short_hash,
)
from omk_agent_core.providers.omissions import Omissions
from omk_agent_core.records import JsonObject

_KEPT_HISTORIES = 16
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NO_RESULT = (Text("No result was recorded for this call: it was interrupted or never started."),)
_CONTINUE = UserMessage("Continue.", timestamp=0)


class _Turn(NamedTuple):
    """A user message, or a reply with its results, and the state after it."""

    end: int
    """How many messages it takes to include this turn."""
    call_ids: Sequence[str]
    digest: str
    last_role: str
    previous_request_end: int | None


class History:
    """The encoded form of one conversation, kept from one request to the next."""

    def __init__(self, wire: Wire, request: Request, omissions: Omissions) -> None:
        self.wire = wire
        self.omissions = omissions
        self._prompt, self._specs = request.system_prompt, list(request.tools)
        self.tool_names = {safe_name(spec.name): spec.name for spec in self._specs}
        specs = [replace(spec, name=safe_name(spec.name)) for spec in self._specs]
        self._system = Raw(encode(wire.system(self._prompt))) if self._prompt.strip() else None
        self._tools = Raw(encode(wire.tools(specs))) if specs else None
        # Not the encoded system prompt: its cache marker can change without unbinding anything.
        self._start = _Turn(0, (), self._digest("", encode([self._prompt, specs])), "", None)
        self._messages: list[ModelMessage] = []
        self._turns: list[_Turn] = []
        self._encoded: list[Raw] = []
        self._call_ids: set[str] = set()
        self._renames: dict[str, list[str]] = defaultdict(list)

    def serves(self, request: Request, omissions: Omissions) -> bool:
        return (
            self._messages[:1] == list(request.messages[:1])
            and (self.wire.model, self._prompt) == (request.model, request.system_prompt)
            and self.wire.cache == request.cache
            and (self._specs, self.omissions) == (list(request.tools), omissions)
        )

    def prefix(self, messages: Sequence[ModelMessage], *, open_ended: bool = False) -> Prefix:
        """Unless it is `open_ended`, the result never ends on the model's own words."""
        self._follow(list(messages))
        if self._last.last_role in ("", "assistant") and not open_ended:
            self._follow([*messages, _CONTINUE])
        last = self._last
        ends = [] if last.previous_request_end is None else [last.previous_request_end]
        if last.last_role != "assistant":
            ends.append(len(self._encoded) - 1)
        return Prefix(self._system, self._tools, self._encoded, ends, last.digest or None)

    @property
    def _last(self) -> _Turn:
        return self._turns[-1] if self._turns else self._start

    def _follow(self, messages: list[ModelMessage]) -> None:
        # Lists compare by identity first, so this costs nanoseconds for each unchanged message.
        same = len(self._messages)
        if messages[:same] != self._messages:
            pairs = enumerate(zip(messages, self._messages, strict=False))
            same = next((n for n, (new, old) in pairs if new != old), len(messages))
        grows = same < len(messages) and isinstance(messages[same], ToolResultMessage)
        while self._turns and self._last.end > same - grows:
            self._rewind()
        self._messages = messages
        for end, head, results in _split(messages, self._last.end):
            self._add(end, head, results)

    def _rewind(self) -> None:
        self._encoded.pop()
        for original in self._turns.pop().call_ids:
            self._call_ids.remove(self._renames[original].pop())

    def _add(
        self, end: int, head: UserMessage | AssistantMessage, results: list[ToolResultMessage]
    ) -> None:
        last, calls = self._last, []
        request_end = last.previous_request_end
        if isinstance(head, UserMessage):
            content = (Text(head.content),) if isinstance(head.content, str) else head.content
            shown = self._shown(content) or [Text("(empty message)")]
            role, items = "user", self.wire.user(shown, after_results=last.last_role == "results")
        elif head.stop_reason == "error":
            return
        else:
            calls = [call.id for call in head.tool_calls]
            role, items = "results" if calls else "assistant", self._reply(head, results)
            if last.last_role in ("user", "results"):
                request_end = len(self._encoded) - 1
        if items:
            data = encode(items)[1:-1]
            self._encoded.append(Raw(data))
            self._turns.append(
                _Turn(end, calls, self._digest(last.digest, data), role, request_end)
            )

    def _reply(
        self, message: AssistantMessage, results: list[ToolResultMessage]
    ) -> list[JsonObject]:
        waiting: dict[str, deque[ToolResultMessage]] = defaultdict(deque)
        for result in results:
            waiting[result.tool_call_id].append(result)
        content: list[Text | Thinking | ToolCall] = []
        answers: list[ToolResultMessage] = []
        for block in message.content if self._may_replay(message) else _unsigned(message.content):
            if not isinstance(block, ToolCall):
                content.append(block)
                continue
            call = replace(block, id=self._call_id(block.id), name=safe_name(block.name))
            content.append(call)
            found = waiting[block.id].popleft() if waiting[block.id] else None
            shown = self._shown(found.content if found else _NO_RESULT) or [Text("(no output)")]
            failed = found.is_error if found else True
            answers.append(ToolResultMessage(call.id, call.name, tuple(shown), failed))
        if not answers and not message.text.strip():
            return []
        return self.wire.assistant(content) + (self.wire.results(answers) if answers else [])

    def _may_replay(self, message: AssistantMessage) -> bool:
        """Reasoning goes only to the model that made it, and only where its signature holds."""
        model, digest = self.wire.model, self._last.digest
        if (message.api, message.provider, message.model) != (model.api, model.provider, model.id):
            return False
        if digest and message.prefix_digest not in (None, digest):
            return False
        return not self.omissions.has_reasoning_of(message)

    def _call_id(self, original: str) -> str:
        uses = self._renames[original]
        call_id = original
        if uses or not re.fullmatch(self.wire.call_id_pattern, original):
            call_id = short_hash(f"{len(uses)}:{original}")
        while call_id in self._call_ids:
            call_id = short_hash(call_id)
        uses.append(call_id)
        self._call_ids.add(call_id)
        return call_id

    def _shown(self, content: Shown) -> list[Text | Image]:
        blocks = (self._image(block) if isinstance(block, Image) else block for block in content)
        return [block for block in blocks if isinstance(block, Image) or block.text.strip()]

    def _image(self, image: Image) -> Text | Image:
        if "image" not in self.wire.model.input:
            return Text("[Image omitted: this model does not accept images.]")
        if image.mime_type not in _IMAGE_TYPES or not image.data:
            return Text("[Image omitted: it is empty, or not a PNG, JPEG, GIF or WebP file.]")
        if self.omissions.has_image(image):
            return Text("[Image omitted: the provider rejected it.]")
        return image

    def _digest(self, before: str, data: bytes) -> str:
        if not self.wire.dialect.binds_thinking:
            return ""
        return hashlib.sha256(before.encode() + data).hexdigest()[:16]


class Histories:
    """The conversations most recently encoded, and what each model has rejected."""

    def __init__(self, *, long_cache: bool) -> None:
        self.long_cache = long_cache
        self.omissions: dict[tuple[str, str], Omissions] = {}
        self._recent: list[History] = []

    def get(self, request: Request, omissions: Omissions) -> History:
        for index, history in enumerate(self._recent):
            if history.serves(request, omissions):
                del self._recent[index]
                break
        else:
            wire = wire_for(request.model, cache=request.cache, long_cache=self.long_cache)
            history = History(wire, request, omissions)
        self._recent = [history, *self._recent[: _KEPT_HISTORIES - 1]]
        return history


def _split(
    messages: list[ModelMessage], start: int
) -> Iterator[tuple[int, UserMessage | AssistantMessage, list[ToolResultMessage]]]:
    """Each message from `start` with the results that directly follow it, and where those end."""
    end = start
    while end < len(messages):
        head, results = messages[end], []
        end += 1
        while end < len(messages) and isinstance(result := messages[end], ToolResultMessage):
            results.append(result)
            end += 1
        if not isinstance(head, ToolResultMessage):
            yield end, head, results


def _unsigned(content: Said) -> Said:
    return [
        Text(block.text) if isinstance(block, Text) else replace(block, thought_signature=None)
        for block in content
        if not isinstance(block, Thinking)
    ]
