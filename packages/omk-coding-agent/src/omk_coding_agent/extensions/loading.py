"""Runs one extension's `setup`, and decides what its failure means."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path

from omk_agent_core.hooks import awaited
from omk_coding_agent.extensions.discovery import EntryPoint, SourceFile
from omk_coding_agent.extensions.importing import import_file
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hooks import describe_failure
from omk_coding_agent.settings.files import ConfigError, UsageError

_GUARDING = re.compile(
    rb"\b(tool_call|tool_result|user_bash|before_request|before_provider_request"
    rb"|ToolCallEvent|ToolResultEvent|UserBash|BeforeRequest|BeforeProviderRequest|Context|Input)\b"
    rb"""|\bon\(\s*["'](context|input)["']"""
)
"""The events through which an extension stops something, or keeps it from the model."""


async def load(source: SourceFile | EntryPoint, omk: Extension) -> None:
    try:
        with _all_or_nothing(omk.named(source.name)) as own:
            found = _import(source)
            setup = found if callable(found) else getattr(found, "setup", None)
            if not callable(setup):
                raise ConfigError("It has no function setup(omk).")
            await awaited(setup(own))
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        why = str(error) if isinstance(error, ConfigError) else describe_failure(error, source.name)
        problem = f"The extension {source.name} failed to load. {why}"
        if isinstance(source, SourceFile) and source.required:
            raise ConfigError(problem) from error
        if _may_guard(source):
            raise ConfigError(
                f"{problem}\nIt may be there to stop something, so omk does not start without it. "
                "Mend it, remove it, or pass --no-extensions."
            ) from error
        omk.ui.notify(f"{problem}\nIt is left out.", "warning")


def _import(source: SourceFile | EntryPoint) -> object:
    if isinstance(source, SourceFile):
        return import_file(source.path, source.folder)
    module, _, attribute = source.target.partition(":")
    return attrgetter(attribute)(import_module(module)) if attribute else import_module(module)


@contextmanager
def _all_or_nothing(omk: Extension) -> Iterator[Extension]:
    """Takes back what a `setup` had registered when it fails."""
    runtime, tools = omk.runtime, omk.runtime.tools
    registered, active = dict(tools.registered), [tool.name for tool in tools.active]
    commands, sections = dict(runtime.commands), list(runtime.prompt_sections)
    shortcuts, renderers = dict(runtime.shortcuts), dict(runtime.renderers)
    try:
        yield omk
    except BaseException:
        runtime.hooks.forget(omk.path)
        tools.registered, runtime.commands, runtime.prompt_sections = registered, commands, sections
        runtime.shortcuts, runtime.renderers = shortcuts, renderers
        tools.set_active(active)
        raise


def _may_guard(source: SourceFile | EntryPoint) -> bool:
    """Judged from its text, as it did not run. Code that cannot be read may be anything."""
    try:
        return any(_GUARDING.search(file.read_bytes()) for file in _files_of(source))
    except (OSError, ImportError, ValueError):
        return True


def _files_of(source: SourceFile | EntryPoint) -> list[Path]:
    if isinstance(source, SourceFile):
        return list(source.folder.rglob("*.py")) if source.folder else [source.path]
    spec = find_spec(re.split("[.:]", source.target)[0])
    if spec is None:
        raise ImportError(source.target)
    folders = map(Path, spec.submodule_search_locations or ())
    return [file for folder in folders for file in folder.rglob("*.py")] or [Path(str(spec.origin))]
