"""What answers a request: the model APIs over HTTP, and a scripted stand-in for tests."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omk_agent_core.providers.builder import ReplyBuilder as ReplyBuilder
    from omk_agent_core.providers.scripted import Fail as Fail
    from omk_agent_core.providers.scripted import Pause as Pause
    from omk_agent_core.providers.scripted import Reply as Reply
    from omk_agent_core.providers.scripted import ScriptedProvider as ScriptedProvider
    from omk_agent_core.providers.scripted import call as call

_MODULES = {
    "ReplyBuilder": "builder",
    "Fail": "scripted",
    "Pause": "scripted",
    "Reply": "scripted",
    "ScriptedProvider": "scripted",
    "call": "scripted",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
