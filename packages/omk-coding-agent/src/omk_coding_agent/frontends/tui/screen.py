"""The screen has two parts. Finished lines are printed once and then belong to the terminal. Below
them is the live part, the only one that is redrawn: work under way, the editor or a dialog, and
the footer."""

import asyncio
import io
import os
import signal
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from typing import TextIO, TypeAlias

import anyio
from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.data_structures import Point
from prompt_toolkit.filters import Condition, FilterOrBool, to_filter
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindings, KeyPressEvent
from prompt_toolkit.layout import Container, DynamicContainer, HSplit, Layout, VerticalAlign
from prompt_toolkit.layout.screen import Screen as Frame
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style

from omk_agent_core.concurrency import call_in_task
from omk_coding_agent.background import background_tasks
from omk_coding_agent.frontends.tui.editor import Editor
from omk_coding_agent.frontends.tui.keys import Keymap, key_sequence
from omk_coding_agent.frontends.tui.rows import Rows
from omk_coding_agent.frontends.tui.terminal import Display, Keyboard, rewraps_lines
from omk_coding_agent.frontends.tui.text import safe

FRAME_SECONDS = 1 / 25
"""Streamed text is drawn this often at most. A key is drawn at once."""
_TICK_SECONDS = 0.1
_ESCAPE_SECONDS = 0.025
_RESIZE_LAG_SECONDS = 0.3
"""A terminal may have had its new size for this long before it says so."""
Work: TypeAlias = Callable[[], Awaitable[object]]
Binding: TypeAlias = tuple[Callable[[], object], FilterOrBool]


