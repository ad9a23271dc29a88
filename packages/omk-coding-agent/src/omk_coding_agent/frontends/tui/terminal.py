"""The terminal's two streams: what it is asked to report, and how that is read."""

import os
import re
import sys
import time
from collections.abc import Collection

from prompt_toolkit.input.posix_utils import PosixStdinReader
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.output.vt100 import Vt100_Output

from omk_coding_agent.frontends.tui.keys import translate

# Bracketed paste; then kitty's and xterm's way to tell shift+enter from enter.
_MODES_ON = "\x1b[?2004h\x1b[>5u\x1b[>4;2m"
_MODES_OFF = "\x1b[>4m\x1b[<u\x1b[?2004l"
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


class Display(Vt100_Output):
    """Sends a whole frame in one write, so that it never shows half drawn."""

    def __init__(self) -> None:
        plain = Vt100_Output.from_pty(sys.stdout)
        super().__init__(sys.stdout, plain.get_size, os.environ.get("TERM"), enable_cpr=False)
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

    def enable_bracketed_paste(self) -> None:
        """Left to `set_modes`: a paste must not fall between two frames."""

    disable_bracketed_paste = enable_bracketed_paste

    def erase_down(self) -> None:
        # From the top left corner, tmux would take it for a clear and copy the screen to history.
        self.write_raw("\x1b[K\x1b[C\x1b[J\x1b[D")
