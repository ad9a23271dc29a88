"""OpenAI Responses, used without server-side state.

Signatures keep what a replay needs: for thinking the whole reasoning item, for text the ID and
phase of its message, and for a call the ID of its item.
"""

import json
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from omk_agent_core.messages import Image, Text, Thinking, ToolCall, ToolResultMessage
from omk_agent_core.models import Request, ToolSpec
from omk_agent_core.providers.apis.base import (
    Decoder,
    Finished,
    Prefix,
    Said,
    Shown,
    Wire,
    data_url,
    encode,
    read_signature,
    safe_name,
    usage_of,
)
from omk_agent_core.providers.builder import CallBlock, ProseBlock, ReplyBuilder
from omk_agent_core.providers.faults import Fault, reported_fault
from omk_agent_core.providers.traits import effort_of
from omk_agent_core.records import JsonObject

_MIN_OUTPUT_TOKENS = 16
_DELTAS = (
    "response.output_text.delta",
    "response.refusal.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.function_call_arguments.delta",
)
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_ITEM_EVENTS = ("response.output_item.added", "response.output_item.done")
_NEW_SUMMARY = "response.reasoning_summary_part.added"


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: object = None
    phase: str | None = None
    summary: list[_Part] | None = None
    content: list[_Part] | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    reason: str | None = None


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _Response(Struct):
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    error: JsonObject | None = None
    incomplete_details: _Details | None = None


class _Event(Struct):
    type: str
    output_index: int = 0
    delta: str | None = None
    item: _Item | None = None
    response: _Response | None = None


class ResponsesDecoder(Decoder):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._blocks: dict[int, ProseBlock | CallBlock] = {}
        self._refusal: ProseBlock | CallBlock | None = None

    def read(self, data: JsonObject) -> None:
        if data.get("type") not in (*_DELTAS, *_ITEM_EVENTS, *_ENDS, _NEW_SUMMARY):
            return
        event = msgspec.convert(data, _Event)
        block = self._blocks.get(event.output_index)
        if event.type in _ENDS:
            self._end(event.type, event.response or _Response())
        elif event.item:
            block = block or self._start(event.output_index, event.item)
            if block and event.type == "response.output_item.done":
                self._complete(block, event.item, data["item"])
        elif event.type == _NEW_SUMMARY:
            if block and block.parts:
                self.builder.append(block, "\n\n")
        elif block:
            self.builder.append(block, event.delta)
            if event.type == "response.refusal.delta":
                self._refusal = block
        elif event.type == "response.output_text.delta":
            self._blocks[event.output_index] = block = self.builder.start_prose("text")
            self.builder.append(block, event.delta)

    def conclude(self, stop: str) -> Finished | Fault:
        if self._refusal:
            return Fault.of("refusal", self._refusal.text)
        if stop == "content_filter":
            return Fault.of("refusal", "The reply was blocked (content_filter).")
        return Finished(cut_off=stop != "completed")

    def _start(self, index: int, item: _Item) -> ProseBlock | CallBlock | None:
        if item.type == "function_call":
            self._blocks[index] = call = self.builder.start_call(item.call_id, item.name or "")
            call.signature = item.id
        elif item.type in ("message", "reasoning"):
            is_text = item.type == "message"
            self._blocks[index] = self.builder.start_prose("text" if is_text else "thinking")
        return self._blocks.get(index)

    def _complete(self, block: ProseBlock | CallBlock, item: _Item, raw: JsonObject) -> None:
        """The finished item is the one to keep, and some servers send no deltas before it."""
        parts = item.summary or item.content or []
        if isinstance(block, CallBlock):
            whole = (
                item.arguments if isinstance(item.arguments, str) else json.dumps(item.arguments)
            )
        elif block.kind == "thinking":
            whole = "\n\n".join(part.text or "" for part in parts)
            block.signature = json.dumps({k: v for k, v in raw.items() if v is not None})
        else:
            whole = "".join(part.text or part.refusal or "" for part in parts)
            block.signature = json.dumps({"v": 1, "id": item.id, "phase": item.phase})
            if any(part.refusal for part in parts):
                self._refusal = block
        if whole.startswith(streamed := block.text):
            self.builder.append(block, whole[len(streamed) :])
        self.builder.end(block)

    def _end(self, event: str, response: _Response) -> None:
        self.done = True
        self.builder.response_id, self.builder.response_model = response.id, response.model
        if usage := response.usage:
            details = usage.input_tokens_details or _Details()
            read, written = details.cached_tokens or 0, details.cache_write_tokens or 0
            reasoning = (usage.output_tokens_details or _Details()).reasoning_tokens
            uncached = usage.input_tokens - read - written
            self.usage = usage_of(uncached, usage.output_tokens, read, written, reasoning)
        if event == "response.failed" or response.error:
            self.fault = reported_fault(response.error or "The response failed.")
        reason = (response.incomplete_details or _Details()).reason
        self.stop = reason or event.removeprefix("response.")


