"""The providers that work with no configuration but a key."""

import os
from functools import lru_cache

from omk_agent_core.models import Api, Model, Prices
from omk_agent_core.providers.traits import traits_of
from omk_agent_core.records import JsonObject, Record


class ProviderInfo(Record, frozen=True):
    name: str
    base_url: str
    key_variable: str | None = None
    """None for a server on this machine, which needs no key and costs nothing."""
    default_model: str | None = None
    api: Api = "openai-completions"
    compat: JsonObject = {}
    catalogue_id: str | None = None
    """Its name in the price catalogue."""
    model_prefix: str = ""
    """What its model IDs start with, where the catalogue leaves that out."""
    url_variable: str | None = None
    """Holds the base URL, where each account has its own."""

    @property
    def url(self) -> str:
        return os.environ.get(self.url_variable, "") if self.url_variable else self.base_url


_OPENAI: JsonObject = {
    "supportsDeveloperRole": True,
    "supportsStore": True,
    "supportsStrictMode": True,
    "supportsPromptCacheKey": True,
    "maxTokensField": "max_completion_tokens",
}
_MISTRAL: JsonObject = {
    "supportsUsageInStreaming": False,
    "supportsReasoningEffort": False,
    "requiresMistralToolIds": True,
    "requiresToolResultName": True,
    "requiresAssistantAfterToolResult": True,
}

# fmt: off
_TABLE = (
    ProviderInfo("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY",
                 "claude-sonnet-5-6", "anthropic-messages", catalogue_id="anthropic"),
    ProviderInfo("openai", "https://api.openai.com/v1", "OPENAI_API_KEY",
                 "gpt-6.2-sol", "openai-responses", _OPENAI, "openai"),
    ProviderInfo("google", "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY",
                 "gemini-3.8-flash", "google-generative-ai", catalogue_id="google"),
    ProviderInfo("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY",
                 "anthropic/claude-sonnet-5.6", catalogue_id="openrouter",
                 compat={"thinkingFormat": "openrouter"}),
    ProviderInfo("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY",
                 "deepseek-v4-pro", catalogue_id="deepseek",
                 compat={"thinkingFormat": "deepseek",
                         "requiresReasoningContentOnAssistantMessages": True}),
    ProviderInfo("xai", "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.7", catalogue_id="x-ai"),
    ProviderInfo("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY",
                 "openai/gpt-oss-120b", catalogue_id="groq"),
    ProviderInfo("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY",
                 "mistral-large-4", compat=_MISTRAL, catalogue_id="mistral"),
    ProviderInfo("cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY",
                 "gpt-oss-120b", catalogue_id="cerebras"),
    ProviderInfo("together", "https://api.together.xyz/v1", "TOGETHER_API_KEY",
                 "moonshotai/Kimi-K3", catalogue_id="together"),
    ProviderInfo("fireworks", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY",
                 "accounts/fireworks/models/kimi-k3", catalogue_id="fireworks",
                 model_prefix="accounts/fireworks/models/"),
    ProviderInfo("nvidia", "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY",
                 "openai/gpt-oss-120b"),
    ProviderInfo("zai", "https://api.z.ai/api/paas/v4", "ZAI_API_KEY",
                 "glm-5.3", compat={"thinkingFormat": "zai"}, catalogue_id="zai"),
    ProviderInfo("kimi-coding", "https://api.kimi.com/coding", "KIMI_API_KEY",
                 "kimi-for-coding", "anthropic-messages", {"bindsThinking": False}),
    ProviderInfo("opencode", "https://opencode.ai/zen/v1", "OPENCODE_API_KEY", "kimi-k2.6"),
    ProviderInfo("huggingface", "https://router.huggingface.co/v1", "HF_TOKEN",
                 "moonshotai/Kimi-K3"),
    ProviderInfo("azure-openai-responses", "", "AZURE_OPENAI_API_KEY",
                 "gpt-5.5", "openai-responses", _OPENAI, "azure",
                 url_variable="AZURE_OPENAI_BASE_URL"),
    ProviderInfo("ollama", "http://127.0.0.1:11434/v1"),
    ProviderInfo("llama.cpp", "http://127.0.0.1:8080/v1"),
    ProviderInfo("lmstudio", "http://127.0.0.1:1234/v1"),
    ProviderInfo("vllm", "http://127.0.0.1:8000/v1",
                 compat={"thinkingFormat": "qwen-chat-template"}),
)
# fmt: on

PROVIDERS: dict[str, ProviderInfo] = {provider.name: provider for provider in _TABLE}
"""By name, in order of preference."""


def get_model(reference: str) -> Model:
    """The model named `provider/id`, or a provider's default model. Any ID is accepted.

    Raises `ValueError` for an unknown provider.
    """
    name, _, model_id = reference.partition("/")
    provider = PROVIDERS.get(name.lower())
    if provider is None:
        raise ValueError(
            f"Unknown provider {name!r}. Write provider/id with one of: {', '.join(PROVIDERS)}."
        )
    model_id = model_id or provider.default_model or ""
    if not model_id:
        raise ValueError(f"Name the model that the server runs: {provider.name}/<id>.")
    traits = traits_of(model_id)
    return Model(
        id=model_id,
        provider=provider.name,
        api=provider.api,
        base_url=provider.url,
        reasoning=traits.levels is not None,
        input=("text", "image") if traits.images else ("text",),
        cost=None if provider.key_variable else Prices(),
    )


def origin(url: str) -> str:
    """The scheme, host and port."""
    return "/".join(url.lower().split("/", 3)[:3])


def provider_of(model: Model) -> ProviderInfo | None:
    """The built-in provider with the model's provider name, or else the hosted one at its URL."""
    return PROVIDERS.get(model.provider) or _hosted_at(origin(model.base_url))


@lru_cache(maxsize=64)
def _hosted_at(at: str) -> ProviderInfo | None:
    return next((p for p in _TABLE if at and p.key_variable and origin(p.base_url) == at), None)
