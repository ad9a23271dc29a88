"""Prompt templates: `/name arguments` stands for the text of `name.md`."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from omk_coding_agent.runner.commands import Command
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.skills.documents import entries_of, find_documents, markdown_among

_DESCRIPTION_CHARS = 100
# Only quotes around a whole argument group it: those in `don't` and `print("x")` are text.
_ARGUMENT = re.compile(r"""(\s*)(?:"([^"]*+)"(?!\S)|'([^']*+)'(?!\S)|(\S+))""")
_PLACEHOLDER = re.compile(
    r"\$(?:(?P<one>[1-9]\d?)(?!\d)|@|ARGUMENTS\b|\{@:(?P<first>\d{1,4})(?::(?P<count>\d{1,4}))?\})"
)


def offer_templates(
    omk: Extension,
    named: Sequence[Path],
    folders: Sequence[Path],
    listed: Sequence[str],
    added: Sequence[Path | str],
) -> None:
    commands = omk.runtime.commands
    for template in find_documents(omk, _search, named, folders, listed, added):
        name = "-".join(template.path.stem.split())
        if taken := commands.get(name):
            owner = taken.path or "omk"
            omk.ui.notify(f"{template.path} is left out: /{name} belongs to {owner}.", "warning")
            continue
        first_line = template.body.partition("\n")[0].lstrip("# ")[:_DESCRIPTION_CHARS]
        commands[name] = Command(
            name=name,
            description=template.fields.get("description") or first_line,
            source="prompt",
            path=str(template.path),
            expand=partial(fill, template.body),
            argument_hint=template.fields.get("argument-hint"),
        )


def fill(template: str, arguments: str) -> str:
    """In one pass, so that a `$1` which the user typed stays as it is."""
    parts = _ARGUMENT.findall(arguments.strip())

    def replacement(found: re.Match[str]) -> str:
        start = max(int(found["one"] or found["first"] or 1) - 1, 0)
        count = 1 if found["one"] else int(found["count"] or len(parts))
        chosen = parts[start : start + count]
        # The space between arguments stays as typed: it may be the layout of pasted code.
        return "".join(map("".join, chosen))[len(chosen[0][0]) :] if chosen else ""

    filled, placeholders = _PLACEHOLDER.subn(replacement, template)
    return filled if placeholders or not parts else f"{template}\n\n{arguments}"


def _search(folder: Path) -> list[Path]:
    return markdown_among(entries_of(folder))
