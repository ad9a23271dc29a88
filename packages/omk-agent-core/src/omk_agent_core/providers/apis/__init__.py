"""The wire APIs. Each is a pure encoder and decoder, imported when a model first needs it."""

from importlib import import_module

from omk_agent_core.models import Model
from omk_agent_core.providers.apis.base import Wire

_WIRES = {
    "openai-completions": ("chat", "ChatWire"),
    "openai-responses": ("responses", "ResponsesWire"),
    "anthropic-messages": ("anthropic", "AnthropicWire"),
    "google-generative-ai": ("gemini", "GeminiWire"),
}


def wire_for(model: Model, *, cache: bool = True, long_cache: bool = False) -> Wire:
    """Raises `ValueError` for an unknown API or a bad `compat` setting."""
    if model.api not in _WIRES:
        raise ValueError(f"Unknown API {model.api!r}. Use one of: {', '.join(_WIRES)}.")
    module, name = _WIRES[model.api]
    wire: type[Wire] = getattr(import_module(f"{__name__}.{module}"), name)
    return wire(model, cache, long_cache)
