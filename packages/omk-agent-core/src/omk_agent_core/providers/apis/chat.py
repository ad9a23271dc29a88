"""OpenAI Chat Completions and its dialects: requests."""

from collections.abc import Sequence

from omk_agent_core.messages import Image, Text, Thinking, ToolCall, ToolResultMessage
from omk_agent_core.models import Request, ToolSpec
from omk_agent_core.providers.apis.base import (
    Prefix,
    Said,
    Shown,
    Wire,
    data_url,
    encode,
    read_signature,
    safe_name,
)
from omk_agent_core.providers.apis.chat_stream import IN_CONTENT, REASONING_FIELDS, ChatDecoder
from omk_agent_core.providers.traits import Effort, effort_of
from omk_agent_core.records import JsonObject


class ChatWire(Wire):
    decoder = ChatDecoder

    @property
    def call_id_pattern(self) -> str:
        if self.dialect.requires_mistral_tool_ids:
            return "[A-Za-z0-9]{9}"
        # Behind a gateway Claude keeps its own alphabet; Kimi needs its own IDs, with dots, back.
        return "[A-Za-z0-9_-]{1,40}" if self.dialect.binds_thinking else "[!-~]{1,40}"

    def target(self, base_path: str) -> str:
        return f"{base_path}/chat/completions"

    def system(self, prompt: str) -> JsonObject:
        developer = self.dialect.supports_developer_role and self.model.reasoning
        role = "developer" if developer else "system"
        marked = self.dialect.cache_control_format
        return {"role": role, "content": self.cached_text(prompt) if marked else prompt}

    def tools(self, tools: Sequence[ToolSpec]) -> list[JsonObject]:
        strict = {"strict": False} if self.dialect.supports_strict_mode else {}
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in tools
        )
        return [{"type": "function", "function": {**function, **strict}} for function in functions]

    def user(self, content: Shown, *, after_results: bool) -> list[JsonObject]:
        message = {"role": "user", "content": self._content(content)}
        if after_results and self.dialect.requires_assistant_after_tool_result:
            return [{"role": "assistant", "content": "I have the tool results."}, message]
        return [message]

    def assistant(self, content: Said) -> list[JsonObject]:
        text = "".join(block.text for block in content if isinstance(block, Text))
        message: JsonObject = {"role": "assistant", "content": text}
        if self.dialect.requires_reasoning_content_on_assistant_messages:
            message["reasoning_content"] = ""
        _replay_reasoning(message, [block for block in content if isinstance(block, Thinking)])
        if calls := [_call(block) for block in content if isinstance(block, ToolCall)]:
            message["tool_calls"] = calls
        if not message["content"]:
            # Some servers refuse an empty string beside calls, and others a missing key.
            message["content"] = None
        return [message]

    def results(self, results: Sequence[ToolResultMessage]) -> list[JsonObject]:
        messages: list[JsonObject] = []
        images: list[Text | Image] = []
        for result in results:
            message: JsonObject = {"role": "tool", "tool_call_id": result.tool_call_id}
            if self.dialect.requires_tool_result_name:
                message["name"] = result.tool_name
            message["content"] = self._content([Text(result.text or "(see the image below)")])
            messages.append(message)
            if own := [block for block in result.content if isinstance(block, Image)]:
                images += [Text(f"Images from call {result.tool_call_id}:"), *own]
        return messages + (self.user(images, after_results=True) if images else [])

    def body(self, request: Request, prefix: Prefix) -> JsonObject:
        dialect, effort = self.dialect, effort_of(request)
        turns = prefix.turns
        if dialect.cache_control_format:
            turns = prefix.with_cache_markers(self.cache_control)
        keyed = dialect.supports_prompt_cache_key and request.session_id
        return {
            "model": self.model.id,
            "stream": True,
            "stream_options": {"include_usage": True}
            if dialect.supports_usage_in_streaming
            else None,
            "store": False if dialect.supports_store else None,
            "prompt_cache_key": safe_name(keyed) if keyed else None,
            dialect.max_tokens_field: request.max_tokens or self.model.max_tokens,
            **(self._thinking(effort) if effort else {}),
            "tools": prefix.tools,
            "messages": [prefix.system, *turns] if prefix.system else turns,
        }

    def _content(self, content: Shown) -> str | list[JsonObject]:
        """A plain string, which every server reads, unless an image or a marker needs a list."""
        texts = [block.text for block in content if isinstance(block, Text)]
        if len(texts) == len(content) and not self.dialect.cache_control_format:
            return "\n".join(texts)
        return [
            {"type": "text", "text": block.text}
            if isinstance(block, Text)
            else {"type": "image_url", "image_url": {"url": data_url(block)}}
            for block in content
        ]

    def _thinking(self, effort: Effort) -> JsonObject:
        switch = {"type": "enabled" if effort.on else "disabled"}
        value = effort.value if self.dialect.supports_reasoning_effort else None
        match self.dialect.thinking_format:
            case "openrouter":
                return {"reasoning": {"effort": effort.value or "none"}}
            case "deepseek":
                return {"thinking": switch, "reasoning_effort": value if effort.on else None}
            case "zai":
                return {"thinking": {**switch, "clear_thinking": False}}
            case "qwen":
                return {"enable_thinking": effort.on}
            case "qwen-chat-template":
                return {"chat_template_kwargs": {"enable_thinking": effort.on}}
            case "openai":
                # OpenAI's own models have that level on the Responses API only.
                capped = value == "max" and self.dialect.supports_cache_options
                return {"reasoning_effort": "xhigh" if capped else value}


def _call(call: ToolCall) -> JsonObject:
    function = {"name": call.name, "arguments": encode(call.arguments).decode()}
    wire: JsonObject = {"id": call.id, "type": "function", "function": function}
    extra = read_signature(call.thought_signature)
    if isinstance(extra, dict) and "google" in extra:
        wire["extra_content"] = extra
    return wire


def _replay_reasoning(message: JsonObject, thoughts: Sequence[Thinking]) -> None:
    """Put reasoning back where it came from, which is what its signature records."""
    signatures = [read_signature(thought.thinking_signature) for thought in thoughts]
    if details := [d for listed in signatures if isinstance(listed, list) for d in listed]:
        message["reasoning_details"] = details
        return
    place = thoughts[0].thinking_signature if thoughts else None
    thinking = "".join(thought.thinking for thought in thoughts)
    if place in REASONING_FIELDS:
        message[place] = thinking
    elif place == IN_CONTENT:
        parts: list[JsonObject] = [
            {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
        ]
        text = message["content"]
        message["content"] = [*parts, {"type": "text", "text": text}] if text else parts
