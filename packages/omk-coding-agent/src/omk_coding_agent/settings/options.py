"""What one run is asked for, beyond its settings. The command line's flags arrive as these."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.settings.schema import ThinkingChoice


class WordAfterFlag(str):
    """The value of an extension's flag if that flag takes one, and otherwise a message."""

    taken = False


class Options(Record, frozen=True, kw_only=True):
    cwd: Path | None = None
    agent_dir: Path | None = None
    settings: JsonObject = {}
    """In the shape of `settings.json`; wins over every file."""
    trust_project: bool | None = None
    """Decides for this run only. Unset: as `trust.json` says."""
    copy_of: Path | None = None
    """The working folder that `cwd` is a passing copy of. Turn metrics are kept with that one."""
    shell_environ: Mapping[str, str] | None = None
    """The variables that commands start from, in place of this process's."""

    provider: str | None = None
    model: str | None = None
    api_key: str | None = None
    thinking: ThinkingChoice | None = None

    continue_latest: bool = False
    session: str | None = None
    """A path, or the start of an id."""
    session_id: str | None = None
    """Created if absent."""
    fork: str | None = None
    no_session: bool = False
    name: str | None = None

    tools: Sequence[str] | None = None
    """Only these, by name or glob."""
    exclude_tools: Sequence[str] = ()
    no_builtin_tools: bool = False
    plan: bool = False
    """Start in plan mode."""

    extensions: Sequence[Path] = ()
    skills: Sequence[Path] = ()
    prompt_templates: Sequence[Path] = ()
    no_extensions: bool = False
    no_skills: bool = False
    no_prompt_templates: bool = False
    no_context_files: bool = False
    system_prompt: str | None = None
    append_system_prompt: Sequence[str] = ()

    extension_flags: Mapping[str, str | bool] = {}
    """Flags that omk does not know, by name without the dashes."""

    def __repr__(self) -> str:
        return f"Options(model={self.model!r}, ...)"  # it may hold a key
