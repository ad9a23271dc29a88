"""The terminal's two streams: what it is asked to report, and how that is read."""

import os
import re
import sys
import termios
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from prompt_toolkit.input.posix_utils import PosixStdinReader
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.output.vt100 import Vt100_Output

from omk_coding_agent.frontends.tui.keys import translate

# Bracketed paste; then kitty's and xterm's way to tell shift+enter from enter.
_MODES_ON = "\x1b[?2004h\x1b[>5u\x1b[>4;2m"
_MODES_OFF = "\x1b[>4m\x1b[<u\x1b[?2004l"
# End the frame, and reset colours, wrapping and the cursor, whatever was half drawn.
_RESET = "\x1b[?2026l\x1b[0m\x1b[?7h\x1b[?25h"
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_SEVERAL_LINES = re.compile(r"[\r\n][^\r\n]")
_BURST_SECONDS = 0.03
_BURST_CHARS = 1000


class KeyReader(PosixStdinReader):
    """Also recognises a paste that the terminal does not mark: lines that no hand types at once."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, errors="replace")
        self.bound: Collection[str] = ()
        self._burst_until = 0.0
        self._in_marked_paste = False
        self._tail = ""

    def read(self, count: int = 1 << 16) -> str:
        data = super().read(count)
        seen, self._tail = self._tail + data, (self._tail + data)[1 - len(_PASTE_END) :]
        was_marked = self._in_marked_paste
        if _PASTE_START in seen or _PASTE_END in seen:
            self._in_marked_paste = seen.rfind(_PASTE_START) > seen.rfind(_PASTE_END)
        if not data or was_marked or self._in_marked_paste or "\x1b" in data:
            return translate(data, self.bound)
        is_burst = len(data) >= _BURST_CHARS or _SEVERAL_LINES.search(data)
        if is_burst or time.monotonic() < self._burst_until:
            more = [data]
            while waiting := super().read(count):
                more.append(waiting)
            self._burst_until = time.monotonic() + _BURST_SECONDS
            return f"{_PASTE_START}{''.join(more).replace(_PASTE_END, '')}{_PASTE_END}"
        return data


class Keyboard(Vt100Input):
    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self.reader = self.stdin_reader = KeyReader(self.fileno())
        self._modes = termios.tcgetattr(self.fileno())

    def restore(self) -> None:
        with suppress(termios.error):
            termios.tcsetattr(self.fileno(), termios.TCSANOW, self._modes)


class Display(Vt100_Output):
    """Sends a whole frame in one write, so that it never shows half drawn."""

    def __init__(self) -> None:
        plain = Vt100_Output.from_pty(sys.stdout)
        super().__init__(sys.stdout, plain.get_size, os.environ.get("TERM"), enable_cpr=False)
        self.extra_rows: Callable[[], int] = int
        """How much higher than it was drawn the part to be erased has become."""
        self._in_frame = False

    def begin_frame(self) -> None:
        if self._in_frame:  # the last one failed, and what it printed must still be seen
            self.end_frame()
        self._in_frame = True
        self.write_raw("\x1b[?2026h")

    def end_frame(self) -> None:
        self._in_frame = False
        self.write_raw("\x1b[?2026l")
        self.flush()

    def flush(self) -> None:
        if not self._in_frame:
            try:
                super().flush()
            except OSError:  # the terminal has gone, and its hang-up ends the process
                return

    def set_modes(self, on: bool) -> None:
        self._in_frame = False
        self.write_raw(_MODES_ON if on else _MODES_OFF)
        self.flush()

    def abandon(self) -> None:
        """Past every buffer, since a signal may have come in the middle of a write, and without
        waiting, since a terminal that takes no output may be why the process is stuck."""
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY
            with open(os.open("/dev/tty", flags), "wb", buffering=0) as terminal:
                terminal.write(f"{_RESET}{_MODES_OFF}\r\x1b[J".encode())

    def enable_bracketed_paste(self) -> None:
        """Left to `set_modes`: a paste must not fall between two frames."""

    disable_bracketed_paste = enable_bracketed_paste

    def erase_down(self) -> None:
        self.cursor_up(self.extra_rows())
        # From the top left corner, tmux would take it for a clear and copy the screen to history.
        self.write_raw("\x1b[K\x1b[C\x1b[J\x1b[D")


def rewraps_lines() -> bool:
    """Whether this terminal is known to break long rows, and not cut them, when it narrows."""
    named = ("tmux", "kitty", "alacritty", "foot", "ghostty", "wezterm")
    marks = ("TMUX", "TERM_PROGRAM", "VTE_VERSION", "KONSOLE_VERSION", "WT_SESSION")
    if "XTERM_VERSION" in os.environ and "TMUX" not in os.environ:  # the marks are inherited
        return False
    return any(name in os.environ.get("TERM", "") for name in named) or any(map(os.getenv, marks))
