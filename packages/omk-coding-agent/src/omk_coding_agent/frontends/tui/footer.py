"""The two lines below the editor: where, with which model, and at what cost."""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import anyio.to_thread
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth

from omk_agent_core.models import Model
from omk_agent_core.providers.catalogue import context_window
from omk_agent_core.tools import ToolError
from omk_coding_agent.frontends.tui.screen import Work
from omk_coding_agent.frontends.tui.text import cut, from_home, one_line, rounded
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.stats import SessionStats, session_stats
from omk_coding_agent.workspace.repository import git_directories, repository_root

_Part = tuple[str, str]


class Footer:
    def __init__(self, runtime: Runtime, ui: TerminalUi, start: Callable[[Work], None]) -> None:
        self.hint = ""
        """Stands in place of the figures until it is cleared."""
        self._runtime = runtime
        self._ui = ui
        self._start = start
        self._sandbox: _Part = ("dim", "")
        self._model: Model | None = None
        self._window: int | None = None
        self._counted: tuple[str, str | None, int | None] | None = None
        self._next_count = 0.0
        self._figures: list[_Part] = []
        self._place = ""

    async def probe_sandbox(self) -> None:
        await anyio.to_thread.run_sync(import_module, "omk_coding_agent.tools.shell.executor")
        try:
            state = self._runtime.services.shell.describe()
        except (ToolError, OSError):
            self._sandbox = ("ansired", "no shell")
        else:
            self._sandbox = ("dim", "sandbox on")
            if state.mode != "enforce" or state.backend == "none":
                self._sandbox = ("ansired", "no sandbox")
            elif state.missing:
                self._sandbox = ("ansimagenta", f"sandbox partial ({state.backend})")
        self._ui.screen.refresh()

    def rows(self) -> list[StyleAndTextTuples]:
        conversation, width = self._runtime.conversation, self._ui.screen.width
        self._update()
        model, level = conversation.model, conversation.thinking_level
        thinking = f"auto ({level})" if conversation.auto_thinking else level
        named: list[_Part] = [("", one_line(model.id))]
        named += [("dim", f"thinking {thinking}")] if model.reasoning else []
        statuses = [("ansimagenta", text) for text in self._ui.statuses.values()]
        place = " · ".join(filter(None, [self._place, one_line(conversation.session.name or "")]))
        figures = [("", self.hint)] if self.hint else self._figures
        below = self._ui.widget_lines(below=True)
        widgets: list[StyleAndTextTuples] = [[("", line)] for line in below]
        return [
            _spread([("dim", place)], named, width),
            _spread(figures, [*statuses, self._sandbox], width),
            *widgets,
        ]

    def _update(self) -> None:
        """Counting takes as long as the session is, so it waits for a new entry, and during a run
        takes no more than a hundredth of the time."""
        conversation = self._runtime.conversation
        if conversation.model is not self._model:
            self._model, self._window = conversation.model, conversation.model.context_window
            self._start(self._look_up_window)
        session = conversation.session
        state, began = (session.id, session.leaf_id, self._window), time.monotonic()
        if state != self._counted and (began >= self._next_count or not self._runtime.busy):
            self._counted = state
            self._figures = _figures(session_stats(session, self._window))
            self._place = one_line(_place(self._runtime.services.places.cwd))
            self._next_count = began + 100 * (time.monotonic() - began)

    async def _look_up_window(self) -> None:
        model = self._runtime.conversation.model
        window = await anyio.to_thread.run_sync(context_window, model)
        if model is self._model:
            self._window = window
            self._ui.screen.refresh()


def _figures(stats: SessionStats) -> list[_Part]:
    parts, tokens = [], stats.tokens
    if used := stats.context_usage:
        style = "ansired" if used.percent >= 90 else "ansimagenta" if used.percent >= 70 else "dim"
        parts.append((style, f"{used.percent:.0f}% of {rounded(used.context_window)}"))
    if stats.cost or stats.cost_unknown:
        parts.append(("dim", cost_of(stats)))
    if sent := tokens.input + tokens.cache_read + tokens.cache_write:
        parts.append(("dim", f"cache {tokens.cache_read / sent:.0%}"))
        parts.append(("dim", f"↑{rounded(sent)} ↓{rounded(tokens.output)}"))
    return parts


def cost_of(stats: SessionStats) -> str:
    amount = f"${stats.cost:.{3 if stats.cost < 1 else 2}f}"
    if stats.cost_unknown:
        return f"{amount}+" if stats.cost else "cost unknown"
    return amount


def _place(cwd: Path) -> str:
    with suppress(OSError):
        for folder in git_directories(repository_root(cwd)):
            head = (folder / "HEAD").read_text(errors="replace").strip()
            branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:7]
            return f"{from_home(cwd)} ({branch})"
    return from_home(cwd)


def _spread(left: list[_Part], right: list[_Part], width: int) -> StyleAndTextTuples:
    """Where the window is narrow, the left side gives way."""
    ends = _joined(right, width)
    room = width - sum(get_cwidth(text) for _, text in ends)
    starts = _joined(left, room - 2)
    return [*starts, ("", " " * (room - sum(get_cwidth(text) for _, text in starts))), *ends]


def _joined(parts: list[_Part], room: int) -> list[_Part]:
    joined: list[_Part] = []
    for style, text in (part for part in parts if part[1]):
        if joined:
            if get_cwidth(text) + 3 > room:
                break
            joined.append(("dim", " · "))
            room -= 3
        joined.append((style, cut(text, room)))
        room -= get_cwidth(joined[-1][1])
    return joined
