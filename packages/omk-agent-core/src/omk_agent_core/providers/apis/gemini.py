"""Gemini's streamGenerateContent."""

import json
from collections.abc import Sequence
from urllib.parse import quote

import msgspec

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
from omk_agent_core.providers.builder import LOCAL_ID_PREFIX, ProseKind, ReplyBuilder
from omk_agent_core.providers.faults import Fault
from omk_agent_core.providers.traits import effort_of
from omk_agent_core.records import JsonObject, Record

_UNSIGNED = "skip_thought_signature_validator"
_REFUSALS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)


class _Call(Record, frozen=True):
    name: str = ""
    id: str | None = None
    args: object = None


class _Part(Record, frozen=True):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(Record, frozen=True):
    parts: list[_Part] | None = None


class _Candidate(Record, frozen=True):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    continuation_token: str | None = None


class _Usage(Record, frozen=True):
    prompt_token_count: int | None = None
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int | None = None


class _Feedback(Record, frozen=True):
    block_reason: str | None = None


class _Event(Record, frozen=True):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Usage | None = None
    prompt_feedback: _Feedback | None = None
    response_id: str | None = None
    model_version: str | None = None


class GeminiDecoder(Decoder):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._detail: str | None = None
        self._token: str | None = None

    def read(self, data: JsonObject) -> None:
        event = msgspec.convert(data, _Event)
        self.builder.response_id = event.response_id or self.builder.response_id
        self.builder.response_model = event.model_version or self.builder.response_model
        usage = event.usage_metadata
        if usage and usage.prompt_token_count is not None:
            cached, thoughts = usage.cached_content_token_count, usage.thoughts_token_count
            output = usage.candidates_token_count + (thoughts or 0)
            self.usage = usage_of(usage.prompt_token_count - cached, output, cached, 0, thoughts)
        if event.prompt_feedback and (reason := event.prompt_feedback.block_reason):
            self.fault = Fault.of("refusal", f"The prompt was blocked ({reason}).")
        for candidate in (event.candidates or ())[:1]:
            for part in (candidate.content or _Content()).parts or ():
                self._read_part(part)
            self.stop = candidate.finish_reason or self.stop
            self._detail = candidate.finish_message or self._detail
            self._token = candidate.continuation_token or self._token

    def conclude(self, stop: str) -> Finished | Unfinished | Fault:
        if stop in ("STOP", "MAX_TOKENS"):
            return Finished(cut_off=stop == "MAX_TOKENS")
        if stop == "CONTINUATION" and self._token:
            return Unfinished(fields={"continuationToken": self._token})
        reason = f"The reply ended with {stop}. {self._detail or ''}".strip()
        if stop == "MALFORMED_FUNCTION_CALL":
            return Unfinished(malformed=Fault.of("protocol", reason))
        return Fault.of("refusal" if stop in _REFUSALS else "protocol", reason)

    def _read_part(self, part: _Part) -> None:
        builder = self.builder
        kind: ProseKind = "thinking" if part.thought else "text"
        if call := part.function_call:
            block = builder.start_call(call.id, call.name)
            block.signature = part.thought_signature
            builder.append(block, json.dumps(call.args or {}))
            builder.end(block)
        elif part.thought_signature:
            # Streamed text stays one block, but an empty part is replayed as the part it was.
            prose = builder.prose(kind) if part.text else None
            if prose is None or prose.signature:
                prose = builder.start_prose(kind)
            prose.signature = part.thought_signature
            builder.append(prose, part.text)
        else:
            builder.write(kind, part.text)


class GeminiWire(Wire):
    decoder = GeminiDecoder

    def target(self, base_path: str) -> str:
        name = quote(self.model.id.removeprefix("models/"), safe="")
        return f"{base_path or '/v1beta'}/models/{name}:streamGenerateContent?alt=sse"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def system(self, prompt: str) -> JsonObject:
        return {"parts": [{"text": prompt}]}

    def tools(self, tools: Sequence[ToolSpec]) -> list[JsonObject]:
        declarations = [
            {
                "name": tool.name,
                "description": tool.description,
                "parametersJsonSchema": tool.parameters,
            }
            for tool in tools
        ]
        return [{"functionDeclarations": declarations}]

    def user(self, content: Shown, *, after_results: bool) -> list[JsonObject]:
        return [{"role": "user", "parts": [_shown(block) for block in content]}]

    def assistant(self, content: Said) -> list[JsonObject]:
        parts = list(filter(None, map(_said, content)))
        first_call = next((part for part in parts if "functionCall" in part), None)
        # The models that take a thinking level are those that insist on a signed call.
        if first_call and self.dialect.adaptive_thinking:
            first_call.setdefault("thoughtSignature", _UNSIGNED)
        return [{"role": "model", "parts": parts}]

    def results(self, results: Sequence[ToolResultMessage]) -> list[JsonObject]:
        parts: list[JsonObject] = []
        images: list[Text | Image] = []
        for result in results:
            text = result.text or "(see the image below)"
            response = {"error" if result.is_error else "output": text}
            named = _named(result.tool_call_id, result.tool_name)
            parts.append({"functionResponse": {**named, "response": response}})
            if own := [block for block in result.content if isinstance(block, Image)]:
                images += [Text(f"Images from result {len(parts)}, {result.tool_name}:"), *own]
        contents: list[JsonObject] = [{"role": "user", "parts": parts}]
        return contents + (self.user(images, after_results=True) if images else [])

    def body(self, request: Request, prefix: Prefix) -> JsonObject:
        config: JsonObject = {}
        if limit := request.max_tokens or self.model.max_tokens:
            config["maxOutputTokens"] = limit
        if effort := effort_of(request):
            config["thinkingConfig"] = {"includeThoughts": effort.on} | (
                {"thinkingLevel": effort.value.upper()}
                if self.dialect.adaptive_thinking and effort.value
                else {"thinkingBudget": effort.budget}
            )
        return {
            "generationConfig": config or None,
            "tools": prefix.tools,
            "systemInstruction": prefix.system,
            "contents": prefix.turns,
        }


def _named(call_id: str, name: str) -> JsonObject:
    return {"name": name} if call_id.startswith(LOCAL_ID_PREFIX) else {"id": call_id, "name": name}


def _shown(block: Text | Image) -> JsonObject:
    if isinstance(block, Text):
        return {"text": block.text}
    return {"inlineData": {"mimeType": block.mime_type, "data": block.data}}


def _said(block: Text | Thinking | ToolCall) -> JsonObject | None:
    part: JsonObject
    if isinstance(block, ToolCall):
        call = {**_named(block.id, block.name), "args": block.arguments}
        part, signature = {"functionCall": call}, block.thought_signature
    elif isinstance(block, Text):
        part, signature = {"text": block.text}, block.text_signature
    else:
        part, signature = {"text": block.thinking, "thought": True}, block.thinking_signature
    if signature:
        return {**part, "thoughtSignature": signature}
    # An unsigned thought is only a summary, which the model has no use for.
    return None if "thought" in part or part.get("text") == "" else part
