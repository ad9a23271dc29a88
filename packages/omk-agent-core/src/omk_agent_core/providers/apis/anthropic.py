"""Anthropic Messages."""

import json
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from omk_agent_core.messages import Image, Text, Thinking, ToolCall, ToolResultMessage
from omk_agent_core.models import Request, ToolSpec
from omk_agent_core.providers.apis.base import (
    Decoder,
    Finished,
    Prefix,
    Said,
    Shown,
    Unfinished,
    Wire,
    usage_of,
)
from omk_agent_core.providers.builder import CallBlock, ProseBlock, ReplyBuilder
from omk_agent_core.providers.faults import Fault
from omk_agent_core.providers.traits import effort_of, output_limit
from omk_agent_core.records import JsonObject

_VERSION = "2023-06-01"
"""Anthropic still serves it, and compatible servers know no other."""
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_MIN_BUDGET = 1024


class _OutputDetails(Struct):
    thinking_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _OutputDetails | None = None


class _StopDetails(Struct):
    explanation: str | None = None


class _Piece(Struct):
    """A block as it starts, or a delta of a block or of the message."""

    type: str = ""
    id: str | None = None
    name: str | None = None
    input: JsonObject | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Message(Struct):
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class _Event(Struct):
    type: str
    index: int = 0
    message: _Message | None = None
    content_block: _Piece | None = None
    delta: _Piece | None = None
    usage: _Usage | None = None


class AnthropicDecoder(Decoder):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._blocks: dict[int, ProseBlock | CallBlock] = {}
        self._counts = _Usage()
        self._explanation: str | None = None

    def read(self, data: JsonObject) -> None:
        if not str(data.get("type")).startswith(("message_", "content_block_")):
            return
        event = msgspec.convert(data, _Event)
        block, delta = self._blocks.get(event.index), event.delta
        if event.type == "message_start" and event.message:
            self.builder.response_id = event.message.id
            self.builder.response_model = event.message.model
            self._count(event.message.usage)
        elif event.type == "content_block_start" and event.content_block:
            self._start(event.index, event.content_block)
        elif event.type == "content_block_delta" and block and delta:
            self._extend(block, delta)
        elif event.type == "content_block_stop" and block:
            self.builder.end(block)
        elif event.type == "message_delta" and delta:
            self.stop = delta.stop_reason or self.stop
            self._explanation = delta.stop_details.explanation if delta.stop_details else None
            self._count(event.usage)
        elif event.type == "message_stop":
            self.done = True

    def conclude(self, stop: str) -> Finished | Unfinished | Fault:
        if stop == "pause_turn":
            return Unfinished()
        if stop == "refusal":
            return Fault.of("refusal", self._explanation or "The model declined to answer.")
        if stop == "schema_enforcement_failed":
            return Fault.of("protocol", "The reply did not fit the tools' schemas.", retryable=True)
        window_full = stop == "model_context_window_exceeded"
        return Finished(window_full or stop == "max_tokens", window_full)

    def _start(self, index: int, piece: _Piece) -> None:
        block: ProseBlock | CallBlock
        if piece.type == "tool_use":
            block = self.builder.start_call(piece.id, piece.name or "")
            # Some compatible servers send the arguments whole, here.
            self.builder.append(block, json.dumps(piece.input) if piece.input else None)
        elif piece.type in ("text", "thinking", "redacted_thinking"):
            block = self.builder.start_prose("text" if piece.type == "text" else "thinking")
            block.redacted, block.signature = piece.type == "redacted_thinking", piece.data
            self._extend(block, piece)
        else:
            return
        self._blocks[index] = block

    def _extend(self, block: ProseBlock | CallBlock, piece: _Piece) -> None:
        self.builder.append(block, piece.text or piece.thinking or piece.partial_json)
        if piece.signature:
            block.signature = (block.signature or "") + piece.signature

    def _count(self, update: _Usage | None) -> None:
        """Counts are cumulative, and an update may leave some out."""
        if update is None:
            return
        given = {name: value for name, value in asdict(update).items() if value}
        self._counts = counts = replace(self._counts, **given)
        self.usage = usage_of(
            counts.input_tokens or 0,
            counts.output_tokens or 0,
            counts.cache_read_input_tokens or 0,
            counts.cache_creation_input_tokens or 0,
            (counts.output_tokens_details or _OutputDetails()).thinking_tokens,
        )


class AnthropicWire(Wire):
    decoder = AnthropicDecoder

    def target(self, base_path: str) -> str:
        return f"{base_path.removesuffix('/v1')}/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        headers = {"anthropic-version": _VERSION}
        if self.dialect.supports_block_binding and self.model.reasoning:
            headers["anthropic-beta"] = _BINDING_BETA
        return {**headers, "x-api-key": key} if key else headers

    def system(self, prompt: str) -> list[JsonObject]:
        return self.cached_text(prompt)

    def tools(self, tools: Sequence[ToolSpec]) -> list[JsonObject]:
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "input_schema": {"type": "object", **tool.parameters},
            }
            for tool in tools
        ]

    def user(self, content: Shown, *, after_results: bool) -> list[JsonObject]:
        return [{"role": "user", "content": [_shown(block) for block in content]}]

    def assistant(self, content: Said) -> list[JsonObject]:
        return [{"role": "assistant", "content": list(filter(None, map(_said, content)))}]

    def results(self, results: Sequence[ToolResultMessage]) -> list[JsonObject]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.tool_call_id,
                "is_error": result.is_error,
                "content": [_shown(block) for block in result.content],
            }
            for result in results
        ]
        return [{"role": "user", "content": blocks}]

    def body(self, request: Request, prefix: Prefix) -> JsonObject:
        max_tokens = request.max_tokens or output_limit(self.model)
        return {
            "model": self.model.id,
            "stream": True,
            "max_tokens": max_tokens,
            **self._thinking(request, max_tokens),
            "tools": prefix.tools,
            "system": prefix.system,
            "messages": prefix.with_cache_markers(self.cache_control),
        }

    def _thinking(self, request: Request, max_tokens: int) -> JsonObject:
        effort = effort_of(request)
        if effort is None:
            return {}
        if not effort.on:
            return {
                "thinking": {
                    "type": "between_tools" if effort.value == "between_tools" else "disabled"
                }
            }
        if self.dialect.adaptive_thinking:
            thinking: JsonObject = {"type": "adaptive", "display": "summarized"}
            if self.dialect.supports_block_binding:
                thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
            level = "low" if effort.value == "minimal" else effort.value
            return {"thinking": thinking, "output_config": {"effort": level}}
        # `max_tokens` covers the thinking, so some of it is kept for the answer.
        budget = min(max(effort.budget, _MIN_BUDGET), max_tokens - _MIN_BUDGET)
        if budget < _MIN_BUDGET:
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _shown(block: Text | Image) -> JsonObject:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    source = {"type": "base64", "media_type": block.mime_type, "data": block.data}
    return {"type": "image", "source": source}


def _said(block: Text | Thinking | ToolCall) -> JsonObject | None:
    if isinstance(block, Text):
        return _shown(block) if block.text.strip() else None
    if isinstance(block, ToolCall):
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}
    if not block.thinking_signature:
        return None
    if block.redacted:
        return {"type": "redacted_thinking", "data": block.thinking_signature}
    return {"type": "thinking", "thinking": block.thinking, "signature": block.thinking_signature}
