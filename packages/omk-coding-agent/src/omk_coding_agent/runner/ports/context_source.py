"""Context files and skill entries as separate items, so that a budget can choose among them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from omk_agent_core.records import Record

_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_FRAMES = {
    "instructions": (
        "Follow these instructions. Later files are closer to the work, and win.\n"
        "<project_instructions>\n{}\n</project_instructions>"
    ),
    "skill": (
        "Skills are instructions for particular tasks. When a task fits a description, read the "
        "skill's file first; paths in it are relative to its folder. Read an active skill before "
        "any task.\n<available_skills>\n{}\n</available_skills>"
    ),
}


class ContextItem(Record, frozen=True, kw_only=True):
    kind: Literal["instructions", "skill"]
    name: str
    """A context file's path, or a skill's name."""
    text: str
    """A context file's text, or a skill's description. Not yet escaped."""
    path: Path
    is_global: bool
    """It is the user's own, not the project's."""
    active: bool = False
    """A skill that the user wants in every prompt."""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.name}"

    def render(self) -> str:
        text = self.text.translate(_ESCAPES)
        if self.kind == "instructions":
            return f'<file path="{escaped(self.path)}">\n{text}\n</file>'
        opening = '<skill active="true">' if self.active else "<skill>"
        return (
            f"{opening}<name>{escaped(self.name)}</name><description>{text}</description>"
            f"<location>{escaped(self.path)}</location></skill>"
        )


ContextSource: TypeAlias = Callable[[], Iterable[ContextItem]]
Chooser: TypeAlias = Callable[[Sequence[ContextItem], str], Sequence[ContextItem]]


class ContextSources:
    def __init__(self) -> None:
        self.choose: Chooser = lambda items, _prompt: items
        """Given every item and the user's prompt, says what goes in. It may shorten a `text`."""
        self._sources: list[ContextSource] = []

    def add(self, source: ContextSource) -> None:
        """`source` is asked before each prompt."""
        self._sources.append(source)

    def items(self) -> list[ContextItem]:
        return [item for source in self._sources for item in source()]

    def section(self, prompt: str) -> str:
        return render_items(self.choose(self.items(), prompt))


def render_items(items: Sequence[ContextItem]) -> str:
    """Context files, then the skill list."""
    return "\n\n".join(
        frame.format(entries)
        for kind, frame in _FRAMES.items()
        if (entries := "\n".join(item.render() for item in items if item.kind == kind))
    )


def escaped(value: object) -> str:
    """Safe inside an XML element or attribute."""
    return str(value).translate(_ESCAPES).replace('"', "&quot;")
