"""Context files: `AGENTS.md` or `CLAUDE.md`, from the agent's folder and the working folder up."""

import os
from pathlib import Path

from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.context_source import ContextItem
from omk_coding_agent.settings.files import ConfigError, read_text

_NAMES = ("AGENTS.md", "AGENTS.MD", "agents.md", "CLAUDE.md", "CLAUDE.MD", "claude.md")
_OVERRIDE = "AGENTS.override.md"


def setup(omk: Extension) -> None:
    agent_dir = omk.services.places.agent_dir
    items: dict[Path, ContextItem] = {}
    for folder in (agent_dir, *reversed(omk.cwd.parents), omk.cwd):
        for path in _files_in(folder):
            try:
                # A cloned repository's link must not send the user's own files to the model.
                real = path.resolve()
                if folder != agent_dir and not _may_follow(omk, folder, real):
                    raise ConfigError(f"{path} is a link to {real}, outside its project.")
                if real not in items and (text := (read_text(path) or "").strip()):
                    items[real] = ContextItem(
                        kind="instructions",
                        name=str(path),
                        text=text,
                        path=path,
                        is_global=folder == agent_dir,
                    )
            except ConfigError as error:
                omk.ui.notify(f"{error} It is left out.", "warning")
    omk.runtime.context_sources.add(items.values)


def _files_in(folder: Path) -> list[Path]:
    present = [folder / name for name in _NAMES if os.path.isfile(folder / name)]
    return present[:1] + [folder / _OVERRIDE] * os.path.isfile(folder / _OVERRIDE)


def _may_follow(omk: Extension, folder: Path, real: Path) -> bool:
    root = omk.services.places.repository_folders()[-1]
    is_inside = real.is_relative_to(root) and ".git" not in real.relative_to(root).parts
    is_users_own = not folder.is_relative_to(root)
    return (is_inside or is_users_own or omk.services.trusted) and (
        omk.services.bounds.reads_freely(real)
    )
