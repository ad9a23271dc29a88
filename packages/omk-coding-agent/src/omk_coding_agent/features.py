"""The built-in features, in the order in which they attach. Each is a module with a
`setup(omk: Extension)`, imported only if its line says that this run uses it.

One that is always attached only registers handlers, and imports its workings when they are needed.
"""

import os
from collections.abc import Callable

from omk_coding_agent.runner.services import Services
from omk_coding_agent.settings.schema import Settings


def _always(services: Services) -> bool:
    return True


def wants_memory(settings: Settings) -> bool:
    if (given := os.environ.get("OMK_MEMORY")) in ("0", "1"):
        return given == "1"
    section = settings.merged.get("memory", {})
    # Anything else that is set attaches the feature, which says what is wrong with it.
    return bool(section.get("enabled") if isinstance(section, dict) else section)


FEATURES: dict[str, Callable[[Services], object]] = {
    "logs": lambda services: os.environ.get("OMK_LOG"),
    "instructions": lambda services: not services.options.no_context_files,
    "extensions": _always,
    "skills": _always,
    "mcp": lambda services: services.settings.merged.get("mcpServers"),
    "undo": lambda services: services.settings.undo.enabled,
    "routing": _always,
    "compaction": _always,
    "context": _always,
    "memory": lambda services: wants_memory(services.settings),  # after those that cut results
    "resources": _always,
    "lanes": _always,
    "shards": lambda services: services.settings.merged.get("autoShard"),
    "goals": _always,
    "wiki": _always,
    "verification": _always,  # after those that add claims to a prompt as it starts
    "planning": _always,
    "metrics": lambda services: os.environ.get("OMK_TURN_METRICS") != "0",
    "limits": _always,  # last, so that it counts what the others spend before a request
}
