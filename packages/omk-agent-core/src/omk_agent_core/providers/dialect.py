"""The ways in which servers of one API differ."""

from typing import Literal

import msgspec

from omk_agent_core.models import Model
from omk_agent_core.providers.registry import provider_of
from omk_agent_core.providers.traits import traits_of
from omk_agent_core.records import JsonObject, Record


class Dialect(Record, frozen=True):
    """The `compat` switches. The defaults send only what every compatible server accepts."""

    supports_developer_role: bool = False
    supports_reasoning_effort: bool = True
    supports_usage_in_streaming: bool = True
    supports_store: bool = False
    supports_strict_mode: bool = False
    supports_prompt_cache_key: bool = False
    supports_cache_options: bool = False
    supports_block_binding: bool = False
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    thinking_format: Literal[
        "openai", "openrouter", "deepseek", "zai", "qwen", "qwen-chat-template"
    ] = "openai"
    cache_control_format: Literal["anthropic"] | None = None
    requires_reasoning_content_on_assistant_messages: bool = False
    requires_assistant_after_tool_result: bool = False
    requires_tool_result_name: bool = False
    requires_mistral_tool_ids: bool = False
    adaptive_thinking: bool = False
    """Thinking is set by a level, and not by a budget of tokens."""
    binds_thinking: bool = False
    """A thinking signature holds only for the prefix that it was made after."""


def dialect_of(model: Model) -> Dialect:
    """The model's `compat`, over its provider's, over its family's.

    Unknown keys are ignored. Raises `ValueError` for a known key with a wrong value.
    """
    provider = provider_of(model)
    switches: JsonObject = {
        "bindsThinking": model.api == "anthropic-messages",
        "adaptiveThinking": model.api == "google-generative-ai",
        **traits_of(model.id).compat,
        **(provider.compat if provider else {}),
    }
    if provider and provider.name == "openrouter" and "claude" in model.id:
        switches["cacheControlFormat"] = "anthropic"
    try:
        return msgspec.convert(switches | model.compat, Dialect)
    except msgspec.ValidationError as error:
        raise ValueError(f"Bad compat setting for {model.provider}/{model.id}: {error}") from None
