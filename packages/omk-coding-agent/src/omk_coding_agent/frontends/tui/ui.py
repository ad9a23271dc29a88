"""The person at the terminal, as the runtime and extensions reach them."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import anyio
from rich.text import Text

from omk_agent_core.messages import Message
from omk_agent_core.tools import running_call, running_tool
from omk_coding_agent.frontends.tui.calls import Call
from omk_coding_agent.frontends.tui.dialogs import Field, Picker
from omk_coding_agent.frontends.tui.diffs import diff_lines, proposed_diff
from omk_coding_agent.frontends.tui.paint import plain
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.screen import Screen
from omk_coding_agent.frontends.tui.text import one_line, safe
from omk_coding_agent.frontends.tui.transcript import Transcript
from omk_coding_agent.permissions import Answer, Ask
from omk_coding_agent.runner.ui import Ui

_TYPING_PAUSE_SECONDS = 0.6
_SCOPES: dict[str, Literal["once", "session", "always", "no"]] = {
    "Allow once": "once",
    "Allow for this session": "session",
    "Always allow in this folder": "always",
    "No": "no",
    "No, and tell the model why": "no",
}


class TerminalUi(Ui):
    interactive = True
    asks_for_trust = True

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.transcript = Transcript(screen)
        self.statuses: dict[str, str] = {}
        self.widgets: dict[str, tuple[Sequence[str], bool]] = {}
        """The lines of each, and whether they go below the editor."""
        self.is_replayed: Callable[[], bool] = bool
        """False while the session's messages have yet to be printed."""
        self.find_call: Callable[[str], Call | None] = lambda _: None
        self.interrupt: Callable[[], None] = lambda: None
        self._one_at_a_time = anyio.Lock()
        self._answered_at = 0.0

    async def ask(
        self, dialog: Field, timeout: float | None = None, *, unbidden: bool = False
    ) -> str | None:
        """An `unbidden` one waits for a pause in typing, or a stray enter would answer it."""
        with anyio.move_on_after(timeout):
            async with self._one_at_a_time:
                while unbidden and (left := self._until_a_pause()) > 0:
                    await anyio.sleep(left)
                try:
                    self.screen.show_dialog(dialog.container)
                    await dialog.closed.wait()
                finally:
                    self._answered_at = time.monotonic()
                    self.screen.show_dialog(None)
        return dialog.answer

    async def pick(
        self, title: str, choices: Sequence[Choice], selected: str | None = None
    ) -> str | None:
        return await self.ask(Picker(self.screen, title, choices, selected))

    async def select(
        self, title: str, options: Sequence[str], *, timeout: float | None = None
    ) -> str | None:
        choices = [Choice(option, option) for option in options]
        return await self._ask_for_code(
            Picker(self.screen, title, choices, is_question=len(options) < 6), timeout
        )

    async def confirm(self, title: str, message: str, *, timeout: float | None = None) -> bool:
        return await self.select(f"{title}\n{message}", ("Yes", "No"), timeout=timeout) == "Yes"

    async def input(
        self, title: str, placeholder: str | None = None, *, timeout: float | None = None
    ) -> str | None:
        return await self._ask_for_code(
            Field(self.screen, title, placeholder=placeholder or ""), timeout
        )

    async def editor(self, title: str, prefill: str | None = None) -> str | None:
        return await self._ask_for_code(
            Field(self.screen, title, text=prefill or "", multiline=True)
        )

    async def approve(self, ask: Ask) -> Answer:
        call = self.find_call(running_call.get() or "") or Call("")
        self._show_request(ask, Call(*running_tool.get() or ("", {})))
        asked_at, call.asking = time.monotonic(), True
        try:
            answer = await self._decide(ask)
        finally:
            call.asking = False
            call.started = call.started and call.started + time.monotonic() - asked_at
        if answer is None:
            self.interrupt()
        return answer or Answer("no")

    def notify(self, message: str, kind: Literal["info", "warning", "error"] = "info") -> None:
        self.transcript.notice(message, kind)

    def show_message(self, message: Message) -> None:
        if self.is_replayed():
            self.transcript.message(message)

    def set_status(self, key: str, text: str | None) -> None:
        self.statuses[key] = one_line(text or "")
        self.screen.refresh()

    def set_widget(
        self, key: str, lines: Sequence[str] | None, placement: str | None = None
    ) -> None:
        rows = [row for line in lines or () for row in safe(line).split("\n")]
        self.widgets[key] = (rows[:10], placement == "belowEditor")
        self.screen.refresh()

    def set_title(self, title: str) -> None:
        self.screen.display.set_title(one_line(title))

    def set_editor_text(self, text: str) -> None:
        self.screen.editor.set_text(text)
        self.screen.refresh()

    def widget_lines(self, *, below: bool) -> list[str]:
        return [line for lines, place in self.widgets.values() if place == below for line in lines]

    async def _ask_for_code(self, dialog: Field, timeout: float | None = None) -> str | None:
        return await self.ask(dialog, timeout, unbidden=bool(self.screen.editor.text))

    def _until_a_pause(self) -> float:
        last_key = max(self.screen.editor.last_edit, self._answered_at)
        return last_key + _TYPING_PAUSE_SECONDS - time.monotonic()

    def _show_request(self, ask: Ask, call: Call) -> None:
        """Among the finished lines, where it can be read whole however long it is."""
        lines: list[Text] = []
        if call.name in ("edit", "write") and ask.kind == "write":
            lines = diff_lines(proposed_diff(call.name, call.args, Path(ask.subject)))
        elif isinstance(command := call.args.get("command"), str):
            lines = [Text.assemble(("$ ", "dim"), plain(command, "bold"))]
        elif ask.subject:
            lines = [plain(ask.subject, "bold")]
        painter, width, bar = self.transcript.painter, self.screen.width, Text("┃ ", "magenta")
        lines.insert(0, plain(ask.reason, "magenta"))
        self.transcript.block([r for line in lines for r in painter.wrapped(line, width, bar, bar)])

    async def _decide(self, ask: Ask) -> Answer | None:
        choices = [
            Choice(label, label, ask.rule if scope in ("session", "always") else "")
            for label, scope in _SCOPES.items()
        ]
        while True:
            picker = Picker(self.screen, "Allow this?", choices, is_question=True)
            picker.on("escape", picker.close, "stop the run")
            if not (choice := await self.ask(picker, unbidden=True)):
                return None
            if not choice.endswith("why"):
                return Answer(_SCOPES[choice])
            if (reason := await self.input("What should the model do instead?")) is not None:
                return Answer("no", reason.strip() or None)
