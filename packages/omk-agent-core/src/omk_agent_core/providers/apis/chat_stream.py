"""OpenAI Chat Completions and its dialects: replies."""

import json

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from omk_agent_core.messages import Cost, Usage
from omk_agent_core.providers.apis.base import Decoder, Finished, usage_of
from omk_agent_core.providers.builder import LOCAL_ID_PREFIX, CallBlock, ProseBlock, ReplyBuilder
from omk_agent_core.providers.faults import Fault, reported_fault
from omk_agent_core.records import JsonObject

REASONING_FIELDS = ("reasoning_content", "reasoning")
IN_CONTENT = "content"
"""The signature of thinking that came as a part of the content."""

_STREAMED_DETAIL_KEYS = ("text", "summary")
_MAX_COST = 1e9


class _Function(Struct):
    name: str | None = None
    arguments: str | JsonObject | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: JsonObject | None = None


class _Part(Struct):
    text: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Delta(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[JsonObject] | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None
    error: JsonObject | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    cost: object = None


class _Groq(Struct):
    usage: _Usage | None = None


class _Chunk(Struct):
    id: str | None = None
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None


class ChatDecoder(Decoder):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._by_id: dict[tuple[int | None, str], CallBlock] = {}
        self._by_index: dict[int | None, CallBlock] = {}
        """None stands for the latest call."""
        self._details: list[list[JsonObject]] = []
        self._thought: ProseBlock | None = None
        self._refusal: list[str] = []

    def read(self, data: JsonObject) -> None:
        chunk = msgspec.convert(data, _Chunk, strict=False)
        builder = self.builder
        builder.response_id = builder.response_id or chunk.id or None
        builder.response_model = builder.response_model or chunk.model or None
        usage = chunk.usage or (chunk.x_groq.usage if chunk.x_groq else None)
        if usage and usage.prompt_tokens is not None:
            self.usage = _usage(usage)
        for choice in (chunk.choices or ())[:1]:
            if choice.delta:
                self._read_delta(choice.delta)
            if choice.error:
                self.fault = reported_fault(choice.error)
            self.stop = choice.finish_reason or self.stop

    def conclude(self, stop: str) -> Finished | Fault:
        if self._thought and self._details:
            self._thought.signature = json.dumps([_merged(parts) for parts in self._details])
        if self._refusal or stop in ("content_filter", "sensitive"):
            reason = "".join(self._refusal) or f"The reply was blocked ({stop})."
            return Fault.of("refusal", reason)
        if stop in ("error", "abort", "network_error", "insufficient_system_resource"):
            return Fault.of("network", f"The server gave up on the reply ({stop}).")
        window_full = stop in ("model_length", "model_context_window_exceeded")
        return Finished(window_full or stop in ("length", "max_tokens"), window_full)

    def _read_delta(self, delta: _Delta) -> None:
        if delta.reasoning_content:
            self._think(delta.reasoning_content, "reasoning_content")
        else:
            self._think(delta.reasoning, "reasoning")
        for detail in delta.reasoning_details or ():
            self._keep_detail(detail)
        if isinstance(delta.content, list):
            for part in delta.content:
                inner = part.thinking
                thinking = (
                    "".join(p.text or "" for p in inner) if isinstance(inner, list) else inner
                )
                self._think(thinking, IN_CONTENT)
                self.builder.write("text", part.text)
        else:
            self.builder.write("text", delta.content)
        if delta.refusal:
            self._refusal.append(delta.refusal)
            self.builder.write("text", delta.refusal)
        for call in delta.tool_calls or ():
            self._read_call(call)

    def _think(self, text: str | None, place: str) -> None:
        if text:
            block = self.builder.prose("thinking")
            block.signature = place
            self.builder.append(block, text)
            self._thought = self._thought or block

    def _keep_detail(self, detail: JsonObject) -> None:
        """OpenRouter's fragments of one piece of reasoning share a type and an index."""
        last = self._details[-1][-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if last and same and "data" not in detail and not last.get("signature"):
            self._details[-1].append(detail)
        else:
            self._details.append([detail])
        self._thought = self._thought or self.builder.start_prose("thinking")

    def _read_call(self, call: _Call) -> None:
        function = call.function or _Function()
        given = function.arguments
        name = self.builder.tool_names.get(function.name or "", function.name or "")
        arguments = json.dumps(given) if isinstance(given, dict) else given or ""
        block = self._continued(call, name, bool(arguments.strip()))
        if block and not block.open and name and arguments.strip():
            # A finished call is named again: either it is repeated, or its ID is reused.
            if arguments == block.text:
                return
            block = block if block.parts == ["{}"] and block.name == name else None
        if block is None:
            if not (call.id or arguments or name):
                return
            block = self.builder.start_call(call.id, name)
        block.name = block.name or name
        self._by_index[call.index] = self._by_index[None] = block
        if call.id:
            self._by_id[call.index, call.id] = block
        if call.extra_content:
            block.signature = json.dumps(call.extra_content)
        self.builder.append(block, arguments)

    def _continued(self, call: _Call, name: str, has_arguments: bool) -> CallBlock | None:
        """The call that a fragment belongs to, or None if it starts one."""
        block = self._by_index.get(call.index)
        if call.id:
            late_id = block and not name and block.id.startswith(LOCAL_ID_PREFIX)
            return block if late_id else self._by_id.get((call.index, call.id))
        if not name:
            return block or self._by_index.get(None)
        continues = block and block.name in ("", name) and (block.open or not has_arguments)
        return block if continues else None


def _merged(fragments: list[JsonObject]) -> JsonObject:
    merged = {key: value for part in fragments for key, value in part.items() if value is not None}
    for key in _STREAMED_DETAIL_KEYS:
        if key in merged:
            merged[key] = "".join(str(part.get(key) or "") for part in fragments)
    return merged


def _usage(wire: _Usage) -> Usage:
    prompt, output = wire.prompt_tokens or 0, wire.completion_tokens or 0
    details = wire.prompt_tokens_details or _Details()
    read = details.cached_tokens or wire.prompt_cache_hit_tokens or 0
    written = details.cache_write_tokens or 0
    reasoning = (wire.completion_tokens_details or _Details()).reasoning_tokens
    if reasoning and prompt + output + reasoning == wire.total_tokens:
        output += reasoning  # xAI counts reasoning apart.
    usage = usage_of(prompt - read - written, output, read, written, reasoning)
    if isinstance(wire.cost, int | float) and 0 <= wire.cost < _MAX_COST:
        return replace(usage, cost=Cost(total=float(wire.cost)))
    return usage
