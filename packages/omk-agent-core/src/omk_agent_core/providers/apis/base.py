"""What each wire API implements, and the pieces that they share."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import msgspec
from msgspec import Raw

from omk_agent_core.messages import Cost, Image, Text, Thinking, ToolCall, ToolResultMessage, Usage
from omk_agent_core.models import Model, Request, ToolSpec
from omk_agent_core.providers.builder import UNKNOWN_USAGE, ReplyBuilder
from omk_agent_core.providers.dialect import dialect_of
from omk_agent_core.providers.faults import Fault, reported_fault
from omk_agent_core.providers.sse import ServerEvent
from omk_agent_core.records import JsonObject, Record

Said: TypeAlias = Sequence[Text | Thinking | ToolCall]
Shown: TypeAlias = Sequence[Text | Image]

SAFE_NAME = r"[A-Za-z0-9_-]{1,64}"
_MAX_COUNT = 2**40


def encode(value: object) -> bytes:
    """JSON, with each lone surrogate replaced: every API refuses them."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def short_hash(text: str) -> str:
    """Nine letters and digits, which every API accepts as an ID."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:9]


def safe_name(name: str) -> str:
    """`name`, or a stand-in for it that is the same each time and fits every API."""
    if re.fullmatch(SAFE_NAME, name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name[:54])}_{short_hash(name)}"


def read_signature(signature: str | None) -> object:
    """The JSON that a decoder kept in a signature, or None if it holds something else."""
    try:
        return json.loads(signature or "")
    except ValueError:
        return None


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def usage_of(
    uncached: int, output: int, read: int, written: int = 0, reasoning: int | None = None
) -> Usage:
    """Counts are held to what can be priced and stored. A negative one would refund a budget."""
    uncached, output, read, written = (
        min(max(count, 0), _MAX_COUNT) for count in (uncached, output, read, written)
    )
    reasoning = reasoning and min(max(reasoning, 0), _MAX_COUNT)
    total = uncached + output + read + written
    return Usage(uncached, output, read, written, total, Cost(unknown=True), reasoning)


class Prefix(Record, frozen=True):
    """A conversation as JSON fragments, ready to be placed in a body."""

    system: Raw | None
    tools: Raw | None
    turns: Sequence[Raw]
    """Each is one or more items of the message list."""
    request_ends: Sequence[int]
    """The last turn of the previous request, if there was one, and of this one."""
    digest: str | None
    """Set where thinking is bound to its prefix."""

    def with_cache_markers(self, control: JsonObject | None) -> Sequence[Raw]:
        """The turns, with `cache_control` in the last block of each request.

        The previous request's end is marked too, because a cache lookup goes back only twenty
        blocks and one turn of parallel calls can add more.
        """
        if control is None:
            return self.turns
        turns = list(self.turns)
        marker = b',"cache_control":' + encode(control)
        for index in self.request_ends:
            # Such a turn ends by closing its last block, its content list and its message.
            turn = memoryview(turns[index])
            turns[index] = Raw(b"".join((turn[:-3], marker, turn[-3:])))
        return turns


class Finished(Record, frozen=True):
    cut_off: bool = False
    window_full: bool = False


class Unfinished(Record, frozen=True):
    """The reply goes on in a further request."""

    fields: JsonObject | None = None
    """Repeat the request with these added. Without them, the reply so far is sent back."""
    malformed: Fault | None = None
    """The server could not read a call that the model made: tell the model, and ask again."""


class Decoder(ABC):
    """Writes the events of one response into a builder."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self.builder = builder
        self.usage = UNKNOWN_USAGE
        self.done = False
        """Nothing more of interest will come."""
        self.fault: Fault | None = None
        self.stop: str | None = None
        """The provider's word for why the reply ended."""

    def feed(self, event: ServerEvent) -> None:
        """Raises `ValueError` for an event that the API cannot have sent."""
        if self.done or event.data.strip() == "[DONE]":
            self.done = True
            return
        try:
            data = json.loads(event.data)
        except (ValueError, RecursionError):
            if event.name in ("", "message"):
                raise ValueError(f"an event is not JSON: {event.data[:200]}") from None
            data = event.data
        fields = data if isinstance(data, dict) else {}
        if fields.get("error") or "error" in (event.name, fields.get("type")):
            self.fault, self.done = reported_fault(data), True
        try:
            self.read(fields)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None

    def outcome(self) -> Finished | Unfinished | Fault:
        """An error wins over any finish reason, and a reply without one is not complete."""
        if self.fault:
            return self.fault
        if self.stop is None:
            return Fault.of("network", "The stream ended before the reply was complete.")
        return self.conclude(self.stop)

    @abstractmethod
    def read(self, data: JsonObject) -> None:
        """Take one event. Unknown ones are skipped."""

    @abstractmethod
    def conclude(self, stop: str) -> Finished | Unfinished | Fault: ...


class Wire(ABC):
    """Encodes for one model. It is given a history that is already valid for that model."""

    decoder: type[Decoder]

    def __init__(self, model: Model, cache: bool, long_cache: bool) -> None:
        self.model = model
        self.dialect = dialect_of(model)
        self.cache = cache
        self.long_cache = cache and long_cache

    @property
    def call_id_pattern(self) -> str:
        return SAFE_NAME

    @property
    def cache_control(self) -> JsonObject | None:
        if not self.cache:
            return None
        return {"type": "ephemeral", "ttl": "1h"} if self.long_cache else {"type": "ephemeral"}

    def cached_text(self, text: str) -> list[JsonObject]:
        marker = {"cache_control": self.cache_control} if self.cache else {}
        return [{"type": "text", "text": text, **marker}]

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def target(self, base_path: str) -> str:
        """The path and query of a request."""

    @abstractmethod
    def system(self, prompt: str) -> object: ...

    @abstractmethod
    def tools(self, tools: Sequence[ToolSpec]) -> object: ...

    @abstractmethod
    def user(self, content: Shown, *, after_results: bool) -> list[JsonObject]: ...

    @abstractmethod
    def assistant(self, content: Said) -> list[JsonObject]:
        """Empty if nothing in it can be sent."""

    @abstractmethod
    def results(self, results: Sequence[ToolResultMessage]) -> list[JsonObject]: ...

    @abstractmethod
    def body(self, request: Request, prefix: Prefix) -> JsonObject:
        """Keys whose value is None are not sent."""
