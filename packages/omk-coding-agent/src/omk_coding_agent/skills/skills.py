"""Skills: the prompt lists each one, and the model reads its file when a task calls for it."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from omk_coding_agent.permissions import Rule
from omk_coding_agent.runner.commands import Command
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.context_source import ContextItem, escaped
from omk_coding_agent.skills.documents import (
    Document,
    entries_of,
    find_documents,
    markdown_among,
    read_document,
)
from omk_coding_agent.skills.front_matter import without_comment

MAX_DEPTH = 8
MAX_DESCRIPTION = 1024
_NAME = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(-[a-z0-9]+)*")
_SKILL_FILE = "skill.md"


def offer_skills(
    omk: Extension,
    named: Sequence[Path],
    folders: Sequence[Path],
    listed: Sequence[str],
    added: Sequence[Path | str],
) -> None:
    settings, tools = omk.services.settings, omk.runtime.tools
    skills = _by_name(omk, find_documents(omk, _search, named, folders, listed, added))
    own = _users_own(omk, skills)
    active = own.intersection(settings.default_active_skills)
    unknown = [name for name in settings.default_active_skills if name not in own]
    if unknown and not omk.services.options.no_skills:
        _warn(omk, f"defaultActiveSkills names no skill of your own: {', '.join(unknown)}.")

    items: list[ContextItem] = []
    for name, skill in skills.items():
        description = skill.fields["description"]
        _let_the_model_read(omk, skill.path)
        if name in active or not _is_for_the_user_only(skill):
            item = ContextItem(
                kind="skill",
                name=name,
                text=description,
                path=skill.path,
                is_global=name in own,
                active=name in active,
            )
            items.append(item)
        if settings.enable_skill_commands:
            command = Command(
                name=f"skill:{name}",
                description=description,
                source="skill",
                path=str(skill.path),
                expand=partial(_expand, name, skill.path),
                argument_hint=skill.fields.get("argument-hint"),
            )
            omk.runtime.commands.setdefault(command.name, command)
    omk.runtime.context_sources.add(
        lambda: items if any(tool.name in ("read", "bash") for tool in tools.active) else ()
    )


def _search(root: Path) -> Iterator[Path]:
    """A folder with a SKILL.md is one skill, and what lies below it is that skill's own."""
    visited: set[tuple[int, int]] = set()
    pending = [(root, 0)]
    while pending:
        folder, depth = pending.pop()
        stat = folder.stat()
        if (stat.st_dev, stat.st_ino) in visited:
            continue
        visited.add((stat.st_dev, stat.st_ino))
        entries = entries_of(folder)
        if own := next((e for e in entries if e.name.lower() == _SKILL_FILE), None):
            yield folder / own.name
            continue
        if depth == 0 and root.parent.name != ".agents":
            yield from markdown_among(entries)
        if depth < MAX_DEPTH:
            below = [e.name for e in entries if e.name != "node_modules" and os.path.isdir(e)]
            pending += [(folder / name, depth + 1) for name in reversed(below)]


def _by_name(omk: Extension, documents: Iterator[Document]) -> dict[str, Document]:
    skills: dict[str, Document] = {}
    for skill in documents:
        path, fields = skill.path, skill.fields
        has_folder = path.name.lower() == _SKILL_FILE
        if not fields.get("description"):
            if has_folder or fields:  # a README beside the skills was never meant as one
                _warn(omk, f"The skill {path} has no description in its front matter: left out.")
            continue
        written = without_comment(fields.get("name", ""))
        written = written or (path.parent.name if has_folder else path.stem)
        name = "-".join(written.split())
        if name in skills:
            _warn(omk, f"The skill {path} is left out: {skills[name].path} has the name {name}.")
            continue
        if not _NAME.fullmatch(written):
            _warn(omk, f"{path}: a skill's name should be 1 to 64 of a-z, 0-9 and inner hyphens.")
        if len(fields["description"]) > MAX_DESCRIPTION:
            _warn(omk, f"{path}: a description should have at most {MAX_DESCRIPTION} characters.")
        skills[name] = skill
    return skills


def _users_own(omk: Extension, skills: dict[str, Document]) -> set[str]:
    """A project must not get its skill pinned by giving it the name of one of the user's."""
    places = omk.services.places
    project = os.path.join(places.repository_folders()[-1], "")
    users = (f"{places.agent_dir}{os.sep}", os.path.join(Path.home(), ".agents", ""))
    paths = {name: str(skill.path) for name, skill in skills.items()}
    return {
        n for n, path in paths.items() if path.startswith(users) or not path.startswith(project)
    }


def _is_for_the_user_only(skill: Document) -> bool:
    switch = without_comment(skill.fields.get("disable-model-invocation", ""))
    return switch.lower() in ("true", "yes", "on")


def _let_the_model_read(omk: Extension, path: Path) -> None:
    """Tools see nothing of the agent's folder but `skills/`, and an extension may bring a skill."""
    agent_dir = omk.services.places.agent_dir
    if str(path).startswith(os.path.join(agent_dir, "extensions", "")):
        readable = path.parent if path.name.lower() == _SKILL_FILE else path
        omk.services.permissions.allow.append(Rule("read", glob.escape(str(readable))))


def _expand(name: str, path: Path, arguments: str) -> str:
    opening = f'<skill name="{escaped(name)}" location="{escaped(path)}">'
    return f"{opening}\n{read_document(path).body}\n</skill>\n\n{arguments}".rstrip()


def _warn(omk: Extension, message: str) -> None:
    omk.ui.notify(message, "warning")