class Screen:
    def __init__(self, editor: Editor, keymap: Keymap) -> None:
        self.editor = editor
        self.keymap = keymap
        self.live: Callable[[], list[str]]
        """The rows of work under way, with their colour codes."""
        self.footer: Callable[[], list[StyleAndTextTuples]]
        self.animated: Callable[[], bool]
        """While this is false, no timer runs."""
        self.display = Display()
        self.colour = not os.environ.get("NO_COLOR")
        self._keyboard = Keyboard()
        self._finished: list[str] = []
        self._dialog: Container | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._drawn: tuple[int, Frame, Point] | None = None
        """The live part as last drawn: its width, its cells and its cursor."""
        self._frame_width = 0
        self._erased_at = 0.0
        if rewraps_lines():
            self.display.extra_rows = self._rows_gained
        self.detach()
        parts = [
            Rows(self._live_rows),
            DynamicContainer(lambda: self._dialog or editor.container),
            Rows(lambda: [[("dim", "─" * self.width)], *self._bottom_rows()]),
        ]
        self.app: Application[None] = Application(
            Layout(HSplit(parts, align=VerticalAlign.TOP), editor.buffer),
            style=Style([("control-character", "noinherit reverse")]),
            key_bindings=DynamicKeyBindings(lambda: None if self._dialog else self._bindings),
            # The terminal's own sixteen colours suit its background, whether light or dark.
            color_depth=ColorDepth.ANSI_COLORS_ONLY if self.colour else ColorDepth.MONOCHROME,
            erase_when_done=True,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=self._before_render,
            after_render=self._after_render,
            input=self._keyboard,
            output=self.display,
        )
        self.app.ttimeoutlen = self.app.timeoutlen = _ESCAPE_SECONDS

    @property
    def width(self) -> int:
        return self.display.get_size().columns

    @property
    def height(self) -> int:
        return self.display.get_size().rows

    async def run(self, work: Callable[[], Awaitable[int]]) -> int:
        """Hold the terminal while `work` runs, and give it back however that ends."""

        async def draw() -> None:
            self.display.set_modes(True)
            try:
                await self.app.run_async(set_exception_handler=False, handle_sigint=False)
            except EOFError:
                signal.raise_signal(signal.SIGHUP)
            finally:
                self._print_finished()
                self.display.set_modes(False)

        async with background_tasks() as tasks:
            tasks.start_soon(draw)
            await anyio.lowlevel.checkpoint()
            return await work()

    def give_back(self) -> None:
        """For a process that ends without leaving `run`."""
        if self.app.is_running:
            self._keyboard.restore()
            self.display.abandon()

    def print(self, rows: Iterable[str]) -> None:
        """Add finished rows, from any thread. They must be safe: they are written as they are."""
        self._finished.extend(list(rows))
        self.refresh()

    def refresh(self, delay: float = FRAME_SECONDS) -> None:
        loop = self.app.loop
        if loop and threading.current_thread() is not threading.main_thread():
            call_in_task(loop, partial(self.refresh, delay))
        elif loop and not (self._timer and self._timer.when() <= loop.time() + delay):
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(delay, self.app.invalidate)

    def bind(self, keys: Mapping[str, Binding]) -> None:
        """Replace what keys do, by name, while no dialog is open."""
        self._bindings = KeyBindings()
        self._keyboard.reader.bound = {key_sequence(name)[-1] for name in keys}
        editing = Condition(lambda: self.app.layout.has_focus(self.editor.buffer))
        for name, (act, when) in keys.items():
            self._bindings.add(*key_sequence(name), filter=editing & to_filter(when))(_handler(act))

    def show_dialog(self, dialog: Container | None) -> None:
        """In place of the editor; None brings that back."""
        self._dialog = dialog
        self.app.layout.focus(dialog or self.editor.buffer)
        self.app.invalidate()

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Let another program, or the shell, have the terminal."""
        async with in_terminal():
            self.display.set_modes(False)
            try:
                yield
            finally:
                self.display.set_modes(True)

    def detach(self) -> None:
        """With no runtime there is only the editor. A start that hangs can still be left."""
        self.live, self.footer, self.animated = list, list, bool
        self.editor.suggest = lambda _: (0, ())
        self.bind(
            {
                "ctrl+c": (lambda: signal.raise_signal(signal.SIGINT), True),
                **dict.fromkeys(
                    self.keymap.names["tui.input.submit"], (self.editor.send_later, True)
                ),
            }
        )

    def _live_rows(self) -> list[StyleAndTextTuples]:
        """Never so many that the live part outgrows the window: it could not be erased."""
        below = self._dialog or self.editor.container
        taken = below.preferred_height(self.width, self.height).preferred
        room = self.height - taken - len(self._bottom_rows()) - 2
        rows = self.live()
        return [*map(_fragments, rows[max(0, len(rows) - room) :]), []]

    def _bottom_rows(self) -> list[StyleAndTextTuples]:
        menu = [] if self._dialog else self.editor.menu.rows(self.width, self.height // 3)
        return menu or self.footer()

    def _print_finished(self) -> None:
        rows = self._finished[:]
        del self._finished[: len(rows)]  # a thread may have added more
        self.display.write_raw("".join(f"{row}\r\n" for row in rows))

    def _rows_gained(self) -> int:
        """Above the cursor, because the window has narrowed. When in doubt none: a stale row is
        better than a finished one that is erased."""
        drawn, self._drawn = self._drawn, None
        now, before = time.monotonic(), self._erased_at
        self._erased_at = now
        if not drawn or now - before < _RESIZE_LAG_SECONDS:
            return 0
        (was, frame, cursor), width = drawn, max(1, self.width)
        if width >= was:
            return 0
        rows = (frame.data_buffer[y].items() for y in range(cursor.y))
        ends = (max((x for x, cell in row if cell.char.strip()), default=0) for row in rows)
        return sum(end // width for end in ends) + cursor.x // width

    def _before_render(self, app: Application[None]) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._frame_width = self.width
        self.display.begin_frame()
        if self._finished:
            app.renderer.erase()
            self._print_finished()

    def _after_render(self, app: Application[None]) -> None:
        self.display.end_frame()
        if frame := app.renderer.last_rendered_screen:
            cursor = frame.get_cursor_position(app.layout.current_window)
            self._drawn = (self._frame_width, frame, cursor)
        if self.animated():
            self.refresh(_TICK_SECONDS)


class StrayOutput(io.TextIOBase):
    """What an extension prints, from any thread, becomes finished lines."""

    def __init__(self, screen: Screen, real: TextIO) -> None:
        self._screen = screen
        self._real = real
        self._open_line = ""

    def write(self, text: str) -> int:
        if not self._screen.app.loop:
            return self._real.write(text)
        *lines, self._open_line = (self._open_line + text).split("\n")
        self._screen.print(map(safe, lines))
        return len(text)

    def fileno(self) -> int:
        return self._real.fileno()


def _handler(act: Callable[[], object]) -> Callable[[KeyPressEvent], None]:
    def handle(_: KeyPressEvent) -> None:
        act()

    return handle


@lru_cache(maxsize=256)
def _fragments(row: str) -> StyleAndTextTuples:
    return to_formatted_text(ANSI(row))
