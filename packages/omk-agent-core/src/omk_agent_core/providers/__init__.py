"""What answers a request: the model APIs over HTTP, and a scripted stand-in for tests."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omk_agent_core.providers.builder import ReplyBuilder as ReplyBuilder
    from omk_agent_core.providers.catalogue import context_window as context_window
    from omk_agent_core.providers.catalogue import list_models as list_models
    from omk_agent_core.providers.catalogue import prices_of as prices_of
    from omk_agent_core.providers.http import HttpProvider as HttpProvider
    from omk_agent_core.providers.registry import PROVIDERS as PROVIDERS
    from omk_agent_core.providers.registry import ProviderInfo as ProviderInfo
    from omk_agent_core.providers.registry import get_model as get_model
    from omk_agent_core.providers.retry import RetryPolicy as RetryPolicy
    from omk_agent_core.providers.scripted import Fail as Fail
    from omk_agent_core.providers.scripted import Pause as Pause
    from omk_agent_core.providers.scripted import Reply as Reply
    from omk_agent_core.providers.scripted import ScriptedProvider as ScriptedProvider
    from omk_agent_core.providers.scripted import call as call
    from omk_agent_core.providers.traits import clamp_thinking_level as clamp_thinking_level
    from omk_agent_core.providers.traits import output_limit as output_limit
    from omk_agent_core.providers.traits import thinking_levels as thinking_levels

_MODULES = {
    "ReplyBuilder": "builder",
    "context_window": "catalogue",
    "list_models": "catalogue",
    "prices_of": "catalogue",
    "HttpProvider": "http",
    "PROVIDERS": "registry",
    "ProviderInfo": "registry",
    "get_model": "registry",
    "RetryPolicy": "retry",
    "Fail": "scripted",
    "Pause": "scripted",
    "Reply": "scripted",
    "ScriptedProvider": "scripted",
    "call": "scripted",
    "clamp_thinking_level": "traits",
    "output_limit": "traits",
    "thinking_levels": "traits",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
