"""The manifest: all that is fixed before the first run."""

import os
from pathlib import Path
from typing import Annotated, TypeAlias

from msgspec import Meta
from msgspec.structs import replace

from omk_agent_core.records import JsonObject, Record, to_wire
from omk_coding_agent.settings.files import ConfigError, convert, merge, read_json
from omk_coding_agent.settings.schema import Settings, ThinkingChoice

Name: TypeAlias = Annotated[str, Meta(pattern=r"\A\w[\w.:-]{0,63}\Z")]
_Text: TypeAlias = Annotated[str, Meta(pattern=r"\S")]
_Share: TypeAlias = Annotated[float, Meta(gt=0, lt=1)]


class _Strict(Record, frozen=True, forbid_unknown_fields=True):
    """A misspelt key would quietly compare a configuration with itself."""


class Configuration(_Strict, frozen=True):
    provider: str | None = None
    model: str | None = None
    thinking: ThinkingChoice | None = None
    settings: JsonObject = {}
    tools: tuple[str, ...] | None = None
    exclude_tools: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    system_prompt: str | None = None
    append_system_prompt: tuple[str, ...] = ()
    verify: bool | None = None
    """Give the run the task's checks, as `--verify` does. Otherwise it does not see them."""


class Task(_Strict, frozen=True):
    id: Name
    workspace: _Text
    prompt: _Text
    checks: Annotated[tuple[_Text, ...], Meta(min_length=1)]
    protect: tuple[_Text, ...] = ()


class Manifest(_Strict, frozen=True, kw_only=True):
    name: Name
    minimum_effect: _Share
    """The smallest difference in pass rates that would be worth a change."""
    confidence: Annotated[float, Meta(ge=0.8, lt=1)] = 0.95
    seed: int = 0
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 1800
    common: Configuration = Configuration()
    configurations: Annotated[dict[Name, Configuration], Meta(min_length=2, max_length=2)]
    """The baseline, then the candidate."""
    tasks: Annotated[tuple[Task, ...], Meta(min_length=1, max_length=10_000)]


def read_manifest(path: Path) -> Manifest:
    """Paths come back absolute, and each configuration with `common` merged into it."""
    manifest = convert(read_json(path), Manifest, path)

    def located(written: str, what: str) -> str:
        found = (path.parent / os.path.expanduser(written)).resolve()
        if not found.exists():
            raise ConfigError(f"{path}: {what} {found} does not exist.")
        return str(found)

    def completed(name: str, own: Configuration) -> Configuration:
        source = f"{path}: {name}"
        whole = convert(merge(to_wire(manifest.common), to_wire(own)), Configuration, source)
        convert(whole.settings, Settings, f"{source}: settings")
        return replace(
            whole,
            extensions=tuple(located(each, "the extension") for each in whole.extensions),
            skills=tuple(located(each, "the skill") for each in whole.skills),
        )

    tasks: dict[str, Task] = {}
    for task in manifest.tasks:
        if task.id in tasks:
            raise ConfigError(f"{path}: two tasks have the id {task.id}.")
        workspace = located(task.workspace, f"the workspace of {task.id},")
        if not os.path.isdir(workspace):
            raise ConfigError(f"{path}: the workspace of {task.id}, {workspace}, is no folder.")
        tasks[task.id] = replace(task, workspace=workspace)
    configurations = {name: completed(name, own) for name, own in manifest.configurations.items()}
    return replace(manifest, configurations=configurations, tasks=tuple(tasks.values()))
