"""Slash commands: `/name arguments` runs code, or stands for a longer prompt."""

from collections.abc import Callable, Mapping
from typing import Literal

from omk_agent_core.records import Record


class Command(Record, frozen=True, kw_only=True):
    name: str
    description: str = ""
    source: Literal["builtin", "extension", "prompt", "skill"]
    path: str | None = None
    """The file that defines it."""
    run: Callable[[str], object] | None = None
    """Takes the arguments, and may be async. It runs at once, also while a prompt does."""
    expand: Callable[[str], str] | None = None
    """Turns the arguments into the prompt to send."""
    argument_hint: str | None = None


def find_command(text: str, commands: Mapping[str, Command]) -> tuple[Command | None, str]:
    """The command that the text starts with, and its arguments. `/etc/hosts is odd` has none."""
    if not text.startswith(("/", "!skill:")):
        return None, ""
    name, *arguments = text.split(maxsplit=1)
    return commands.get(name[1:]), "".join(arguments).strip()
