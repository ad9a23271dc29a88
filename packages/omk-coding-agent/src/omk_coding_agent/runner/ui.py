"""The person on the other side. A front end subclasses this; the base is nobody."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from omk_agent_core.messages import Message
from omk_coding_agent.permissions import Answer, Ask

Renderer: TypeAlias = Callable[[Any, bool], object]
"""Given a tool's result or a custom message, and whether output is expanded. Returns text or
something that rich can print, or None for the usual look."""

_ANSWERS: dict[str, Literal["once", "session", "always"]] = {
    "Allow once": "once",
    "Allow for this session": "session",
    "Always allow in this folder": "always",
}


class Ui:
    """A dialog returns None, or False, when it is dismissed or its timeout in seconds passes."""

    interactive = False
    """Whether somebody answers dialogs."""
    asks_for_trust = False

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        return None

    async def confirm(self, title: str, message: str, *, timeout: float | None = None) -> bool:
        return False

    async def input(
        self, title: str, placeholder: str | None = None, *, timeout: float | None = None
    ) -> str | None:
        return None

    async def editor(self, title: str, prefill: str | None = None) -> str | None:
        return None

    async def approve(self, ask: Ask) -> Answer:
        choice = await self.select(f"{ask.reason} ({ask.rule})", [*_ANSWERS, "Deny"])
        return Answer(_ANSWERS.get(choice or "", "no"))

    def notify(self, message: str, kind: Literal["info", "warning", "error"] = "info") -> None:
        pass

    def show_message(self, message: Message) -> None:
        """One that an extension has added to the session, and that no event announces."""

    def set_status(self, key: str, text: str | None) -> None:
        pass

    def set_widget(
        self, key: str, lines: Sequence[str] | None, placement: str | None = None
    ) -> None:
        pass

    def set_title(self, title: str) -> None:
        pass

    def set_editor_text(self, text: str) -> None:
        pass