class ResponsesWire(Wire):
    decoder = ResponsesDecoder

    def target(self, base_path: str) -> str:
        return f"{base_path}/responses"

    def system(self, prompt: str) -> str:
        return prompt

    def tools(self, tools: Sequence[ToolSpec]) -> list[JsonObject]:
        return [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,
            }
            for tool in tools
        ]

    def user(self, content: Shown, *, after_results: bool) -> list[JsonObject]:
        return [{"role": "user", "content": [_shown(block) for block in content]}]

    def assistant(self, content: Said) -> list[JsonObject]:
        items: list[JsonObject] = []
        # An item's ID ties it to its reasoning, and is refused without that reasoning.
        with_ids = False
        for block in content:
            if isinstance(block, Thinking):
                reasoning = _reasoning_item(block)
                with_ids = reasoning is not None
                items += [reasoning] if reasoning else []
            elif isinstance(block, ToolCall):
                items.append(_call_item(block, with_ids))
            elif block.text:
                items.append(_message_item(block, with_ids))
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        return items

    def results(self, results: Sequence[ToolResultMessage]) -> list[JsonObject]:
        return [
            {
                "type": "function_call_output",
                "call_id": result.tool_call_id,
                "output": [_shown(block) for block in result.content]
                if any(isinstance(block, Image) for block in result.content)
                else result.text,
            }
            for result in results
        ]

    def body(self, request: Request, prefix: Prefix) -> JsonObject:
        limit = request.max_tokens or self.model.max_tokens
        body: JsonObject = {
            "model": self.model.id,
            "stream": True,
            "store": False,
            "max_output_tokens": max(limit, _MIN_OUTPUT_TOKENS) if limit else None,
            "prompt_cache_key": safe_name(request.session_id) if request.session_id else None,
        }
        if self.long_cache and self.dialect.supports_cache_options:
            body["prompt_cache_options"] = {"ttl": "12h"}
        if effort := effort_of(request):
            body["include"] = ["reasoning.encrypted_content"]
            if effort.value and self.dialect.supports_reasoning_effort:
                summary = {"summary": "auto"} if effort.on else {}
                body["reasoning"] = {"effort": effort.value, **summary}
        return body | {"tools": prefix.tools, "instructions": prefix.system, "input": prefix.turns}


def _shown(block: Text | Image) -> JsonObject:
    if isinstance(block, Text):
        return {"type": "input_text", "text": block.text}
    return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}


def _reasoning_item(block: Thinking) -> JsonObject | None:
    """Nothing is stored on the server, so an item that is only an ID cannot be replayed."""
    item = read_signature(block.thinking_signature)
    if isinstance(item, dict) and (item.get("encrypted_content") or item.get("content")):
        return item
    return None


def _call_item(call: ToolCall, with_id: bool) -> JsonObject:
    item = {
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": encode(call.arguments).decode(),
    }
    if with_id and call.thought_signature and call.thought_signature.startswith("fc"):
        item["id"] = call.thought_signature
    return item


def _message_item(block: Text, with_id: bool) -> JsonObject:
    kept = read_signature(block.text_signature)
    kept = kept if isinstance(kept, dict) else {}
    item: JsonObject = {"type": "message", "role": "assistant", "content": block.text}
    if with_id and kept.get("id"):
        content = [{"type": "output_text", "text": block.text, "annotations": []}]
        item |= {"id": kept["id"], "status": "completed", "content": content}
    return item | {"phase": kept["phase"]} if kept.get("phase") else item
